"""A session's policy and critic after some number of updates, to call on observations."""

import contextlib
from collections.abc import Generator
from typing import Any, Literal

import numpy as np

from pgterm.envs.environment import Spaces
from pgterm.envs.gym.environment import open_gymnasium
from pgterm.errors import Progress, UsageError, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.store.checkpoints import Arrays, require_like, saved_in
from pgterm.store.log import SessionLog
from pgterm.training.evaluation import Shortlist
from pgterm.training.memory import check_size
from pgterm.training.models import CpuModel, shapes
from pgterm.training.normalisers import ObservationNormaliser, reward_normaliser
from pgterm.training.rewind import Rewinder, newest_usable, permitted_config, require_same_spaces

_FIRST_ROW = np.zeros(1, np.int64)


def networks_at(
    log: SessionLog, env: str | None, spaces: Spaces, at: int | Literal["best"] | None
) -> Generator[Progress, None, "SavedNetworks"]:
    """The newest that are saved, the best, or those after exactly `at` updates.

    Any that no checkpoint holds are trained again from the one before, and checked against the log.
    """
    require_same_spaces(log, spaces)
    check_size(log.header.config, spaces)
    log.require_policy(at)
    updates = min(_best_of(log), log.length) if at == "best" else log.length if at is None else at

    def load(saved: Arrays) -> SavedNetworks:
        return SavedNetworks(log, spaces, saved)

    nearest = newest_usable(log, load, updates)
    if nearest and (nearest.iterations == updates or at is None):
        if nearest.iterations < updates:
            notice(
                "This policy has had %d of the log's %d iterations; no later one is saved.",
                nearest.iterations,
                log.length,
            )
        return nearest
    with contextlib.closing(Rewinder(log, env)) as run:
        rewound = yield from run.go_to(updates)
    if rewound.first_difference is None:
        return load(rewound.state)

    saved = sorted(saved_in(log.folder), key=lambda each: abs(each - updates))
    if at == "best" and saved and (second := newest_usable(log, load, _best_of(log, saved))):
        notice("The best policy cannot be computed again here, so this is the best that is saved.")
        return second
    raise UsageError(
        f"the policy after {updates} updates is not saved, and training again from a checkpoint "
        "gives another, as it may on another CPU, after an edit, or where earlier runs in this "
        "process have changed the environment's variables"
        + (f": try --at {' or '.join(map(str, sorted(saved[:2])))}" if saved else "")
    )


def _best_of(log: SessionLog, among: list[int] | None = None) -> int:
    """The number of updates that the best policy had. A run that did not end is judged here."""
    if log.end and log.end.best and not among:
        return log.end.best.updates
    shortlist = Shortlist(1, among)
    for record in log.iterations:
        shortlist.note(record)
    last = [each for each in [shortlist.last] if each and (not among or each.updates in among)]
    candidates = shortlist.candidates + last
    return max(candidates).updates if candidates else log.length


class SavedNetworks:
    """A checkpoint's policy and critic, to evaluate on flat observations.

    Raises DamagedCheckpoint if `saved` is not a state of the log's run.
    """

    def __init__(self, log: SessionLog, spaces: Spaces, saved: Arrays) -> None:
        config, facts = log.header.config, log.header.environment
        self._config, self._spaces, unit_free = config, spaces, bool(facts and facts.task)
        self.iterations = int(saved["counts"].flat[0])
        self._origin = np.zeros(spaces.inputs)
        observations = ObservationNormaliser(spaces.inputs, self._origin if unit_free else None)
        rewards = reward_normaliser(config, unit_free)
        for normaliser in (observations if config.normalize_observations else None, rewards):
            if normaliser:
                require_like(saved, normaliser.state())
                normaliser.restore(saved)
        self._reward_scale = rewards.scale() if rewards else 1.0
        self._models = {
            role: CpuModel(shape, ThreadPool(1)) for role, shape in shapes(config, spaces).items()
        }
        for role, model in self._models.items():
            require_like(saved, model.state(role))
            model.restore(role, saved)
            if config.normalize_observations:
                model.set_scaler(observations.scaler())

    def inputs(self, observations: Doubles) -> Floats:
        """Rows of flat observations, as the networks take them. Some may not be finite."""
        with np.errstate(over="ignore"):
            return (observations - self._origin).astype(np.float32)

    @property
    def std(self) -> Floats:
        """A Gaussian policy's standard deviations, in its own units."""
        return np.array(self._models["policy"].network.stds[1])

    def distribution(self, observations: Floats) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        rows = np.arange(len(observations))
        outputs = self._models["policy"].forward(observations, rows).astype(np.float64)
        if not self._spaces.gaussian:
            for logits in self._spaces.by_choice(outputs):
                logits[:] = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        return outputs

    def value(self, observations: Floats) -> float | None:
        """The critic's estimate for the first observation, in units of return."""
        if critic := self._models.get("critic"):
            return float(critic.forward(observations, _FIRST_ROW)[0, 0]) * self._reward_scale
        return None

    def choose(
        self, outputs: Doubles, random: np.random.Generator | None, noise: Doubles | float = 0.0
    ) -> Floats:
        """An action from one row of `distribution`. With no generator, it is the likeliest."""
        spaces = self._spaces
        if spaces.gaussian:
            action = outputs + (self.std * random.standard_normal(len(outputs)) if random else 0)
            action += noise
            action = action if self._config.raw_actions else action.clip(*spaces.bounds)
            return action.astype(np.float32)
        picks = [
            part[:-1].cumsum().searchsorted(random.random(), "right") if random else part.argmax()
            for part in spaces.by_choice(outputs)
        ]
        return np.array(picks, np.float32)


class Policy:
    """One of a session's policies. Calling it never changes it."""

    def __init__(
        self, log: SessionLog, env: str | None, seed: int | None, at: int | Literal["best"] | None
    ) -> None:
        opened = open_gymnasium(permitted_config(log, env), log.header, training=False)
        opened.close()
        self._translator, self._spaces = opened.dynamics.translator, opened.spaces
        finding = networks_at(log, env, opened.spaces, at)
        try:
            while True:
                next(finding)
        except StopIteration as found:
            self._networks: SavedNetworks = found.value
        self._random = np.random.default_rng(seed)
        self.iterations = self._networks.iterations

    def __call__(self, observation: Any, greedy: bool = False) -> Any:
        """An action for `env.step`, from one observation as the environment gave it."""
        outputs = self._outputs([observation])[0]
        action = self._networks.choose(outputs, None if greedy else self._random)
        return self._translator.unflatten(action)

    @property
    def std(self) -> Doubles:
        """A Gaussian policy's standard deviations, in the environment's units."""
        return self._networks.std.astype(np.float64) * self._spaces.unit

    def distribution(self, observations: Any) -> Doubles:
        """A row for each observation: the actions' probabilities, or the Gaussian's means."""
        return self._spaces.in_env_units(self._outputs(observations))

    def _outputs(self, observations: Any) -> Doubles:
        rows = np.array([self._translator.flatten(each) for each in observations], np.float64)
        size = self._spaces.inputs
        if (
            rows.shape[1:] != (size,)
            or not np.isfinite(inputs := self._networks.inputs(rows)).all()
        ):
            raise UsageError(f"each observation must be {size} finite numbers")
        return self._networks.distribution(inputs)
