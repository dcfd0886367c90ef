"""Playing the compiled environments. A block plays a tile of slots in lockstep.

All its threads make the policy's forward pass, and then one for each slot acts, steps and records,
by the CPU's own source.

An episode depends only on its key, but its place in a batch depends on the lengths of those before.
So whole episodes are played twice: once to measure them, and after `tally` again to record them.
Evaluation needs only the first.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32, float64, from_dtype, int64

from pgterm.kernels import rng
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.driver import SIMULATED
from pgterm.kernels.cuda.envs import DeviceEnv
from pgterm.kernels.cuda.forward import forward_pass_for, network_kernel
from pgterm.kernels.cuda.intrinsics import THREADS, Array, inline, window
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import CLAIMED, LIMIT, PLAYED, POLICY, Copies, Episodes, Networks
from pgterm.kernels.cuda.twins import twin
from pgterm.kernels.rollout import acting, moments
from pgterm.kernels.rollout.acting import ACTIONS, PLACE, Place, Sampler
from pgterm.kernels.rollout.buffer import CUT, GOING, RolloutBuffer

MEASURING, RECORDING, FIXED_BATCH = range(3)

_PLACE = np.dtype((np.record, PLACE)) if SIMULATED else from_dtype(PLACE)
_choose = twin(acting.choose)
_record_step = twin(acting.record_step)
_episode_key = twin(acting.episode_key)
_reset_key = twin(acting.reset_key)
_substream = twin(rng.substream)
_summarise = twin(moments.summarise)


class Task(NamedTuple):
    """What playing needs of an environment, beside its code."""

    tables: Any
    bounds: Array
    time_limit: int


@inline
def _claim(request: Any) -> int:
    """The next episode, or −1 if the groups before it are enough."""
    counters = request.counters
    enough = cuda.atomic.add(counters, PLAYED, 0) >= request.steps
    episode = cuda.atomic.add(counters, CLAIMED, 1)
    if enough:
        whole_groups = (episode + request.group - 1) // request.group * request.group
        cuda.atomic.min(counters, LIMIT, whole_groups)
    return int(episode if episode < cuda.atomic.add(counters, LIMIT, 0) else -1)


@inline
def _enter_episode(place: Place, episode: int, age: int, total: float) -> None:
    place.episode, place.age, place.total = episode, age, total
    place.key = _episode_key(place.stream, episode, ACTIONS)


@functools.cache
def play_kernel(env: DeviceEnv, layout: Layout, choices: tuple[int, ...]) -> Kernel:
    """The grid is [blocks, requests]. Each request has an equal share of the rollout buffer."""
    dynamics = env.functions
    network = forward_pass_for(layout)
    slots = layout.rows
    inputs, outputs = layout.shape.inputs, layout.shape.outputs
    head = layout.shape.head
    masked = head.masked
    action_size = len(choices) or outputs
    alternatives = np.array(choices or (1,))
    state_size = env.state_size
    state_type = int64 if env.is_table else float64

    def play(
        task: Task,
        networks: Networks,
        copies: Copies,
        episodes: Episodes,
        rollout: RolloutBuffer,
        scratch: Array,
        mode: int,
    ) -> None:
        index, slot = cuda.blockIdx.y, cuda.threadIdx.x
        request = episodes.requests[index]
        if request.policy < 0:
            return
        held = network.hold(networks.parameters[POLICY, request.policy], scratch)
        network.refresh(held)
        scaler = networks.scalers[request.policy]
        sampler = Sampler(head, held.stds, alternatives, task.bounds, request.noise, 0)

        state = cuda.local.array(state_size, state_type)
        place = cuda.local.array(1, _PLACE)[0]
        observation = cuda.local.array(inputs, float32)
        room = cuda.local.array(outputs, float32)
        action = cuda.local.array(action_size, float32)
        copy = cuda.blockIdx.x * slots + slot
        claimed = -1
        first_row = index * (len(rollout.rewards) // len(episodes.requests))
        place.stream = _substream(request.key, copy if mode == FIXED_BATCH else request.index)
        place.group = request.group
        place.greedy = request.greedy
        place.stop = -1
        has_copy = mode == FIXED_BATCH and slot < slots and copy < copies.places.shape[1]
        if has_copy:
            saved = copies.places[index, copy]
            _enter_episode(place, saved.episode, saved.age, saved.total)
            place.row = first_row + episodes.starts[index, copy]
            place.stop = first_row + episodes.starts[index, copy + 1]
            for i in range(state_size):
                state[i] = copies.states[index, copy, i]
        playing = has_copy
        seeking = mode != FIXED_BATCH and slot < slots  # whether it may claim another episode
        is_first_step = True

        while True:
            if seeking and not playing:
                claimed = _claim(request)
                playing = seeking = claimed >= 0
                if playing:
                    _enter_episode(place, request.first + claimed, 0, 0.0)
                    place.row = first_row + episodes.starts[index, claimed]
            if playing:
                if place.age == 0:
                    dynamics.reset(task.tables, state, _reset_key(place))
                if place.age == 0 or is_first_step:
                    dynamics.observe(task.tables, state, observation)
                for j in range(inputs):
                    network.set_input(held, slot, j, observation[j], scaler)
            is_first_step = False
            busy = cuda.syncthreads_count(1 if playing else 0)
            if not busy:
                break
            if mode == MEASURING and slot == 0:
                cuda.atomic.add(request.counters, PLAYED, busy)
            network.forward(held)
            if not playing:
                continue

            if mode == MEASURING:  # the slot writes over one row again and again
                place.row = first_row + copy
            logits = window(held.values, network.outputs_at(slot), outputs)
            row = place.row
            reward = 0.0
            if masked:
                dynamics.mask(task.tables, state, logits)
            ending = _choose(sampler, place, observation, logits, room, rollout, action)
            if ending == GOING:
                reward, ending = dynamics.step(task.tables, state, action)
            dynamics.observe(task.tables, state, observation)
            ending = _record_step(place, reward, ending, observation, 0, task.time_limit, rollout)
            playing = place.row != place.stop if has_copy else ending == GOING
            if mode == MEASURING and not playing:
                episodes.lengths[index, claimed] = rollout.lengths[row]
                episodes.returns[index, claimed] = rollout.returns[row]
                episodes.endings[index, claimed] = rollout.endings[row]

        if has_copy:
            saved = copies.places[index, copy]
            saved.episode, saved.age, saved.total = place.episode, place.age, place.total
            for i in range(state_size):
                copies.states[index, copy, i] = state[i]

    # A robot's equations want every register that a thread may have.
    blocks = 1 if env.planar or layout.threads > THREADS else 4
    return network_kernel(play, layout, blocks, (env.identity, state_size, choices))


@Kernel
def tally(episodes: Episodes) -> None:
    """A thread for each request finds the measured episodes that it needs, and lays them out."""
    index = cuda.grid(1)
    if index >= len(episodes.requests) or episodes.requests[index].policy < 0:
        return
    request, found = episodes.requests[index], episodes.tallies[index]
    count = 0
    steps = 0
    found.fault = GOING
    while (steps < request.steps or count % request.group) and count < request.counters[LIMIT]:
        length, ending = episodes.lengths[index, count], episodes.endings[index, count]
        if ending > CUT and not found.fault:
            found.fault, found.fault_episode, found.fault_step = ending, count + 1, length
        count, steps = count + 1, steps + length
        episodes.starts[index, count] = steps
    found.episodes, found.steps = count, steps
    summary = _summarise(episodes.returns[index, :count])
    found.average, found.deviation, found.least, found.greatest = summary
    request.counters[CLAIMED], request.counters[PLAYED], request.counters[LIMIT] = 0, 0, count
