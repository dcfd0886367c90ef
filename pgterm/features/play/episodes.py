"""Running a saved policy in Gymnasium's own environment, to score it or to film it."""

import math
from collections.abc import Generator, Iterator

import numpy as np
from msgspec.structs import replace

from pgterm.config.resolve import typed
from pgterm.envs.gym.environment import GymEnvironment, open_gymnasium
from pgterm.envs.gym.simulator import SEEDS
from pgterm.envs.infos import mean_info, numbers_in
from pgterm.errors import Progress, RunError
from pgterm.features.play import records
from pgterm.features.play.bitmaps import bitmap_of
from pgterm.features.play.records import (
    Bitmap,
    Episode,
    Evaluation,
    Film,
    Frame,
    Player,
    PlayRecord,
    PlayRequest,
)
from pgterm.features.play.scenery import scenery_of
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.rollout import buffer
from pgterm.runs.policy import SavedNetworks, networks_at
from pgterm.runs.rewind import permitted_config
from pgterm.store.log import SessionLog
from pgterm.training.batches import FAULTS

_FRAMES_AT_ONCE = 50
_MOST_SHOWN = 64  # of an observation's numbers
_UNDRAWN_PER_SECOND = 4  # an environment that names no rate is slow enough to read


def answer(request: PlayRequest) -> Iterator[Progress | PlayRecord]:
    """Yield the policy, each episode (after its frames, if filmed), and then their statistics."""
    log = SessionLog(request.session)
    config = permitted_config(log, request.permit, training=False)
    config = replace(config, env_args=config.env_args | typed("env_args", request.env_args))
    env = open_gymnasium(config, log.header, training=False)
    try:
        networks = yield from networks_at(log, request.permit, env.spaces, request.at)
        player = _Player(env, networks, request, config.action_noise_std)
        yield player.introduction()
        played = []
        for index in range(request.first_episode, request.first_episode + request.episodes):
            with env.dynamics.playing(aside=True):
                played.append((yield from player.play(index)))
            yield played[-1]
        yield _evaluation(played, request.greedy)
    finally:
        env.close()


class _Player:
    def __init__(
        self, env: GymEnvironment, networks: SavedNetworks, request: PlayRequest, noise: float
    ) -> None:
        self._env, self._networks, self._request, self._noise = env, networks, request, noise
        (self._state,) = env.new_states(1)
        self._bare = self._state.env.unwrapped
        self._scenery = scenery_of(self._bare)
        self._per_second = float(self._bare.metadata.get("render_fps") or _UNDRAWN_PER_SECOND)

    def introduction(self) -> Player:
        spaces, networks = self._env.spaces, self._networks
        bounds = spaces.in_env_units(spaces.bounds.clip(-1e30, 1e30)).T.clip(-1e30, 1e30).tolist()
        return Player(
            networks.iterations,
            self._request.greedy,
            self._scenery.names.of_outputs(spaces),
            bounds=[(low, high) for low, high in bounds[: spaces.means]] or None,
            std=(networks.std * spaces.units).tolist() or None,
            best=self._request.at == "best",
        )

    def _picture_in(self, observation: Doubles) -> Bitmap | None:
        if not (picture := self._env.spaces.picture):
            return None
        return bitmap_of(observation[picture.places()], len(picture.shape) > 3, picture.brightest)

    def play(self, index: int) -> Generator[Film, None, Episode]:
        """Play one episode. It depends only on the seed and its index, whether filmed or not."""
        env, state = self._env, self._state
        networks, request = self._networks, self._request
        random = np.random.default_rng([request.seed, index])
        key = int(random.integers(2**63))
        env.dynamics.reset(state, key)
        networks.forget()
        spaces = env.spaces
        observed = np.empty((1, env.spaces.inputs))
        frames: list[Frame] = []
        total = 0.0
        steps = 0
        ending = buffer.GOING
        while ending == buffer.GOING and steps < env.time_limit:
            env.dynamics.observe(state, observed[0])
            seen = networks.inputs(observed)
            _require(np.isfinite(seen).all(), buffer.BAD_OBSERVATION, index, steps)
            legal = env.dynamics.legal(state) if spaces.masked else None
            outputs = networks.distribution(seen, legal)[0]
            _require(np.isfinite(outputs).all(), buffer.BAD_ACTION, index, steps)
            noise = random.normal(0, self._noise, spaces.means) if self._noise else 0.0
            action = networks.choose(outputs, None if request.greedy else random, noise)
            applied = spaces.in_env_units(action)
            filming = request.filmed and steps < records.MOST_FRAMES
            draw = self._scenery.draw
            scene = draw(self._bare, float(applied[0])) if filming and draw else None
            reward, ending = env.dynamics.step(state, action)
            total, steps = total + reward, steps + 1
            _require(math.isfinite(total), buffer.BAD_REWARD, index, steps - 1)
            _require(ending != buffer.UNSTABLE, buffer.UNSTABLE, index, steps - 1)
            if filming:
                chosen = [*applied[: spaces.means].tolist(), *spaces.logit_indices(action).tolist()]
                values = networks.values(seen)
                frame = Frame(
                    observation=observed[0, :_MOST_SHOWN].tolist(),
                    scene=scene,
                    outputs=spaces.with_means_in_env_units(outputs).tolist(),
                    chosen=chosen,
                    value=None if values is None else float(values[0]),
                    reward=reward,
                    picture=self._picture_in(observed[0]),
                )
                frames.append(frame)
            if len(frames) == _FRAMES_AT_ONCE:
                yield Film(frames, self._per_second)
                frames = []
        if frames:
            yield Film(frames, self._per_second)
        how: records.Ending = "terminated" if ending == buffer.TERMINATED else "time limit"
        return Episode(index, total, steps, how, numbers_in(state.info), key % SEEDS)


def _require(sound: object, fault: int, episode: int, step: int) -> None:
    if not sound:
        raise RunError(f"at step {step + 1} of episode {episode}, {FAULTS[fault]}")


def _evaluation(played: list[Episode], greedy: bool) -> Evaluation:
    returns = np.array([each.episode_return for each in played])
    count = len(played)
    return Evaluation(
        episodes=count,
        greedy=greedy,
        mean_return=float(returns.mean()),
        std_return=float(returns.std()),
        standard_error=float(returns.std(ddof=1) / math.sqrt(count)) if count > 1 else None,
        min_return=float(returns.min()),
        max_return=float(returns.max()),
        mean_length=sum(each.length for each in played) / count,
        info=mean_info(each.info for each in played) or {},
    )
