"""Gradient descent on one network: every epoch and minibatch in one call, on any threads.

Each step's samples are cut into chunks whose bounds depend only on their number. Threads claim
chunks from a counter, and whoever finishes a step's last chunk adds them up in order and moves
the weights. So the result is the same however many threads call `descend`, and a thread that
arrives late, or never, holds nobody up.
"""

import math
from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import ZERO, Doubles, Floats, Ints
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

# A step's report holds the means of the loss's measures, and then this.
GRADIENT_NORM = losses.MEASURES


class Schedule(NamedTuple):
    """Which samples each step of a descent takes, and how far it may move."""

    order: Ints  # [orderings, samples]; epoch e follows row e % orderings
    epochs: int
    minibatches: int
    learning_rate: float
    max_norm: float = math.inf
    max_kl: float = math.inf  # the descent ends at the first minibatch that is past this


class Shared(NamedTuple):
    """What the threads of one descent have in common."""

    gradients: Floats  # one for each chunk; the first ends up holding their sum
    sums: Doubles
    columns: Doubles
    counters: Ints
    reports: Doubles  # a row for each step


def chunk_count(samples: int, minibatches: int) -> int:
    """How many chunks each minibatch is cut into. It never depends on the threads."""
    return min(math.ceil(samples / minibatches / _CHUNK_ROWS), _MOST_CHUNKS)


def new_shared(gradients: Floats, schedule: Schedule) -> Shared:
    """The start of a descent, with a row of `gradients` for each chunk."""
    return Shared(
        gradients,
        sums=np.empty((len(gradients), 16)),  # rows too far apart to share a cache line
        columns=np.empty(64),
        counters=np.zeros(4, np.int64),
        reports=np.empty((schedule.epochs * schedule.minibatches, GRADIENT_NORM + 1)),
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
def _take_step(
    network: Network, optimiser: Adam, schedule: Schedule, shared: Shared, step: int, share: float
) -> bool:
    """Add up the chunks and move the weights, unless the policy has gone far enough."""
    gradient, report = shared.gradients[0], shared.reports[step]
    for chunk in range(1, len(shared.gradients)):
        part = shared.gradients[chunk]
        for i in range(len(gradient)):
            gradient[i] += part[i]
    for measure in range(losses.MEASURES):
        report[measure] = 0.0
        for chunk in range(len(shared.sums)):
            report[measure] += share * shared.sums[chunk, measure]
    norm = report[GRADIENT_NORM] = adam.norm(gradient, shared.columns)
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
    counters, chunks, steps = shared.counters, len(shared.gradients), len(shared.reports)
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
        rows = minibatch[share_of(samples.memory, minibatch, chunk, chunks)]
        share = 1 / len(minibatch)
        gradient, sums = shared.gradients[chunk], shared.sums[chunk]
        for i in range(len(gradient)):
            gradient[i] = ZERO
        for i in range(len(sums)):
            sums[i] = 0.0

        start = 0
        while start < len(rows):
            block = block_from(samples.memory, rows, start, network.block)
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

        if fetch_add(counters, _FINISHED, 1) + 1 == (step + 1) * chunks:
            going_on = _take_step(network, optimiser, schedule, shared, step, share)
            fetch_add(counters, _STEPS_OPEN, 1 if going_on else steps)
