"""PPO's batches: lanes of equal length, whose episodes carry on from one batch to the next."""

import numpy as np

from pgterm.envs.players import Batch, Players, sound_batch
from pgterm.errors import notice
from pgterm.kernels import rng, rollout
from pgterm.kernels.jit import clock
from pgterm.kernels.tape import Tape
from pgterm.store.checkpoints import Arrays, require


class LaneCollector:
    def __init__(self, players: Players, count: int, seed: int) -> None:
        env = players.env
        self._players = players
        self._states = env.new_states(count)
        self._lanes = rollout.new_lanes(count, env.time_limit, env.spaces.action_size)
        self._lanes.streams[:] = [rng.stream(seed, rng.Purpose.LANES, i) for i in range(count)]

    def collect(self, steps: int) -> Batch:
        started, tape = clock(), self._play(steps)
        return sound_batch(tape, clock() - started, "training")

    def _play(self, steps: int) -> Tape:
        players = self._players
        dynamics = players.env.dynamics
        tape, claimed = players.new_tape(steps), np.zeros(1, np.int64)

        def work(rank: int) -> None:
            rollout.play_lanes(
                dynamics, self._states, players.actors[rank], self._lanes, tape, claimed
            )

        players.team.run(players.threads_for(steps, len(self._states)), work)
        return tape

    def _retrace(self) -> None:
        rollout.retrace(self._players.env.dynamics, self._states, self._lanes)

    def state(self) -> Arrays:
        """An environment cannot be saved, but its episode's key and actions bring it back."""
        lanes = self._lanes
        taken = [actions[:age] for actions, age in zip(lanes.actions, lanes.ages, strict=True)]
        return {
            "lane_episodes": lanes.episodes.copy(),
            "lane_ages": lanes.ages.copy(),
            "lane_returns": lanes.returns.copy(),
            "lane_actions": np.concatenate(taken),
        }

    def restore(self, saved: Arrays, retrace: bool = True) -> None:
        """Without `retrace`, the environments are already where the lanes say."""
        lanes, env = self._lanes, self._players.env
        ages, actions = saved["lane_ages"], saved["lane_actions"]
        # The kernels index by these without checking.
        require(ages.min() >= 0 and ages.max() < env.time_limit, "lane_ages")
        require(actions.shape == (ages.sum(), env.spaces.action_size), "lane_actions")
        lanes.episodes[:], lanes.ages[:] = saved["lane_episodes"], ages
        for lane, taken in enumerate(np.split(actions, ages.cumsum()[:-1])):
            lanes.actions[lane, : len(taken)] = taken
        lanes.returns[:] = saved["lane_returns"]
        if retrace:
            self._retrace()
        if (lanes.ages != ages).any() or (lanes.returns != saved["lane_returns"]).any():
            notice(
                "The episodes in progress came out differently when replayed, so this run will "
                "differ from an unbroken one: the environment depends on more than its seed, or "
                "the device or a library changed."
            )
