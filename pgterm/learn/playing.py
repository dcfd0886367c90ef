"""Running a saved policy in Gymnasium's own environment, to score it or to film it."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from pgterm.envs.environment import Environment
from pgterm.envs.gym_stepper import open_gymnasium
from pgterm.envs.players import FAULTS
from pgterm.envs.scenery import scenery_of
from pgterm.errors import RunError
from pgterm.kernels import tape
from pgterm.learn.saved import permitted_config
from pgterm.learn.saved_networks import SavedNetworks
from pgterm.reports import play
from pgterm.reports.play import Episode, Evaluation, Film, Frame, Player, PlayRecord, PlayRequest
from pgterm.store.log import SessionLog

_FRAMES_AT_ONCE = 50
_MOST_SHOWN = 64  # of an observation's numbers
_UNDRAWN_PER_SECOND = 4  # an environment that names no rate is slow enough to read


def answer(request: PlayRequest) -> Iterator[PlayRecord]:
    log = SessionLog(request.session)
    config = permitted_config(log, request.env)
    env = open_gymnasium(config)
    try:
        player = _Player(env, SavedNetworks(log, env.spaces, request.at), request)
        yield player.introduction()
        played = []
        for index in range(request.first_episode, request.first_episode + request.episodes):
            played.append((yield from player.play(index)))
            yield played[-1]
        yield _evaluation(played, request.greedy)
    finally:
        env.close()


class _Player:
    def __init__(self, env: Environment, networks: SavedNetworks, request: PlayRequest) -> None:
        self._env, self._networks, self._request = env, networks, request
        (self._state,) = env.new_states(1)
        self._bare = self._state.env.unwrapped
        self._scenery = scenery_of(self._bare)
        self._per_second = float(self._bare.metadata.get("render_fps") or _UNDRAWN_PER_SECOND)

    def introduction(self) -> Player:
        spaces, networks = self._env.spaces, self._networks
        bounds = spaces.bounds.T.clip(-1e30, 1e30).tolist()
        return Player(
            networks.iterations,
            self._request.greedy,
            self._scenery.output_names(spaces),
            bounds=[(low, high) for low, high in bounds] if spaces.gaussian else None,
            std=networks.std.tolist() if spaces.gaussian else None,
        )

    def play(self, index: int) -> Generator[Film, None, Episode]:
        """An episode depends only on the seed and its index, filmed or not."""
        env, state, networks, request = self._env, self._state, self._networks, self._request
        random = np.random.default_rng([request.seed, index])
        env.dynamics.reset(state, int(random.integers(2**63)))
        seen, frames = np.empty((1, env.spaces.inputs), np.float32), list[Frame]()
        total, steps, ending = 0.0, 0, tape.GOING
        while ending == tape.GOING and steps < env.time_limit:
            env.dynamics.observe(state, seen[0])
            _require(np.isfinite(seen).all(), tape.BAD_OBSERVATION, index, steps)
            outputs = networks.distribution(seen)[0]
            _require(np.isfinite(outputs).all(), tape.BAD_ACTION, index, steps)
            action = networks.choose(outputs, None if request.greedy else random)
            filming, draw = request.filmed and steps < play.MOST_FRAMES, self._scenery.draw
            scene = draw(self._bare, float(action[0])) if filming and draw else None
            reward, ending = env.dynamics.step(state, action)
            total, steps = total + reward, steps + 1
            _require(math.isfinite(total), tape.BAD_REWARD, index, steps - 1)
            _require(ending != tape.UNSTABLE, tape.UNSTABLE, index, steps - 1)
            if filming:
                choices = env.spaces.choices
                chosen = action if env.spaces.gaussian else action + choices.cumsum() - choices
                shown, value = seen[0, :_MOST_SHOWN].tolist(), networks.value(seen)
                frames.append(Frame(shown, scene, outputs.tolist(), chosen.tolist(), value, reward))
            if len(frames) == _FRAMES_AT_ONCE:
                yield Film(frames, self._per_second)
                frames = []
        if frames:
            yield Film(frames, self._per_second)
        return Episode(
            index, total, steps, "terminated" if ending == tape.TERMINATED else "time limit"
        )


def _require(sound: object, fault: int, episode: int, step: int) -> None:
    if not sound:
        raise RunError(f"at step {step + 1} of episode {episode}, {FAULTS[fault]}")


def _evaluation(played: list[Episode], greedy: bool) -> Evaluation:
    returns, count = np.array([each.episode_return for each in played]), len(played)
    return Evaluation(
        count,
        greedy,
        float(returns.mean()),
        float(returns.std()),
        float(returns.std(ddof=1) / math.sqrt(count)) if count > 1 else None,
        float(returns.min()),
        float(returns.max()),
        sum(each.length for each in played) / count,
    )
