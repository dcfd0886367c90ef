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
from pgterm.kernels.cuda.intrinsics import THREADS
from pgterm.kernels.cuda.play import Task
from pgterm.kernels.cuda.product import TILE_ROWS
from pgterm.kernels.cuda.state import POLICY, REQUEST, SETTINGS, TALLY, Batch, Episodes
from pgterm.kernels.rollout import buffer
from pgterm.kernels.rollout.buffer import RolloutBuffer
from pgterm.stats.shortlist import SHORTLISTED
from pgterm.training.cuda.networks import New, layout_for, most_steps, new_samples
from pgterm.training.cuda.plans import most_episodes
from pgterm.training.cuda.states import States

QUEUED = 6  # iterations that wait for the GPU, and so cover any short delay on the host
_MOST_UNDER_WAY = 16  # a robot's evaluation can outlast many iterations
_HELD_BY_A_RUN = SHORTLISTED + 4  # with its newest states
_HELD_IN_A_TEST = 8  # those that arrive for one run of a group, while it waits for fresh episodes
_STEPS_FOR_A_SLOT = 100
_PARTS_OF_A_BATCH = 4  # a measured part is at most about one of so many
_MOST_SNAPSHOT_FLOATS = 2**22  # in the parameters of all the iterations that are under way


class PlayRoom(NamedTuple):
    """Room for some requests' episodes to be played."""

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


class Buffers:
    """Everything that a group of these runs keeps on the device."""

    def __init__(self, configs: Sequence[RunConfig], env: Environment, new: New = zeros) -> None:
        config, runs, spaces = configs[0], len(configs), env.spaces
        self._config, self._env, self._runs, self._new = config, env, runs, new
        self._choices: tuple[int, ...] = (*spaces.choices.tolist(),)
        self._learning = layout_for(config, spaces, learns=True)
        self._valuing = layout_for(config, spaces)
        self.slots = TILE_ROWS if config.copies <= TILE_ROWS else 2 * TILE_ROWS
        # A robot's physics dwarfs its network, and small blocks let more of them run at once.
        lean = {"warps": 1} if env.planar else {}
        self._playing = layout_for(config, spaces, rows=self.slots, **lean)

        affordable = _MOST_SNAPSHOT_FLOATS // (runs * self._learning.parameters)
        under_way = max(min(affordable, _MOST_UNDER_WAY), QUEUED)
        snapshot_rows = under_way + _HELD_BY_A_RUN + (_HELD_IN_A_TEST if runs > 1 else 0)
        self.states = States(self._learning, env, config.copies, runs, snapshot_rows, new)
        minibatch = math.ceil(config.batch_size / config.steps_in_a_pass)
        self.room = new_workspace(
            self._learning, runs, minibatch, max(map(most_steps, configs)), new
        )
        # Its chunks depend on nothing but the shape, or a run's figures would on its group.
        part = math.ceil(config.batch_size / _PARTS_OF_A_BATCH)
        self._parts = [new_workspace(self._learning, runs, part, 1, new) for _ in range(2)]
        self.settings, self.figures = new(runs, dtype=SETTINGS), new(runs, dtype=figures.FIGURES)

        self._training = self._training_play_room()
        self.batch = self._new_batch(self._training)
        tiles = math.ceil(config.batch_size / self._valuing.rows)
        self._valuers = max(min(tiles // 8, self._blocks_to_spare()), 1)
        self._valuers_scratch = new(runs * self._valuers, self._valuing.scratch_floats)

        steps = config.eval_batch_size
        blocks = self._blocks_for(steps)
        self.evaluations = [self._play_room(runs, blocks, max(steps, 1)) for _ in range(under_way)]
        self.fresh = self._play_room(256 + 6 * runs, 1, self.slots)

    def _blocks_to_spare(self) -> int:
        """How many blocks for each run fill the GPU."""
        return max(3 * gpu().facts.multiprocessors // self._runs, 1)

    def _blocks_for(self, steps: int) -> int:
        """How many play whole episodes for each run. It changes only how soon they are done."""
        each = self.slots * min(self._env.time_limit, _STEPS_FOR_A_SLOT)
        return max(min(math.ceil(steps / each), self._blocks_to_spare()), 1)

    def _play_room(self, requests: int, blocks: int, episodes: int, rows: int = 0) -> PlayRoom:
        """Each request gets room for that many episodes, and that many rows if it records them."""
        new, spaces = self._new, self._env.spaces
        kinds = buffer.new_rollout(0, spaces.inputs, spaces.outputs, spaces.action_size)
        rows = requests * max(rows, blocks * self.slots)
        return PlayRoom(
            Episodes(
                requests=new(requests, dtype=REQUEST),
                tallies=new(requests, dtype=TALLY),
                lengths=new(requests, episodes, dtype=np.int64),
                returns=new(requests, episodes, dtype=np.float64),
                endings=new(requests, episodes, dtype=np.uint8),
                starts=new(requests, episodes + 1, dtype=np.int64),
            ),
            RolloutBuffer._make(new(rows, *each.shape[1:], dtype=each.dtype) for each in kinds),
            new(requests * blocks, self._playing.scratch_floats),
            new(requests, 2, dtype=np.uint32),
            blocks,
        )

    def _training_play_room(self) -> PlayRoom:
        config, steps = self._config, self._config.batch_size
        if config.method.has_fixed_batches:
            return self._play_room(
                self._runs, math.ceil(config.copies / self.slots), config.copies, steps
            )
        episodes, rows = (
            most_episodes(steps, config.group),
            steps + config.group * self._env.time_limit,
        )
        return self._play_room(self._runs, self._blocks_for(steps), episodes, rows)

    def _new_batch(self, play_room: PlayRoom) -> Batch:
        new, rollout, rows = self._new, play_room.rollout, len(play_room.rollout.rewards)
        parts = min(
            math.ceil(self._config.batch_size / statistics.PART_ROWS), statistics.MOST_PARTS
        )
        series = statistics.FIRST_INPUT + self._env.spaces.inputs
        samples = new_samples(self._env.spaces, self._runs, 0, new)._replace(
            observations=rollout.observations,
            actions=rollout.actions,
            outputs=rollout.outputs,
            log_probabilities=rollout.log_probabilities,
            values=new(rows, 1),
            targets=new(2, rows, dtype=np.float64),
        )
        return Batch(
            rollout=rollout,
            episodes=play_room.episodes,
            samples=samples,
            rewards=new(rows, dtype=np.float64),
            values=new(rows, dtype=np.float64),
            bootstrap_values=new(rows, dtype=np.float64),
            returns_so_far=new(rows, dtype=np.float64),
            moments=new(self._runs, series, parts, 5, dtype=np.float64),
        )

    def prepare(self, stream: Stream) -> Phases:
        """Copy over what never changes, and compile or load the kernels."""
        config, env = self._config, self._env
        self._on_device = DeviceEnv(
            env.dynamics, env.planar, self.states.arrays.copies.states.shape[2]
        )
        bounds = uploaded(env.spaces.limits(config.raw_actions), stream)
        self._task = Task(self._on_device.tables(stream), bounds, env.time_limit)
        if not config.method.has_fixed_batches:
            collect = [
                *self.measuring(self._training),
                self.playing(self._training, play.RECORDING),
            ]
            return Phases(collect, self._estimating(), self._updating())

        tallies = np.zeros(self._runs, TALLY)
        tallies["episodes"], tallies["steps"] = config.copies, config.batch_size
        starts = np.arange(config.copies + 1) * (config.batch_size // config.copies)
        self.batch.episodes.tallies.write(tallies, stream)
        self.batch.episodes.starts.write(np.tile(starts, self._runs), stream)
        collect = [self.playing(self._training, play.FIXED_BATCH)]
        return Phases(collect, self._estimating(), self._updating())

    def playing(self, play_room: PlayRoom, mode: int) -> Launch:
        """The launch that plays some requests."""
        kernel = play.play_kernel(self._on_device, self._playing, self._choices)
        state, grid = self.states.arrays, (play_room.blocks, len(play_room.episodes.requests))
        where = play_room.episodes, play_room.rollout, play_room.scratch
        return kernel.on(grid, self._task, state.networks, state.copies, *where, mode)

    def measuring(self, play_room: PlayRoom) -> list[Launch]:
        """The launches that find each request's episodes, and their tally."""
        grid = (math.ceil(len(play_room.episodes.requests) / THREADS),)
        return [self.playing(play_room, play.MEASURING), play.tally.on(grid, play_room.episodes)]

    def digesting(self, play_room: PlayRoom) -> Launch:
        """The launch that names each request's policy."""
        policies, requests = (
            self.states.arrays.networks.parameters[POLICY],
            play_room.episodes.requests,
        )
        words, grid = (
            policies.view(policies.shape, np.uint32),
            (math.ceil(len(requests) / THREADS),),
        )
        return digests.digest.on(
            grid, requests, words, self._learning.parameters, play_room.digests
        )

    def _estimating(self) -> list[Launch]:
        config, settings, state, batch = self._config, self.settings, self.states.arrays, self.batch
        runs, series, parts, _ = batch.moments.shape
        episodes = config.copies if config.method.has_fixed_batches else config.batch_size / 16
        by_episode = min(math.ceil(episodes / THREADS), self._blocks_to_spare()), runs
        played = statistics.RETURNS_SO_FAR  # the first series that needs no advantages
        values = advantages.values_kernel(self._valuing)
        launches = [
            values.on((self._valuers, runs), settings, state, batch, self._valuers_scratch),
            advantages.discount_forwards.on(
                by_episode, settings, state, batch, int(config.method.has_fixed_batches)
            ),
            statistics.summarise.on((parts, series - played, runs), settings, batch, played),
            advantages.estimate.on(by_episode, settings, state, batch),
        ]
        if config.group > 1:
            launches.append(advantages.compare_in_groups.on(by_episode, settings, batch))
        return [
            *launches,
            statistics.summarise.on((parts, played, runs), settings, batch, 0),
            advantages.prepare_descents.on(
                (parts, runs), settings, state, batch, self.room.descents
            ),
        ]

    def _updating(self) -> list[Launch]:
        settings, state, batch, grid = self.settings, self.states.arrays, self.batch, (self._runs,)
        divergence = figures.divergence_kernel(self._valuing, self._choices)
        threads_for_runs = (math.ceil(self._runs / THREADS),)
        of_parts = (each.descents for each in self._parts)
        return [
            noise.choose_parts.on(threads_for_runs, settings, batch, self.room.descents, *of_parts),
            *(
                descend(self._learning, self._choices, state.networks, batch.samples, room)
                for room in (*self._parts, self.room)
            ),
            noise.disagreement_kernel(self._learning.parameters).on(
                grid, batch, *self._parts, self.figures
            ),
            divergence.on(grid, settings, state, batch, self.figures, self._valuers_scratch),
            figures.finish.on(grid, settings, state, batch, self.room, self.figures),
            self.states.snapshot_launch(settings),
        ]
