"""A session's policy and critic after some number of updates, to call on observations."""

from collections.abc import Generator
from typing import Any, Literal

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.envs.environment import Spaces
from pgterm.envs.gym.environment import open_gymnasium
from pgterm.envs.gym.masks import flags_of, mask_in
from pgterm.envs.gym.spaces import MISFITS, Translator
from pgterm.errors import Progress, UsageError, notice
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.sequences import NO_MEMORY, Memory
from pgterm.runs.rewind import NotRepeatable, permitted_config, require_same_spaces, state_at
from pgterm.runs.saved import newest_usable
from pgterm.stats.shortlist import best_updates, updates_at
from pgterm.store.checkpoints import Arrays, require_like, saved_in
from pgterm.store.log import SessionLog
from pgterm.store.records import Header
from pgterm.training.memory import check_size
from pgterm.training.models import Model
from pgterm.training.normalisers import ObservationNormaliser, reward_normaliser
from pgterm.training.shapes import shapes
from pgterm.training.turns import to_the_end


def networks_at(
    log: SessionLog, permit: Permit, spaces: Spaces, at: int | Literal["best"] | None
) -> Generator[Progress, None, "SavedNetworks"]:
    """The newest that are saved, the best, or those after exactly `at` updates."""
    require_same_spaces(log, spaces)
    check_size(log.header.config, spaces)
    updates = updates_at(log, at)

    def load(saved: Arrays) -> SavedNetworks:
        return SavedNetworks(log.header, spaces, saved)

    if at is None and (newest := newest_usable(log, load)):
        if newest.iterations < updates:
            notice(
                "This policy has had %d of the log's %d iterations; no later one is saved.",
                newest.iterations,
                log.length,
            )
        return newest
    try:
        return (yield from state_at(log, permit, updates, load, exactly=at == "best"))
    except NotRepeatable:
        saved = list(saved_in(log.folder))
        if at != "best" or not saved:
            raise
        best_saved = newest_usable(log, load, best_updates(log, saved))
        if not best_saved:
            raise
    notice("The best policy cannot be computed again here, so this is the best that is saved.")
    return best_saved


class SavedNetworks:
    """A checkpoint's policy and critic, to evaluate on flat observations.

    Networks with memory keep it from call to call, for each row, until `forget`.
    Raises DamagedCheckpoint if `saved` is not a state of the header's run.
    """

    def __init__(self, header: Header, spaces: Spaces, saved: Arrays) -> None:
        config, conventions = header.config, header.conventions
        spaces = spaces.as_floats()
        self.config, self._spaces = config, spaces
        self.states: dict[str, Floats] = {}  # by role
        self.iterations = int(saved["counts"].flat[0])
        self.origin = np.zeros(spaces.inputs)
        observations = ObservationNormaliser(spaces, None if conventions.floors else self.origin)
        rewards = reward_normaliser(config, conventions)
        for normaliser in (observations if config.normalize_observations else None, rewards):
            if normaliser:
                require_like(saved, normaliser.state())
                normaliser.restore(saved)
        self._reward_scale = rewards.scale() if rewards else 1.0
        self.models: dict[str, Model] = {}
        for role, shape in shapes(config, spaces).items():
            model = self.models[role] = Model(shape, ThreadPool(1))
            require_like(saved, model.state(role))
            model.restore(role, saved)
            if config.normalize_observations:
                model.set_scaler(observations.scaler())

    def inputs(self, observations: Doubles) -> Floats:
        """Rows of flat observations, as the networks take them. Some may not be finite."""
        with np.errstate(over="ignore"):
            return (observations - self.origin).astype(np.float32)

    @property
    def std(self) -> Floats:
        """A Gaussian policy's standard deviations, in its own units."""
        return np.array(self.models["policy"].network.stds[1])

    def forget(self, rows: Any = None) -> None:
        """Empty the memory, as at an episode's start: all of it, or that of some rows."""
        if rows is None:
            self.states.clear()
        for states in self.states.values():
            states[rows] = 0

    def _forward(self, role: str, observations: Floats, remember: bool) -> Doubles:
        model = self.models[role]
        count = len(observations)
        before = self.states.get(role, np.zeros((count, model.network.memory), np.float32))
        if len(before) != count:
            raise UsageError(
                f"this policy remembers {len(before)} episodes, and was given {count} "
                "observations: call its reset() first"
            )
        memory = Memory(before, NO_MEMORY.follows)
        outputs, after = model.forward_with_states(observations, np.arange(count), memory)
        if remember and after.size:
            self.states[role] = after
        return outputs.astype(np.float64)

    def distribution(
        self, observations: Floats, legal: Any = None, remember: bool = True
    ) -> Doubles:
        """A row for each observation: any Gaussian's means, and then any probabilities."""
        outputs = self._forward("policy", observations, remember)
        logits = outputs[:, self._spaces.means :]
        if legal is not None:
            logits[:] = np.where(legal, logits, -np.inf)
        self._spaces.normalise(outputs)
        np.exp(logits, out=logits)
        return outputs

    def values(self, observations: Floats) -> Doubles | None:
        """The critic's estimate for each observation, in units of return."""
        if "critic" not in self.models:
            return None
        return self._forward("critic", observations, remember=True)[:, 0] * self._reward_scale

    def choose(
        self, outputs: Doubles, random: np.random.Generator | None, noise: Doubles | float = 0.0
    ) -> Floats:
        """An action from one row of `distribution`. With no generator, it is the likeliest."""
        spaces = self._spaces
        count = spaces.means
        continuous = outputs[:count]
        if random:
            continuous = continuous + self.std * random.standard_normal(count)
        continuous = continuous + noise
        if not self.config.raw_actions:
            continuous = continuous.clip(*spaces.bounds[:, :count])
        picks = [
            _drawn(part, random.random()) if random else part.argmax()
            for part in spaces.by_choice(outputs)
        ]
        return np.array([*continuous, *picks], np.float32)


def _drawn(probabilities: Doubles, uniform: float) -> int:
    last = int(probabilities.nonzero()[0][-1])  # their sum may fall short of 1 by rounding
    return int(probabilities[:last].cumsum().searchsorted(uniform, "right"))


class Policy:
    """One of a run's policies, after `iterations` updates. Calling it moves only its memory."""

    def __init__(self, networks: SavedNetworks, translator: Translator, seed: int | None) -> None:
        self.networks, self.translator, self._spaces = networks, translator, translator.spaces
        self._random = np.random.default_rng(seed)
        self.iterations = networks.iterations

    def __call__(self, observation: Any, greedy: bool = False, action_mask: Any = None) -> Any:
        """An action for `env.step`, from an observation as the environment gave it.

        A batch of them, as from a vector environment, gives a batch of actions.
        """
        batch = self.translator.split_batch(observation)
        if batch is None:
            masks = None if action_mask is None else [action_mask]
            return self._actions([observation], greedy, masks)[0]
        actions = self._actions(batch, greedy, action_mask)
        space = self.translator.actions
        if space is self.translator.parts[0].space:
            return np.array(actions)
        room: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, room)

    def reset(self, starting: Any = None) -> None:
        """Empty its memory, just before it is shown an episode's first observation.

        In a batch, `starting` flags those rows.
        """
        try:
            self.networks.forget(None if starting is None else np.asarray(starting, bool))
        except IndexError as error:
            raise UsageError("reset takes a flag for each observation of the batch") from error

    def _actions(self, observations: Any, greedy: bool, masks: Any) -> list[Any]:
        random = None if greedy else self._random
        rows = self._outputs(observations, masks, remember=True)
        return [self.translator.unflatten(self.networks.choose(row, random)) for row in rows]

    @property
    def std(self) -> Doubles:
        """A Gaussian policy's standard deviations, in the environment's units."""
        return self.networks.std.astype(np.float64) * self._spaces.units

    def distribution(self, observations: Any, action_mask: Any = None) -> Doubles:
        """A row for each observation: any Gaussian's means, and then any probabilities.

        It uses the memory as it stands, and leaves it so.
        """
        inputs = self._spaces.inputs
        if inputs != 1 and getattr(observations, "shape", None) == (inputs,):
            observations = self.translator.split_batch(observations) or [observations]
        elif isinstance(observations, dict):
            observations = self.translator.split_batch(observations) or observations
        outputs = self._outputs(observations, action_mask, remember=False)
        return self._spaces.with_means_in_env_units(outputs)

    def _outputs(self, observations: Any, masks: Any, remember: bool) -> Doubles:
        size, translator = self._spaces.inputs, self.translator
        try:
            _require_layout(translator, observations)
            rows = np.array([translator.flatten(each) for each in observations], np.float64)
            inputs = self.networks.inputs(rows.reshape(len(observations), size))
            if not np.isfinite(inputs).all():
                raise ValueError("one is not finite")
        except MISFITS as error:
            raise UsageError(
                f"each observation must be {size} finite numbers once flattened, as the "
                f"environment gives it: {error}"
            ) from error
        needs_masks = masks is None and self._spaces.masked and len(rows)
        if needs_masks and mask_in(observations[0]) is not None:
            masks = [mask_in(each) for each in observations]
        return self.networks.distribution(inputs, self._legal(rows, masks), remember)

    def _legal(self, rows: Doubles, masks: Any) -> Any:
        if masks is None:
            table = self.translator.legal_by_state
            if self._spaces.masked and table is None:
                raise UsageError(
                    "this policy keeps to an action mask: pass action_mask=, from "
                    'info["action_mask"] or env.action_masks()'
                )
            return None if table is None else table[rows.argmax(axis=1)]
        try:
            if not self._spaces.logits:
                raise ValueError("these actions are continuous")
            legal = np.array([flags_of(each, self.translator.actions) for each in masks])
            return legal.reshape(len(rows), self._spaces.logits)
        except MISFITS as error:
            raise UsageError(f"action_mask does not fit: {error}") from error


def _require_layout(translator: Translator, observations: Any) -> None:
    """A transposed picture has the right count of numbers, and would pass for another."""
    shape = translator.observations.shape
    if not (translator.spaces.picture and shape):
        return
    for each in observations:
        if np.shape(each) not in (shape, (translator.spaces.inputs,)):
            raise ValueError(f"its shape is {np.shape(each)}, not {shape}")


def translator_of(config: RunConfig, header: Header) -> Translator:
    """The spaces of a session's environment. It makes one copy, and closes it."""
    opened = open_gymnasium(config, header, training=False)
    opened.close()
    return opened.dynamics.translator


def saved_policy(
    log: SessionLog, permit: Permit, seed: int | None, at: int | Literal["best"] | None
) -> Policy:
    translator = translator_of(permitted_config(log, permit, training=False), log.header)
    return Policy(to_the_end(networks_at(log, permit, translator.spaces, at)), translator, seed)
