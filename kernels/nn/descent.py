"""Gradient descent on one network: every epoch and minibatch in one call, on any threads.

Each step's samples are cut into chunks whose bounds depend only on their number. Threads claim
chunks from a counter, and whoever finishes a step's last chunk adds them up in order and moves
the weights. So the result is the same however many threads call `descend`, and a thread that
arrives late, or never, holds nobody up.
"""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import ZERO, Doubles, Floats, Ints, copy_row
from pgterm.kernels.compiler.atomics import fetch_add, yield_core
from pgterm.kernels.compiler.jit import helper, inline, kernel
from pgterm.kernels.compiler.prefetch import prefetch
from pgterm.kernels.nn import adam, losses
from pgterm.kernels.nn.adam import Adam
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.network import Network, Workspace
from pgterm.kernels.nn.passes import backward, outputs_in, refresh, take_block
from pgterm.kernels.nn.sequences import block_from, share_of

_CHUNK_ROWS = 256
_MOST_CHUNKS = 32

_JOINED, _CLAIMED, _FINISHED, _STEPS_OPEN = range(4)

# A step's report holds the means of the loss's measures, and then these.
GRADIENT_NORM, GRADIENT_VARIANCE = losses.MEASURES, losses.MEASURES + 1
REPORTED = GRADIENT_VARIANCE + 1

MOST_PARTS = 6  # that a step's `cuts` may make
NO_CUTS = np.empty(0, np.int64)


class Schedule(NamedTuple):
    """Which samples each step of a descent takes, and how far it may move."""

    order: Ints  # [orderings, samples]; epoch e follows row e % orderings
    epochs: int
    minibatches: int
    learning_rate: float
    max_norm: float = math.inf
    max_kl: float = math.inf  # the descent ends at the first minibatch that is past this
    # For a single step: where its samples fall into independent parts, to find its variance from.
    cuts: Ints = NO_CUTS

    @classmethod
    def without_a_step(cls, samples: int, cuts: Ints = NO_CUTS) -> "Schedule":
        """A schedule that only finds the gradient. Every KL is past its limit, so nothing moves."""
        return cls(np.arange(samples)[np.newaxis], 1, 1, 0.0, max_kl=-math.inf, cuts=cuts)


class Shared(NamedTuple):
    """What the threads of one descent have in common."""

    gradients: Floats  # one for each chunk; the first ends up holding their sum
    parts: Floats  # a row for each part. Its chunk's gradient is copied there at the part's end
    chunk_of_cut: Ints
    sums: Doubles
    columns: Doubles
    counters: Ints
    reports: Doubles  # a row for each step


def chunk_count(samples: int, minibatches: int) -> int:
    """How many chunks each minibatch is cut into. It never depends on the threads."""
    return min(math.ceil(samples / minibatches / _CHUNK_ROWS), _MOST_CHUNKS)


def new_shared(gradients: Floats, parts: Floats, schedule: Schedule) -> Shared:
    """The start of a descent, with a row of `gradients` for each chunk."""
    return Shared(
        gradients,
        parts,
        chunk_of_cut=np.empty(MOST_PARTS, np.int64),
        sums=np.empty((len(gradients), 16)),  # rows too far apart to share a cache line
        columns=np.empty(64),
        counters=np.zeros(4, np.int64),
        reports=np.empty((schedule.epochs * schedule.minibatches, REPORTED)),
    )


def reports_made(shared: Shared) -> Doubles:
    """The reports of a finished descent, which `max_kl` may have cut short."""
    return shared.reports[: shared.counters[_FINISHED] // len(shared.gradients)]


@helper
def _part(count: int, index: int, parts: int) -> slice:
    return slice(count * index // parts, count * (index + 1) // parts)


@inline
def _prefetch_samples(samples: Samples, loss: Loss, rows: Ints) -> None:
    for i in range(len(rows)):
        prefetch(samples.observations, rows[i])
    for i in range(len(rows)):
        prefetch(samples.targets, rows[i])
        if loss.kind != losses.SQUARED_ERROR:
            prefetch(samples.actions, rows[i])
            prefetch(samples.log_probabilities, rows[i])


@helper
def _add_to(total: Floats, addend: Floats) -> None:
    for i in range(len(total)):
        total[i] += addend[i]


@helper
def _add_up_chunks(schedule: Schedule, shared: Shared) -> None:
    """The first chunk's row gets the whole gradient, and each cut's the gradient up to that cut."""
    gradient = shared.gradients[0]
    for chunk in range(1, len(shared.gradients)):
        for cut in range(len(schedule.cuts)):
            if shared.chunk_of_cut[cut] == chunk:
                _add_to(shared.parts[cut], gradient)
        _add_to(gradient, shared.gradients[chunk])


@helper
def _variance(schedule: Schedule, shared: Shared) -> float:
    """The gradient's summed variance, from how far each part's sum is from its share of the whole.

    A part with a share w of the samples has pulled the whole towards itself, so its squared
    distance is divided by 1 − w.
    """
    whole, cuts, parts = shared.gradients[0], schedule.cuts, shared.parts
    samples = schedule.order.shape[1]
    variance = 0.0
    if len(cuts) == 0:
        return math.nan
    stop = samples
    for part in range(len(cuts), -1, -1):
        start = cuts[part - 1] if part else 0
        share = (stop - start) / samples
        own = parts[part]
        until_stop = own if part < len(cuts) else whole
        for i in range(len(own)):
            own[i] = until_stop[i] - np.float32(share) * whole[i]
        if part:
            for i in range(len(own)):
                own[i] -= parts[part - 1, i]
        variance += adam.norm(own, shared.columns) ** 2 / (1 - share)
        stop = start
    return variance


@helper
def _take_step(
    network: Network, optimiser: Adam, schedule: Schedule, shared: Shared, step: int, share: float
) -> bool:
    """Add up the chunks and move the weights, unless the policy has gone far enough."""
    gradient, report = shared.gradients[0], shared.reports[step]
    _add_up_chunks(schedule, shared)
    report[GRADIENT_VARIANCE] = _variance(schedule, shared)
    for measure in range(losses.MEASURES):
        report[measure] = 0.0
        for chunk in range(len(shared.sums)):
            report[measure] += share * shared.sums[chunk, measure]
    norm = adam.norm(gradient, shared.columns)
    report[GRADIENT_NORM] = norm
    if not report[losses.APPROX_KL] <= schedule.max_kl:
        return False
    scale = schedule.max_norm / norm if norm > schedule.max_norm else 1.0
    adam.step(optimiser, network.weights, gradient, scale, schedule.learning_rate)
    refresh(network)
    return True


@kernel
def descend(
    network: Network,
    optimiser: Adam,
    loss: Loss,
    samples: Samples,
    schedule: Schedule,
    shared: Shared,
    work: Workspace,
) -> None:
    """Work on the descent until no chunk is left. The workspace is this thread's own."""
    counters = shared.counters
    chunks = len(shared.gradients)
    steps = len(shared.reports)
    if fetch_add(counters, _JOINED, 1) >= chunks:
        return
    while True:
        ticket = fetch_add(counters, _CLAIMED, 1)
        step, chunk = ticket // chunks, ticket % chunks
        if step >= steps:
            return
        while fetch_add(counters, _STEPS_OPEN, 0) < step:
            yield_core()
        if fetch_add(counters, _STEPS_OPEN, 0) >= steps:
            return

        order = schedule.order[step // schedule.minibatches % len(schedule.order)]
        minibatch = order[_part(len(order), step % schedule.minibatches, schedule.minibatches)]
        own = share_of(samples.memory, minibatch, chunk, chunks)
        rows = minibatch[own]
        share = 1 / len(minibatch)
        gradient, sums = shared.gradients[chunk], shared.sums[chunk]
        for i in range(len(gradient)):
            gradient[i] = ZERO
        for i in range(len(sums)):
            sums[i] = 0.0

        start = 0
        cuts = schedule.cuts
        cut = 0
        while cut < len(cuts) and cuts[cut] <= own.start:
            cut += 1
        while start < len(rows):
            until_cut = cuts[cut] - own.start if cut < len(cuts) else len(rows) + 1
            block = block_from(samples.memory, rows[:until_cut], start, network.block)
            _prefetch_samples(samples, loss, block)
            take_block(network, work, samples.observations, samples.memory, block)
            outputs, grads = outputs_in(network, work, len(block))
            if loss.kind == losses.SQUARED_ERROR:
                losses.value_grads(loss, samples, block, share, outputs, grads, sums)
            else:
                log_stds = gradient[network.log_stds :]
                losses.policy_grads(
                    network, loss, samples, block, share, outputs, grads, log_stds, sums
                )
            backward(network, work, len(block), gradient)
            start += len(block)
            if start == until_cut:
                copy_row(shared.gradients, chunk, shared.parts, cut)
                shared.chunk_of_cut[cut] = chunk
                cut += 1

        if fetch_add(counters, _FINISHED, 1) + 1 == (step + 1) * chunks:
            going_on = _take_step(network, optimiser, schedule, shared, step, share)
            fetch_add(counters, _STEPS_OPEN, 1 if going_on else steps)
