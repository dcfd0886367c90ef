"""Gradient descent on every network of a group: all its epochs and minibatches in one launch.

A step is a list of tasks: each chunk of the minibatch gets its gradient, each slice of the
parameters gets its sum over the chunks, and each slice takes Adam's step. As on the CPU, blocks
claim tasks from a counter, and wait only for tasks that were claimed before. So any number of
blocks can serve a network, whether or not they all fit on the GPU at once, with the same result.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32, float64, int64

from pgterm.kernels import adam, foreign, losses, rng
from pgterm.kernels.adam import BETA_1, BETA_2
from pgterm.kernels.arrays import ZERO, Single, record
from pgterm.kernels.cuda.compiling import (
    Array,
    Kernel,
    Launch,
    address,
    at,
    inline,
    instruction,
    part,
    unrolled,
    window,
)
from pgterm.kernels.cuda.driver import gpu, zeros
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.passes import Gradient, Held, backward_pass_for, network_kernel, passes_for
from pgterm.kernels.cuda.twins import WITHOUT_POW, twin
from pgterm.kernels.descent import GRADIENT_NORM
from pgterm.kernels.losses import APPROX_KL, LOSS, MEASURES, SQUARED_ERROR, Loss, Samples

POLICY, CRITIC = ROLES = range(2)
MOST_CHUNKS = 192  # both networks' then fit on an H100 at once

_CHUNK_WORK, _MOST_TILES = 150_000, 8  # parameters times tiles, and tiles, that a chunk should have
_SLICE_WORK = 48  # parameters for each thread, at most
_MOST_PARTIALS = 2**28  # floats, for one network
_SPARE_MULTIPROCESSORS = 4  # for evaluation, which goes on beside the next descent
_AT_ONCE = 10  # parameters that a thread loads before it waits for any
_CLAIMED, _FINISHED = range(2)
_ENDED = 2**48  # added to the finished tasks, to release every block

# One network's descent. One with no epochs is skipped. The last four fields start at 0.
DESCENT = record(
    loss_kind=int, loss_clip=float, kl_penalty=float, entropy_bonus=float,
    first_row=int, samples=int, epochs=int, minibatches=int, key=int,
    learning_rate=float, epsilon=float, max_norm=float, max_kl=float, steps_before=int,
    steps_taken=int, steps_reported=int, overflowed=int, counters=(int, 2),
)  # fmt: skip

_KEEP_1, _KEEP_2, _TAKE_1, _TAKE_2 = np.array([BETA_1, BETA_2, 1 - BETA_1, 1 - BETA_2], np.float32)
_root = instruction("sqrt.approx.f32 $0, $1;", "=f,f", np.sqrt)
_divided = instruction("div.approx.f32 $0, $1, $2;", "=f,f,f", np.divide)
_prefetch = instruction("prefetch.global.L1 [$0];", "l", lambda _: None)
_unbiased = twin(adam.unbiased, WITHOUT_POW)
_bits_for, _shuffled, _substream = twin(rng.bits_for), twin(rng.shuffled), twin(rng.substream)
_value_error, _as_played = twin(losses.value_error), twin(losses.as_played)
_policy_loss = twin(losses.policy_loss, ((foreign.evaluate, inline(lambda f, x, y: 0.0)),))


class Networks(NamedTuple):
    """A row for each run. A critic is laid out as the policy is, with its spare outputs at 0."""

    parameters: Array  # [roles, rows, stored floats]
    moments: Array  # [roles, rows, 2, parameters]
    scalers: Array  # [rows, 3, inputs]


class Lessons(NamedTuple):
    """What the networks learn from. Each has a row for each step of each run, but for `stds`."""

    observations: Array
    actions: Array
    outputs: Array
    log_probabilities: Array
    stds: Array  # [runs, 2, outputs]: of the policy that played
    values: Array  # [steps, 1]: the critic's, before the update
    targets: Array  # [roles, steps]


class Workspace(NamedTuple):
    """Each is [runs, roles, ...], but `scratch` has a row for each block."""

    descents: Array
    reports: Array  # [steps, figures], as on the CPU
    partials: Array  # [chunks, parameters and measures]; the first ends up holding their sum
    squares: Array  # [slices]: of the gradient
    scratch: Array


def blocks_at_once(layout: Layout) -> int:
    """How many blocks share a multiprocessor: as many as have 168 registers a thread, and fit."""
    fitting = gpu().facts.shared_bytes // (4 * layout.shared_floats + 2048)
    return max(min(384 // layout.threads, fitting), 1)


def chunk_count(layout: Layout, minibatch: int) -> int:
    """How many chunks a minibatch of about this many rows is cut into, in a group of any size."""
    tiles = max(min(_CHUNK_WORK // layout.parameters, _MOST_TILES), 1)
    most = min(
        MOST_CHUNKS, _blocks_in_all(layout) // len(ROLES), _MOST_PARTIALS // layout.parameters
    )
    return max(min(math.ceil(minibatch / (tiles * layout.rows)), most), 1)


def _slice_count(layout: Layout, chunks: int) -> int:
    """As many as keep the chunks' blocks busy, or more for a large network."""
    turns = math.ceil((layout.parameters + MEASURES) / layout.threads)
    return max(min(chunks, turns), min(math.ceil(turns / _SLICE_WORK), MOST_CHUNKS))


def _blocks_in_all(layout: Layout) -> int:
    return max(gpu().facts.multiprocessors - _SPARE_MULTIPROCESSORS, 1) * blocks_at_once(layout)


def _blocks_each(layout: Layout, runs: int, tasks: int) -> int:
    return max(min(_blocks_in_all(layout) // (runs * len(ROLES)), tasks), 1)


def new_workspace(
    layout: Layout, runs: int, minibatch: int, steps: int, new: Any = zeros
) -> Workspace:
    """Room for descents of at most that many steps."""
    chunks, roles = chunk_count(layout, minibatch), len(ROLES)
    slices = _slice_count(layout, chunks)
    blocks = runs * roles * _blocks_each(layout, runs, max(chunks, slices))
    return Workspace(
        descents=new(runs, roles, dtype=DESCENT),
        reports=new(runs, roles, steps, GRADIENT_NORM + 1, dtype=np.float64),
        partials=new(runs, roles, chunks, layout.total_floats),
        squares=new(runs, roles, slices, dtype=np.float64),
        scratch=new(blocks, layout.scratch_floats),
    )


def descend(
    layout: Layout, choices: tuple[int, ...], networks: Networks, lessons: Lessons, room: Workspace
) -> Launch:
    """The launch that makes each descent of the workspace."""
    runs, roles = room.descents.shape
    grid = len(room.scratch) // (runs * roles), roles, runs
    return _descent_kernel(layout, choices).on(grid, networks, lessons, room)


def block_sum_for(threads: int) -> Any:
    """A device function that gives every thread of a block the sum of their numbers."""

    @inline
    def block_sum(value: float) -> Any:
        terms, thread, half = cuda.shared.array(threads, float64), cuda.threadIdx.x, threads // 2
        terms[thread] = value
        cuda.syncthreads()
        while half:
            if thread < half:
                terms[thread] += terms[thread + half]
            cuda.syncthreads()
            half //= 2
        return terms[0]

    return block_sum


@inline
def _next_task(descent: Any, last: int, chunks: int, slices: int) -> int:
    """Finish this block's last task, claim another, and wait for those that it depends on."""
    board, counters = cuda.shared.array(1, int64), descent.counters
    cuda.syncthreads()
    if cuda.gridDim.x == 1:
        return last + 1
    if cuda.threadIdx.x == 0:
        if last >= 0:
            cuda.threadfence()
            cuda.atomic.add(counters, _FINISHED, 1)
        task = cuda.atomic.add(counters, _CLAIMED, 1)
        step, index = divmod(task, chunks + 2 * slices)
        if step < descent.epochs * descent.minibatches:
            first_of_its_kind = task - (index if index < chunks else (index - chunks) % slices)
            finished = cuda.atomic.add(counters, _FINISHED, 0)
            while finished < first_of_its_kind:
                cuda.nanosleep(100)
                finished = cuda.atomic.add(counters, _FINISHED, 0)
            cuda.threadfence()
            task += _ENDED if finished >= _ENDED else 0
        board[0] = task
    cuda.syncthreads()
    return int(board[0])


class _Minibatch(NamedTuple):
    """A stretch of an epoch's ordering of a run's samples. With no `bits`, that is as they come."""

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


def _gradient_task(layout: Layout, choices: tuple[int, ...]) -> Any:
    passes, backward = passes_for(layout), backward_pass_for(layout)
    shape, threads, rows, outputs = layout.shape, layout.threads, layout.rows, layout.shape.outputs
    kept_size = sum(x.sums for x in layout.gradient_patches) if layout.keeps_gradient else 1
    width, first_extra = layout.total_floats, layout.layers[-1].padded_outputs
    log_stds, alternatives = outputs * shape.gaussian, np.array(choices or (1,))

    @inline
    def set_deltas(held: Held, loss: Loss, samples: Samples, row: int, share: float) -> None:
        new = window(held.values, passes.outputs_at(cuda.threadIdx.x), outputs)
        deltas = passes.deltas_at(cuda.threadIdx.x)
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
            _as_played(shape, samples, row, new, grads)
            _policy_loss(
                shape, held.stds, loss, samples, row, share, new, grads, log_std_grads, measures
            )

    @inline
    def chunk_gradient(
        held: Held,
        descent: Any,
        lessons: Lessons,
        scaler: Array,
        step: int,
        chunk: int,
        partials: Array,
    ) -> None:
        """The gradient of one chunk of a step's minibatch, and its sums of the measures."""
        role, run, thread = cuda.blockIdx.y, cuda.blockIdx.z, cuda.threadIdx.x
        loss = Loss(
            descent.loss_kind, descent.loss_clip, descent.kl_penalty, descent.entropy_bonus, 0
        )
        samples = Samples(
            lessons.observations,
            lessons.actions,
            lessons.values if loss.kind == SQUARED_ERROR else lessons.outputs,
            lessons.log_probabilities,
            lessons.stds[run],
            alternatives,
            lessons.targets[role],
        )
        gradient = Gradient(cuda.local.array(kept_size, float32), partials[chunk])
        for n in range(kept_size):
            gradient.kept[n] = ZERO
        for i in range(thread, width, threads):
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
        first_tile, last_tile = part((stop - start + rows - 1) // rows, chunk, len(partials))
        share, position = 1 / (stop - start), start + first_tile * rows + thread % rows
        upcoming = _row_at(minibatch, position)
        for _ in range(first_tile, last_tile):
            row, position = upcoming, position + rows
            passes.gather(held, lessons.observations, row, scaler)
            upcoming = _row_at(minibatch, position)
            if upcoming >= 0 and thread >= threads - rows:
                _prefetch((address(samples.observations, upcoming * shape.inputs),))
                _prefetch((address(samples.targets, upcoming),))
                if loss.kind != SQUARED_ERROR:
                    _prefetch((address(samples.actions, upcoming * samples.actions.shape[1]),))
                    _prefetch((address(samples.log_probabilities, upcoming),))
            passes.forward(held)
            if thread < rows:
                set_deltas(held, loss, samples, row, share)
            cuda.syncthreads()
            backward.add(held, gradient)
        backward.finish(held, gradient)

    return chunk_gradient


def _sum_task(layout: Layout) -> Any:
    threads, parameters = layout.threads, layout.parameters
    block_sum, reach = block_sum_for(threads), _AT_ONCE * threads

    @unrolled(_AT_ONCE)
    def add(n: int, totals: Array, terms: Array) -> None:
        if n * threads < len(terms):
            totals[n] += terms[n * threads]

    @inline
    def sum_slice(partials: Array, index: int, squares: Array) -> None:
        """Add up one slice of the chunks' gradients, in order, and find its squared norm."""
        start, stop = part(parameters + MEASURES, index, len(squares))
        totals, square = cuda.local.array(_AT_ONCE, float32), 0.0
        first = start + cuda.threadIdx.x
        while first < stop:
            for n in range(_AT_ONCE):
                totals[n] = ZERO
            chunk = 0
            while chunk < len(partials):
                add(totals, window(partials[at(chunk)], first, stop - first))
                chunk += 1
            summed = window(partials[0], first, stop - first)
            for n in range(_AT_ONCE):
                if n * threads < len(summed) and len(partials) > 1:
                    summed[n * threads] = totals[n]
                if n * threads < parameters - first:
                    square += np.float64(totals[n]) * totals[n]
            first += reach
        square = block_sum(square)
        if cuda.threadIdx.x == 0:
            squares[index] = square

    return sum_slice


def _adam_task(layout: Layout) -> Any:
    threads, count = layout.threads, layout.parameters
    reach = _AT_ONCE * threads

    @unrolled(_AT_ONCE)
    def load(n: int, old: Array, arrays: tuple[Array, ...]) -> None:
        gradient, parameters, means, squares = arrays
        if n * threads < len(gradient):
            old[n, 0], old[n, 1] = gradient[n * threads], parameters[n * threads]
            old[n, 2], old[n, 3] = means[n * threads], squares[n * threads]

    @unrolled(_AT_ONCE)
    def step_along(
        n: int, old: Array, arrays: tuple[Array, ...], sizes: tuple[Single, ...], descent: Any
    ) -> None:
        (gradient, parameters, means, squares), (scale, rate, epsilon) = arrays, sizes
        if n * threads < len(gradient):
            grad = scale * old[n, 0]
            mean = means[n * threads] = _KEEP_1 * old[n, 2] + _TAKE_1 * grad
            square = squares[n * threads] = _KEEP_2 * old[n, 3] + _TAKE_2 * grad * grad
            weight = old[n, 1] - rate * _divided((mean, _root((square,)) + epsilon))
            parameters[n * threads] = weight
            if not math.isfinite(weight):
                descent.overflowed = 1

    @inline
    def adam_slice(
        descent: Any,
        step: int,
        index: int,
        gradient: Array,
        squares: Array,
        parameters: Array,
        moments: Array,
        report: Array,
    ) -> bool:
        """Clip one slice of the gradient and step along it, unless the policy has gone far enough."""
        first, last = part(descent.samples, step % descent.minibatches, descent.minibatches)
        norm, share = 0.0, 1 / (last - first)
        for other in range(len(squares)):
            norm += squares[other]
        norm = math.sqrt(norm)
        going_on = bool(share * gradient[count + APPROX_KL] <= descent.max_kl)
        if index == 0 and cuda.threadIdx.x == 0:
            for measure in range(MEASURES):
                report[measure] = share * gradient[count + measure]
            report[GRADIENT_NORM] = norm
            descent.steps_reported, descent.steps_taken = step + 1, step + going_on
            if not going_on:
                cuda.atomic.add(descent.counters, _FINISHED, _ENDED)
        if not going_on:
            return False

        scale = np.float32(descent.max_norm / norm if norm > descent.max_norm else 1.0)
        taken = descent.steps_before + step + 1
        rate, epsilon = _unbiased(taken, descent.learning_rate, descent.epsilon)
        start, stop = part(count, index, len(squares))
        old = cuda.local.array((_AT_ONCE, 4), float32)
        first = start + cuda.threadIdx.x
        while first < stop:
            left = stop - first
            arrays = (
                window(gradient, first, left),
                window(parameters, first, left),
                window(moments[0], first, left),
                window(moments[1], first, left),
            )
            load(old, arrays)
            step_along(old, arrays, (scale, rate, epsilon), descent)
            first += reach
        return True

    return adam_slice


@functools.cache
def _descent_kernel(layout: Layout, choices: tuple[int, ...]) -> Kernel:
    passes, chunk_gradient = passes_for(layout), _gradient_task(layout, choices)
    sum_slice, adam_slice = _sum_task(layout), _adam_task(layout)

    def descend(networks: Networks, lessons: Lessons, room: Workspace) -> None:
        role, run = cuda.blockIdx.y, cuda.blockIdx.z
        descent, partials = room.descents[run, role], room.partials[run, role]
        if not descent.epochs:
            return
        squares, moments = room.squares[run, role], networks.moments[role, run]
        held = passes.hold(networks.parameters[role, run], room.scratch)
        chunks, slices, task, refreshed = len(partials), len(squares), -1, -1
        while True:
            task = _next_task(descent, task, chunks, slices)
            step, index = divmod(task, chunks + 2 * slices)
            if task >= _ENDED or step >= descent.epochs * descent.minibatches:
                return
            if index < chunks:
                if refreshed != step:
                    passes.refresh(held)
                    refreshed = step
                chunk_gradient(held, descent, lessons, networks.scalers[run], step, index, partials)
            elif index < chunks + slices:
                sum_slice(partials, index - chunks, squares)
            elif not adam_slice(
                descent,
                step,
                index - chunks - slices,
                partials[0],
                squares,
                held.parameters,
                moments,
                room.reports[run, role, step],
            ):
                return

    return network_kernel(descend, layout, blocks_at_once(layout), choices)
