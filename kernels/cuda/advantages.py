"""From a batch to what its networks learn: values, advantages and the critic's targets.

A thread scans each episode, or each copy's part of the batch, by the CPU's own source. That is
serial, but far quicker than playing those steps was.
"""

import functools
from typing import Any

from numba import cuda, float64

from pgterm.kernels import rng
from pgterm.kernels.cuda import statistics
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.forward import forward_pass_for, network_kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, at, inline, window
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import (
    CLIP,
    CRITIC,
    ENTROPY_BONUS,
    POLICY,
    RATE,
    TRACE_DECAY,
    Among,
    Batch,
    Scan,
    State,
)
from pgterm.kernels.cuda.statistics import deviation, first_row_of, moments_of, running_with
from pgterm.kernels.cuda.twins import WITHOUT_POW, twin
from pgterm.kernels.rollout import moments, scans
from pgterm.kernels.rollout.buffer import CUT

_reward_to_go = twin(scans.reward_to_go)
_repeat_first = twin(scans.repeat_first)
_n_step = twin(scans.n_step, WITHOUT_POW)
_gae = twin(scans.gae)
_return_so_far = twin(scans.return_so_far)
_divisor = twin(moments.divisor)
_reward_unit = twin(moments.reward_unit)
_substream = twin(rng.substream)


@functools.cache
def values_kernel(layout: Layout) -> Kernel:
    """The critic values each observation, and each final one that is bootstrapped from.

    It also notes the policy's standard deviations. The grid is [blocks, runs].
    """
    network = forward_pass_for(layout)
    rows = layout.rows

    def value(settings: Array, state: State, batch: Batch, scratch: Array) -> None:
        run = cuda.blockIdx.y
        thread = cuda.threadIdx.x
        rollout = batch.rollout
        own, networks = settings[run], state.networks
        if own.snapshot_row < 0:
            return
        if cuda.blockIdx.x == 0:
            network.write_stds(networks.parameters[POLICY, run], batch.samples.stds[run])
        if not own.has_critic:
            return
        held = network.hold(networks.parameters[CRITIC, run], scratch)
        network.refresh(held)
        first_row, steps = first_row_of(batch, run), batch.episodes.tallies[run].steps
        for top in range(cuda.blockIdx.x * rows, steps, cuda.gridDim.x * rows):
            row = first_row + top + thread % rows if top + thread % rows < steps else -1
            bootstraps = row >= 0 and rollout.endings[row] >= own.bootstraps_from
            for final in range(2 if cuda.syncthreads_or(1 if bootstraps else 0) else 1):
                seen = rollout.final_observations if final else rollout.observations
                wanted = row if bootstraps or not final else -1
                network.gather(held, seen, wanted, networks.scalers[run])
                network.forward(held)
                if thread < rows and row >= 0:
                    found = held.values[network.outputs_at(thread)]
                    if not final:
                        batch.values[row] = batch.samples.values[row, 0] = found
                        batch.bootstrap_values[row] = 0.0
                    elif bootstraps:
                        batch.bootstrap_values[row] = found

    return network_kernel(value, layout, layout.most_blocks)


@inline
def _span(batch: Batch, run: int, episode: int) -> tuple[int, int]:
    """The first row of an episode or a copy, and its length."""
    starts = batch.episodes.starts[run]
    return first_row_of(batch, run) + starts[episode], starts[episode + 1] - starts[episode]


@inline
def _own_share(count: int) -> Any:
    """The indices under `count` that this thread takes. The grid is [blocks, runs]."""
    return range(cuda.blockIdx.x * THREADS + cuda.threadIdx.x, count, cuda.gridDim.x * THREADS)


@Kernel
def discount_forwards(settings: Array, state: State, batch: Batch, is_fixed_batch: int) -> None:
    """Find the discounted return so far at each step, whose deviation scales the rewards."""
    run = cuda.blockIdx.y
    rollout = batch.rollout
    carried = cuda.local.array(1, float64)
    if settings[run].snapshot_row < 0 or not settings[run].normalize_rewards:
        return
    for index in _own_share(batch.episodes.tallies[run].episodes):
        start, length = _span(batch, run, index)
        rewards = window(rollout.rewards, start, length)
        endings = window(rollout.endings, start, length)
        out = window(batch.returns_so_far, start, length)
        carried[0] = state.copies.places[run, index].discounted if is_fixed_batch else 0.0
        _return_so_far(rewards, endings, CUT, settings[run].discount, carried, out)
        if is_fixed_batch:
            state.copies.places[run, index].discounted = carried[0]


@inline
def reward_unit(settings: Array, state: State, batch: Batch, run: int) -> float:
    """What this batch's rewards are divided by. Call it before the batch joins the moments."""
    if not settings[run].normalize_rewards:
        return 1.0
    new = moments_of(batch, run, statistics.RETURNS_SO_FAR)
    returns = running_with(state, run, state.running_moments.shape[2] - 1, new)
    return _reward_unit(returns.mean, deviation(returns))


@inline
def _scheduled(own: Any, setting: int, env_steps: int) -> float:
    """A scheduled setting's value. It may depend on steps that the host has not heard of yet."""
    first, last = own.ramps[setting, 0], own.ramps[setting, 1]
    if not own.anneal_horizon:
        return float(first)
    position = env_steps if own.anneals_by_steps else own.iteration
    left = 1 - (own.annealed_before + position) / own.anneal_horizon
    return float(last + (first - last) * left if left > 0 else own.ramps[setting, 2])


@inline
def _scan(
    own: Any, scan: int, trace_decay: float, batch: Batch, start: int, length: int, out: Array
) -> None:
    rewards, values = window(batch.rewards, start, length), window(batch.values, start, length)
    endings = window(batch.rollout.endings, start, length)
    finals = window(batch.bootstrap_values, start, length)
    if scan == Scan.GAE:
        _gae(rewards, values, endings, finals, own.discount, trace_decay, out)
    elif scan == Scan.N_STEP:
        returns = window(batch.returns_so_far, start, length)  # no longer needed, so reused
        _reward_to_go(rewards, endings, finals, own.discount, returns)
        _n_step(returns, values, endings, own.discount, own.n_step, out)
    elif scan != Scan.NONE:
        _reward_to_go(rewards, endings, finals, own.discount, out)
        if scan == Scan.WHOLE_RETURN:
            _repeat_first(endings, out)


@Kernel
def estimate(settings: Array, state: State, batch: Batch) -> None:
    """Write the advantages and the critic's targets."""
    run = cuda.blockIdx.y
    own = settings[run]
    if own.snapshot_row < 0:
        return
    unit = reward_unit(settings, state, batch, run)
    trace_decay = _scheduled(own, TRACE_DECAY, state.progress[run].env_steps)
    same_scan = own.scans[POLICY] == own.scans[CRITIC]
    of_advantage, of_target = own.multiples[POLICY], own.multiples[CRITIC]
    for index in _own_share(batch.episodes.tallies[run].episodes):
        start, length = _span(batch, run, index)
        for row in range(start, start + length):
            batch.rewards[at(row)] = batch.rollout.rewards[at(row)] / unit
        for role in range(1 if same_scan else 2):
            out = window(batch.samples.targets[role], start, length)
            _scan(own, own.scans[role], trace_decay, batch, start, length, out)
        advantages, targets = batch.samples.targets[POLICY], batch.samples.targets[CRITIC]
        if not own.has_critic:
            continue
        for row in range(start, start + length):
            value = batch.values[at(row)]
            scanned = advantages[at(row)]
            targets[at(row)] = (scanned if same_scan else targets[at(row)]) + of_target * value
            advantages[at(row)] = scanned + of_advantage * value


@Kernel
def compare_in_groups(settings: Array, batch: Batch) -> None:
    """A thread for each group sets its episodes' whole returns against each other."""
    run = cuda.blockIdx.y
    advantages = batch.samples.targets[POLICY]
    size = batch.episodes.requests[run].group
    if settings[run].snapshot_row < 0:
        return
    for group in _own_share(batch.episodes.tallies[run].episodes // size):
        returns = statistics.Moments(0.0, 0.0, 0.0, 0.0, 0.0)
        for episode in range(group * size, (group + 1) * size):
            own = advantages[_span(batch, run, episode)[0]]
            returns = statistics.joined(returns, statistics.Moments(1.0, own, 0.0, own, own))
        divisor = (size - 1) / size
        if settings[run].among == Among.STANDARDISED:
            divisor = _divisor(returns.mean, deviation(returns), False)
        for episode in range(group * size, (group + 1) * size):
            start, length = _span(batch, run, episode)
            advantage = (advantages[start] - returns.mean) / divisor
            for row in range(start, start + length):
                advantages[at(row)] = advantage


@Kernel
def prepare_descents(settings: Array, state: State, batch: Batch, descents: Array) -> None:
    """Normalise the advantages, and fill in what the host could not know of each descent."""
    run = cuda.blockIdx.y
    own, progress = settings[run], state.progress[run]
    if own.snapshot_row < 0:
        return
    first_row, steps = first_row_of(batch, run), batch.episodes.tallies[run].steps
    if cuda.blockIdx.x == 0 and cuda.threadIdx.x < 2:
        role = cuda.threadIdx.x
        descent = descents[run, role]
        descent.first_row, descent.samples = first_row, steps
        descent.key = _substream(descent.key, own.index)
        descent.steps_before = progress.adam_steps[role]
        descent.learning_rate = _scheduled(own, RATE + role, progress.env_steps)
        if role == POLICY:
            descent.entropy_bonus = _scheduled(own, ENTROPY_BONUS, progress.env_steps)
            descent.loss_clip = _scheduled(own, CLIP, progress.env_steps)
        descent.kl_penalty = progress.kl_penalty
    if own.normalize_advantages:
        found = moments_of(batch, run, statistics.ADVANTAGES)
        advantages = batch.samples.targets[POLICY]
        divisor = _divisor(found.mean, deviation(found), True)
        for step in _own_share(steps):
            row = at(first_row + step)
            advantages[row] = (advantages[row] - found.mean) / divisor
