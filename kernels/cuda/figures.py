"""The end of an iteration: the log's figures, and moving each run's normalisers and counts on."""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda, float32

from pgterm.kernels.arrays import record
from pgterm.kernels.cuda import statistics
from pgterm.kernels.cuda.advantages import reward_unit
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.forward import forward_pass_for, network_kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, block_sum_for, inline, window
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import CRITIC, POLICY, Batch, State, Workspace
from pgterm.kernels.cuda.statistics import deviation, first_row_of, moments_of, running_with
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.descent import GRADIENT_NORM
from pgterm.kernels.nn.losses import KL_PENALTY, KL_STATES, POLICY_GRADIENT, Samples
from pgterm.kernels.rollout import moments
from pgterm.kernels.rollout.buffer import CUT, GOING

# Under the log's names. NaN stands for what is unknown or does not apply.
LOGGED = (
    *("train_return", "train_return_std", "train_return_min", "train_return_max", "train_length"),
    *("learning_rate", "policy_loss", "entropy", "kl", "grad_norm", "advantage_std"),
    *("gradient_variance", "gradient_signal"),
    *("value_mean", "baseline_loss", "explained_variance"),
    *("approx_kl", "clip_fraction", "surrogate", "clipped_surrogate", "kl_penalty"),
)
# `fault` is as in a tally, and `diverged` has a bit for each role whose weights overflowed.
FIGURES = record(
    **dict.fromkeys(LOGGED, float),
    env_steps=int, train_episodes=int, policy_steps=int,
    fault=int, fault_episode=int, fault_step=int, diverged=int,
)  # fmt: skip

_as_played = twin(losses.as_played)
_kl_at = twin(losses.kl_at)
_next_penalty = twin(losses.next_penalty)


@functools.cache
def divergence_kernel(layout: Layout, choices: tuple[int, ...]) -> Kernel:
    """A block for each run finds the KL from the policy that played to the updated one."""
    network = forward_pass_for(layout)
    block_sum = block_sum_for(layout.threads)
    head, rows, outputs = layout.shape.head, layout.rows, layout.shape.outputs
    alternatives = np.array(choices or (1,))

    def divergence(
        settings: Array, state: State, batch: Batch, figures: Array, scratch: Array
    ) -> None:
        run = cuda.blockIdx.x
        thread = cuda.threadIdx.x
        rollout = batch.rollout
        if settings[run].snapshot_row < 0:
            return
        held = network.hold(state.networks.parameters[POLICY, run], scratch)
        network.refresh(held)
        played = Samples(
            rollout.observations,
            rollout.actions,
            rollout.outputs,
            rollout.log_probabilities,
            batch.samples.stds[run],
            alternatives,
            batch.values,
            memory=0,  # type: ignore[arg-type]
        )
        steps = batch.episodes.tallies[run].steps
        probabilities = cuda.local.array(outputs, float32)
        spacing = (steps + KL_STATES - 1) // KL_STATES
        count = (steps + spacing - 1) // spacing
        total = 0.0
        for top in range(0, count, rows):
            index = top + thread % rows
            row = first_row_of(batch, run) + index * spacing if index < count else -1
            network.gather(held, rollout.observations, row, state.networks.scalers[run])
            network.forward(held)
            if thread < rows and row >= 0:
                new = window(held.values, network.outputs_at(thread), outputs)
                _as_played(head, played, row, new, probabilities)
                total += _kl_at(head, held.stds, played, row, new)
        total = block_sum(total)
        if thread == 0:  # rounding can take a tiny one below zero
            figures[run].kl = 0.0 if total < 0 else total / count

    return network_kernel(divergence, layout, layout.most_blocks, choices)


@inline
def _note_episodes(out: Any, batch: Batch, run: int) -> None:
    returns = moments_of(batch, run, statistics.EPISODE_RETURNS)
    lengths = moments_of(batch, run, statistics.EPISODE_LENGTHS)
    out.train_episodes = returns.number
    if returns.number:
        out.train_return = returns.mean
        out.train_return_std = deviation(returns)
        out.train_return_min, out.train_return_max = returns.least, returns.greatest
        steps = math.floor(lengths.mean * lengths.number + 0.5)
        out.train_length = steps / lengths.number
    else:
        out.train_return = out.train_return_std = out.train_length = math.nan
        out.train_return_min = out.train_return_max = math.nan

    out.fault = GOING
    if moments_of(batch, run, statistics.ENDINGS).greatest > CUT:
        row = first_row_of(batch, run)
        out.fault_episode = 1
        while batch.rollout.endings[row] <= CUT:
            if batch.rollout.endings[row] != GOING:
                out.fault_episode += 1
            row += 1
        out.fault, out.fault_step = batch.rollout.endings[row], batch.rollout.lengths[row]


@inline
def _mean_report(reports: Array, figure: int, first: int, stop: int) -> float:
    total = 0.0
    for step in range(first, stop):
        total += reports[step, figure]
    return total / (stop - first)


@inline
def _note_policy(out: Any, descent: Any, reports: Array) -> None:
    stop = descent.steps_reported
    out.learning_rate = descent.learning_rate
    out.policy_steps = descent.steps_taken
    out.policy_loss = _mean_report(reports, losses.LOSS, 0, stop)
    out.entropy = _mean_report(reports, losses.ENTROPY, 0, stop)
    out.grad_norm = _mean_report(reports, GRADIENT_NORM, 0, stop)
    if descent.loss_kind == POLICY_GRADIENT:  # whose norm is that of the whole batch's gradient
        out.gradient_signal = out.grad_norm * out.grad_norm - out.gradient_variance
        out.approx_kl = out.clip_fraction = out.surrogate = out.clipped_surrogate = math.nan
    else:
        out.approx_kl = _mean_report(reports, losses.APPROX_KL, 0, stop)
        out.clip_fraction = _mean_report(reports, losses.CLIP_FRACTION, 0, stop)
        out.surrogate = _mean_report(reports, losses.SURROGATE, 0, stop)
        out.clipped_surrogate = _mean_report(reports, losses.CLIPPED_SURROGATE, 0, stop)
    out.kl_penalty = descent.kl_penalty if descent.loss_kind == KL_PENALTY else math.nan
    if descent.overflowed or not out.grad_norm < losses.LARGEST_GRADIENT:
        out.diverged |= 1 << POLICY


@inline
def _note_critic(
    out: Any, descent: Any, reports: Array, batch: Batch, run: int, unit: float
) -> None:
    stop = descent.steps_reported
    last_epoch = max(stop - descent.minibatches, 0)
    out.baseline_loss = _mean_report(reports, losses.LOSS, last_epoch, stop) * unit * unit
    out.value_mean = moments_of(batch, run, statistics.VALUES).mean * unit
    total = moments_of(batch, run, statistics.TARGETS).squares
    missed = moments_of(batch, run, statistics.RESIDUALS).squares
    out.explained_variance = 1 - missed / total if total else math.nan
    norm = _mean_report(reports, GRADIENT_NORM, last_epoch, stop)
    if descent.overflowed or not norm < losses.LARGEST_GRADIENT:
        out.diverged |= 1 << CRITIC


@inline
def _absorb(state: State, run: int, column: int, new: statistics.Moments) -> statistics.Moments:
    total = running_with(state, run, column, new)
    table = state.running_moments[run]
    table[0, column], table[1, column], table[2, column] = total.number, total.mean, total.squares
    return total


@Kernel
def finish(settings: Array, state: State, batch: Batch, room: Workspace, figures: Array) -> None:
    """A block for each run writes its figures, and updates its normalisers and counts."""
    run = cuda.blockIdx.x
    own, out, progress = settings[run], figures[run], state.progress[run]
    if own.snapshot_row < 0:
        return
    scaler = state.networks.scalers[run]
    inputs = scaler.shape[1]
    if own.normalize_observations:
        for j in range(cuda.threadIdx.x, inputs, THREADS):
            seen = _absorb(state, run, j, moments_of(batch, run, statistics.FIRST_INPUT + j))
            variance = seen.squares / seen.number + moments.VARIANCE_FLOOR
            scaler[0, j], scaler[1, j] = seen.mean, 1 / math.sqrt(variance)
    if cuda.threadIdx.x:
        return

    # The log has values and advantages in units of return, whatever they were learnt in.
    unit = reward_unit(settings, state, batch, run)
    policy, critic = room.descents[run, POLICY], room.descents[run, CRITIC]
    out.advantage_std = deviation(moments_of(batch, run, statistics.ADVANTAGES)) * unit
    out.baseline_loss = out.value_mean = out.explained_variance = math.nan
    out.diverged = 0
    _note_episodes(out, batch, run)
    _note_policy(out, policy, room.reports[run, POLICY])
    if own.has_critic:
        _note_critic(out, critic, room.reports[run, CRITIC], batch, run, unit)

    if own.normalize_rewards:
        _absorb(state, run, inputs, moments_of(batch, run, statistics.RETURNS_SO_FAR))
    if policy.loss_kind == KL_PENALTY:
        progress.kl_penalty = _next_penalty(progress.kl_penalty, out.kl, own.aimed_kl)
    progress.adam_steps[POLICY] += policy.steps_taken
    progress.adam_steps[CRITIC] += critic.steps_taken
    progress.env_steps += batch.episodes.tallies[run].steps
    out.env_steps = progress.env_steps
