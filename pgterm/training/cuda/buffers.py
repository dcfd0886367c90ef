"""A group's arrays on the device, sized for its shape, and the launches that work on them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.kernels.cuda import advantages, digests, figures, noise, play, statistics
from pgterm.kernels.cuda.compiling import Launch
from pgterm.kernels.cuda.descent import descend, new_workspace
from pgterm.kernels.cuda.driver import Stream, gpu, uploaded, zeros
from pgterm.kernels.cuda.envs import DeviceEnv
from pgterm.kernels.cuda.intrinsics import THREADS, WARP
from pgterm.kernels.cuda.play import Task
from pgterm.kernels.cuda.product import TILE_ROWS
from pgterm.kernels.cuda.state import (
    POLICY,
    REQUEST,
    ROLES,
    SETTINGS,
    TALLY,
    Batch,
    Episodes,
    GroupSamples,
)
from pgterm.kernels.rollout import buffer
from pgterm.kernels.rollout.buffer import RolloutBuffer
from pgterm.stats.shortlist import SHORTLISTED
from pgterm.training.cuda.networks import New, layout_for, most_steps
from pgterm.training.cuda.plans import most_episodes
from pgterm.training.cuda.states import States

QUEUED = 6  # iterations that wait for the GPU, and so cover any short delay on the host
_MOST_UNDER_WAY = 16  # iterations, as a robot's evaluation can outlast many
_MOST_SNAPSHOT_FLOATS = 2**22  # in the parameters of all the iterations that are under way
_SNAPSHOTS_OF_A_RUN = SHORTLISTED + 4  # its candidates for the best policy, and its newest states
_SNAPSHOTS_DURING_A_TEST = 8  # that pile up for one run of a group, while it waits for episodes
_STEPS_FOR_A_SLOT = 100  # a block is added once its slots would each play more than this
_PARTS_OF_A_BATCH = 4  # a part that measures the gradient's noise is at most about a quarter


class PlayRoom(NamedTuple):
    """The arrays in which some requests' episodes are played."""

    episodes: Episodes
    rollout: RolloutBuffer
    scratch: Any
    digests: Any  # of the requests' policies
    blocks: int  # for each request


class Phases(NamedTuple):
    """An iteration's launches, in order. Its evaluation comes after them."""

    collect: list[Launch]
    estimate: list[Launch]
    update: list[Launch]


def _thread_for_each(count: int) -> tuple[int]:
    """The grid that has a thread for each of that many things."""
    return (math.ceil(count / THREADS),)


class Buffers:
    """Everything that a group of these runs keeps on the device."""

    def __init__(self, configs: Sequence[RunConfig], env: Environment, new: New = zeros) -> None:
        self._config = config = configs[0]
        self._runs = runs = len(configs)
        self._env = env
        self._new = new
        self._choices: tuple[int, ...] = tuple(env.spaces.choices.tolist())
        self.slots = TILE_ROWS if config.copies <= TILE_ROWS else 2 * TILE_ROWS

        self._learning = layout_for(config, env.spaces, learns=True)
        self._valuing = layout_for(config, env.spaces)
        # A robot's physics dwarfs its network, and small blocks let more of them run at once.
        warps = 1 if env.planar else THREADS // WARP
        self._playing = layout_for(config, env.spaces, rows=self.slots, warps=warps)

        affordable = _MOST_SNAPSHOT_FLOATS // (runs * self._learning.parameters)
        under_way = max(min(affordable, _MOST_UNDER_WAY), QUEUED)
        snapshots = under_way + _SNAPSHOTS_OF_A_RUN
        if runs > 1:
            snapshots += _SNAPSHOTS_DURING_A_TEST
        self.states = States(self._learning, env, config.copies, runs, snapshots, new)
        self.settings = new(runs, dtype=SETTINGS)
        self.figures = new(runs, dtype=figures.FIGURES)

        minibatch = math.ceil(config.batch_size / config.steps_in_a_pass)
        adam_steps = max(map(most_steps, configs))
        self.workspace = new_workspace(self._learning, runs, minibatch, adam_steps, new)
        # Sized by the shape alone, so that a run's figures do not depend on the rest of its group.
        part = math.ceil(config.batch_size / _PARTS_OF_A_BATCH)
        self._parts = [new_workspace(self._learning, runs, part, 1, new) for _ in range(2)]

        self._training = self._training_play_room()
        self.batch = self._new_batch(self._training)
        tiles = math.ceil(config.batch_size / self._valuing.rows)
        self._valuing_blocks = max(min(tiles // 8, self._blocks_to_spare()), 1)
        self._valuing_scratch = new(runs * self._valuing_blocks, self._valuing.scratch_floats)

        steps = config.eval_batch_size
        blocks = self._blocks_for(steps)
        self.evaluations = [self._play_room(runs, blocks, max(steps, 1)) for _ in range(under_way)]
        self.fresh = self._play_room(requests=256 + 6 * runs, blocks=1, episodes=self.slots)

    def _blocks_to_spare(self) -> int:
        """How many blocks for each run fill the GPU."""
        return max(3 * gpu().facts.multiprocessors // self._runs, 1)

    def _blocks_for(self, steps: int) -> int:
        """How many blocks play a run's whole episodes. It changes only how soon they are done."""
        each = self.slots * min(self._env.time_limit, _STEPS_FOR_A_SLOT)
        return max(min(math.ceil(steps / each), self._blocks_to_spare()), 1)

    def _play_room(self, requests: int, blocks: int, episodes: int, rows: int = 0) -> PlayRoom:
        """Each request gets room for that many episodes, and that many rows if it records them."""
        new = self._new
        spaces = self._env.spaces
        empty = buffer.new_rollout(0, spaces.inputs, spaces.outputs, spaces.action_size)
        rows = requests * max(rows, blocks * self.slots)
        return PlayRoom(
            episodes=Episodes(
                requests=new(requests, dtype=REQUEST),
                tallies=new(requests, dtype=TALLY),
                lengths=new(requests, episodes, dtype=np.int64),
                returns=new(requests, episodes, dtype=np.float64),
                endings=new(requests, episodes, dtype=np.uint8),
                starts=new(requests, episodes + 1, dtype=np.int64),
            ),
            rollout=RolloutBuffer._make(new(rows, *x.shape[1:], dtype=x.dtype) for x in empty),
            scratch=new(requests * blocks, self._playing.scratch_floats),
            digests=new(requests, 2, dtype=np.uint32),
            blocks=blocks,
        )

    def _training_play_room(self) -> PlayRoom:
        config = self._config
        steps = config.batch_size
        if config.method.has_fixed_batches:
            blocks = math.ceil(config.copies / self.slots)
            return self._play_room(self._runs, blocks, config.copies, steps)
        episodes = most_episodes(steps, config.group)
        rows = steps + config.group * self._env.time_limit
        return self._play_room(self._runs, self._blocks_for(steps), episodes, rows)

    def _new_batch(self, play_room: PlayRoom) -> Batch:
        new = self._new
        rollout = play_room.rollout
        rows = len(rollout.rewards)
        parts = math.ceil(self._config.batch_size / statistics.PART_ROWS)
        parts = min(parts, statistics.MOST_PARTS)
        series = statistics.FIRST_INPUT + self._env.spaces.inputs
        return Batch(
            rollout=rollout,
            episodes=play_room.episodes,
            samples=GroupSamples(
                observations=rollout.observations,
                actions=rollout.actions,
                outputs=rollout.outputs,
                log_probabilities=rollout.log_probabilities,
                stds=new(self._runs, 2, self._env.spaces.outputs),
                values=new(rows, 1),
                targets=new(len(ROLES), rows, dtype=np.float64),
            ),
            rewards=new(rows, dtype=np.float64),
            values=new(rows, dtype=np.float64),
            bootstrap_values=new(rows, dtype=np.float64),
            returns_so_far=new(rows, dtype=np.float64),
            moments=new(self._runs, series, parts, 5, dtype=np.float64),
        )

    def prepare(self, stream: Stream) -> Phases:
        """Copy over what never changes, and compile or load the kernels."""
        config, env = self._config, self._env
        state_size = self.states.arrays.copies.states.shape[2]
        self._device_env = DeviceEnv(env.dynamics, env.planar, state_size)
        bounds = uploaded(env.spaces.limits(config.raw_actions), stream)
        self._task = Task(self._device_env.tables(stream), bounds, env.time_limit)
        if config.method.has_fixed_batches:
            tallies = np.zeros(self._runs, TALLY)
            tallies["episodes"] = config.copies
            tallies["steps"] = config.batch_size
            starts = np.arange(config.copies + 1) * (config.batch_size // config.copies)
            self.batch.episodes.tallies.write(tallies, stream)
            self.batch.episodes.starts.write(np.tile(starts, self._runs), stream)
            collect = [self.playing(self._training, play.FIXED_BATCH)]
        else:
            collect = self.measuring(self._training)
            collect.append(self.playing(self._training, play.RECORDING))
        return Phases(collect, self._estimating(), self._updating())

    def playing(self, room: PlayRoom, mode: int) -> Launch:
        """The launch that plays a room's requests."""
        kernel = play.play_kernel(self._device_env, self._playing, self._choices)
        networks, copies = self.states.arrays.networks, self.states.arrays.copies
        grid = room.blocks, len(room.episodes.requests)
        return kernel.on(
            grid, self._task, networks, copies, room.episodes, room.rollout, room.scratch, mode
        )

    def measuring(self, room: PlayRoom) -> list[Launch]:
        """The launches that find the length and return of each request's episodes."""
        grid = _thread_for_each(len(room.episodes.requests))
        return [self.playing(room, play.MEASURING), play.tally.on(grid, room.episodes)]

    def digesting(self, room: PlayRoom) -> Launch:
        """The launch that hashes each request's policy."""
        requests = room.episodes.requests
        policies = self.states.arrays.networks.parameters[POLICY]
        words = policies.view(policies.shape, np.uint32)
        grid = _thread_for_each(len(requests))
        return digests.digest.on(grid, requests, words, self._learning.parameters, room.digests)

    def _estimating(self) -> list[Launch]:
        config = self._config
        settings, state, batch = self.settings, self.states.arrays, self.batch
        runs, series, parts, _ = batch.moments.shape
        is_fixed = config.method.has_fixed_batches
        episodes = config.copies if is_fixed else config.batch_size / 16
        by_episode = min(math.ceil(episodes / THREADS), self._blocks_to_spare()), runs
        played = statistics.RETURNS_SO_FAR  # the first series that needs no advantages
        values = advantages.values_kernel(self._valuing)
        launches = [
            values.on((self._valuing_blocks, runs), settings, state, batch, self._valuing_scratch),
            advantages.discount_forwards.on(by_episode, settings, state, batch, int(is_fixed)),
            statistics.summarise.on((parts, series - played, runs), settings, batch, played),
            advantages.estimate.on(by_episode, settings, state, batch),
        ]
        if config.group > 1:
            launches.append(advantages.compare_in_groups.on(by_episode, settings, batch))
        descents = self.workspace.descents
        return [
            *launches,
            statistics.summarise.on((parts, played, runs), settings, batch, 0),
            advantages.prepare_descents.on((parts, runs), settings, state, batch, descents),
        ]

    def _updating(self) -> list[Launch]:
        settings, state, batch = self.settings, self.states.arrays, self.batch
        whole = self.workspace
        first, second = self._parts
        block_each, thread_each = (self._runs,), _thread_for_each(self._runs)
        disagreement = noise.disagreement_kernel(self._learning.parameters)
        divergence = figures.divergence_kernel(self._valuing, self._choices)
        return [
            noise.choose_parts.on(
                thread_each, settings, batch, whole.descents, first.descents, second.descents
            ),
            descend(self._learning, self._choices, state.networks, batch.samples, first),
            descend(self._learning, self._choices, state.networks, batch.samples, second),
            descend(self._learning, self._choices, state.networks, batch.samples, whole),
            disagreement.on(block_each, batch, first, second, self.figures),
            divergence.on(block_each, settings, state, batch, self.figures, self._valuing_scratch),
            figures.finish.on(block_each, settings, state, batch, whole, self.figures),
            self.states.snapshot_launch(settings),
        ]
