"""One block's share of a minibatch's gradient. The losses are the CPU's own source."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32

from pgterm.kernels import rng
from pgterm.kernels.arrays import ZERO
from pgterm.kernels.compiler import foreign
from pgterm.kernels.cuda.backward import Gradient, backward_pass_for
from pgterm.kernels.cuda.forward import Held, forward_pass_for
from pgterm.kernels.cuda.intrinsics import (
    Array,
    address,
    at,
    inline,
    instruction,
    part,
    unrolled,
    window,
)
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import GroupSamples
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import LOSS, MEASURES, SQUARED_ERROR, Loss, Samples

_prefetch = instruction("prefetch.global.L1 [$0];", "l", lambda _: None)
_bits_for = twin(rng.bits_for)
_shuffled = twin(rng.shuffled)
_substream = twin(rng.substream)
_value_error = twin(losses.value_error)
_as_played = twin(losses.as_played)
_policy_loss = twin(losses.policy_loss, ((foreign.evaluate, inline(lambda f, x, y: 0.0)),))


class _Minibatch(NamedTuple):
    """A stretch of an epoch's ordering of a run's samples. If `bits` is 0, it is unshuffled."""

    first_row: int
    samples: int
    bits: int
    key: int
    stop: int


@inline
def _row_at(minibatch: _Minibatch, position: int) -> int:
    """The row at a position of the ordering, or −1 past the minibatch's end."""
    if position >= minibatch.stop:
        return -1
    if minibatch.bits:
        position = _shuffled(minibatch.key, position, minibatch.samples, minibatch.bits)
    return minibatch.first_row + position


@inline
def _prefetch_sample(samples: Samples, loss: Loss, row: int) -> None:
    _prefetch((address(samples.observations, row * samples.observations.shape[1]),))
    _prefetch((address(samples.targets, row),))
    if loss.kind != SQUARED_ERROR:
        _prefetch((address(samples.actions, row * samples.actions.shape[1]),))
        _prefetch((address(samples.log_probabilities, row),))


def _last_deltas(layout: Layout) -> Any:
    """A device function by which a thread takes its own sample through the loss."""
    network = forward_pass_for(layout)
    shape = layout.shape
    head, outputs, log_stds = shape.head, shape.outputs, layout.log_stds
    first_extra = layout.layers[-1].padded_outputs

    @inline
    def set_deltas(held: Held, loss: Loss, samples: Samples, row: int, share: float) -> None:
        new = window(held.values, network.outputs_at(cuda.threadIdx.x), outputs)
        deltas = network.deltas_at(cuda.threadIdx.x)
        grads = window(held.values, deltas, outputs)
        log_std_grads = window(held.values, deltas + first_extra, log_stds)
        measures = window(held.values, deltas + first_extra + log_stds, MEASURES)
        for j in range(outputs):
            grads[j] = ZERO
        for j in range(log_stds):
            log_std_grads[j] = ZERO
        for j in range(MEASURES):
            measures[j] = ZERO
        if row >= 0 and loss.kind == SQUARED_ERROR:
            measures[LOSS], grads[0] = _value_error(loss, samples, row, share, np.float64(new[0]))
        elif row >= 0:
            _as_played(head, samples, row, new, grads)
            _policy_loss(
                head, held.stds, loss, samples, row, share, new, grads, log_std_grads, measures
            )

    return set_deltas


def chunk_gradient_for(layout: Layout, choices: tuple[int, ...]) -> Any:
    """A device function for one chunk's gradient and sums of the measures, in `partials[chunk]`."""
    network = forward_pass_for(layout)
    backward = backward_pass_for(layout)
    set_deltas = _last_deltas(layout)
    threads, rows = layout.threads, layout.rows
    total_floats = layout.total_floats
    kept_size = sum(x.sums for x in layout.gradient_patches) if layout.keeps_gradient else 1
    alternatives = np.array(choices or (1,))

    @unrolled(kept_size)
    def clear(n: int, kept: Array) -> None:
        kept[n] = ZERO

    @inline
    def chunk_gradient(
        held: Held,
        descent: Any,
        batch: GroupSamples,
        scaler: Array,
        step: int,
        chunk: int,
        partials: Array,
    ) -> None:
        role, run, thread = cuda.blockIdx.y, cuda.blockIdx.z, cuda.threadIdx.x
        loss = Loss(
            descent.loss_kind, descent.loss_clip, descent.kl_penalty, descent.entropy_bonus, 0
        )
        samples = Samples(
            observations=batch.observations,
            actions=batch.actions,
            outputs=batch.values if loss.kind == SQUARED_ERROR else batch.outputs,
            log_probabilities=batch.log_probabilities,
            stds=batch.stds[run],
            choices=alternatives,
            targets=batch.targets[role],
            memory=0,  # type: ignore[arg-type]
        )
        gradient = Gradient(cuda.local.array(kept_size, float32), partials[chunk])
        clear(gradient.kept)
        for i in range(thread, total_floats, threads):
            gradient.total[at(i)] = ZERO

        epoch, index = divmod(step, descent.minibatches)
        start, stop = part(descent.samples, index, descent.minibatches)
        minibatch = _Minibatch(
            first_row=descent.first_row,
            samples=descent.samples,
            bits=_bits_for(descent.samples) if descent.minibatches > 1 else 0,
            key=_substream(descent.key, epoch),
            stop=stop,
        )
        share = 1 / (stop - start)
        first_tile, last_tile = part((stop - start + rows - 1) // rows, chunk, len(partials))
        position = start + first_tile * rows + thread % rows
        row = _row_at(minibatch, position)
        for _ in range(first_tile, last_tile):
            network.gather(held, samples.observations, row, scaler)
            position += rows
            next_row = _row_at(minibatch, position)
            if next_row >= 0 and thread >= threads - rows:
                _prefetch_sample(samples, loss, next_row)
            network.forward(held)
            if thread < rows:
                set_deltas(held, loss, samples, row, share)
            cuda.syncthreads()
            backward.add(held, gradient)
            row = next_row
        backward.finish(held, gradient)

    return chunk_gradient
