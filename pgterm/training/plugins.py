"""Running a user's function: an estimator on NumPy arrays, or a surrogate inside a kernel."""

import copy
import inspect
import math
import warnings
from typing import Any

import msgspec
import numba
import numpy as np
from numba.core.errors import NumbaError, NumbaWarning, UnsupportedBytecodeError

from pgterm.config import RunConfig, plugins
from pgterm.errors import RunError, UsageError, UserCodeCrash, notice
from pgterm.estimators import ESTIMATORS, Estimate
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.compiler.foreign import pointer
from pgterm.kernels.rng import Purpose, stream
from pgterm.store.columns import MOST_INFOS
from pgterm.training.host_batch import HostBatch
from pgterm.usercode.generators import generators_from
from pgterm.usercode.numba_code import first_fault
from pgterm.usercode.plain_data import packed
from pgterm.usercode.variables import UserCode
from pgterm.usercode.versions import Settings

LARGEST_MEMORY = 2**24  # bytes
_LONGEST_NAME = 100

# Each is compiled once, and kept: a kernel holds only its address.
_surrogates: dict[tuple[str, str, bytes], "CompiledSurrogate"] = {}


def users_function(config: RunConfig) -> "UsersEstimator | CompiledSurrogate":
    """The config's own estimator or surrogate. Raises UsageError if it cannot serve."""
    assert config.plugin
    name = config.estimator
    function = plugins.function_of(name)
    now = plugins.as_it_is_now(name, config.plugin)
    if (now.kind, now.like) != (config.plugin.kind, config.plugin.like):
        raise UsageError(
            f"this run took {name} as a {config.plugin.kind} like {config.plugin.like}, and its "
            "decorator now says otherwise: undo that edit, or train a new run"
        )
    leading = ["batch"] if now.kind == "estimator" else ["ratio", "advantage"]
    try:
        bound = inspect.signature(function).bind(*leading, **config.estimator_args)
    except TypeError as error:
        if "missing" in str(error):
            takes = ", ".join(leading)
            raise UsageError(
                f"{name} is called with ({takes}) and its options, and is {error}: take what it "
                "needs from there, as `pgterm train --help` shows, or give it an --estimator-arg"
            ) from error
        raise UsageError(f"{name} refused its options; check --estimator-arg: {error}") from error
    if now.kind == "estimator":
        return UsersEstimator(config, function)
    bound.apply_defaults()
    if bound.kwargs:
        raise UsageError(f"Numba cannot compile {name}'s keyword-only options: remove the *")
    options = dict(list(bound.arguments.items())[len(leading) :])
    if scheduled := [each for each in options if each in config.schedule]:
        return CompiledSurrogate(name, function, options, scheduled)  # which no other run may share
    key = str(name), now.source, msgspec.json.encode(config.estimator_args)
    if key not in _surrogates:
        _surrogates[key] = CompiledSurrogate(name, function, options, [])
    return _surrogates[key]


class UsersEstimator:
    """Calls a user's estimator, and holds it to what a built-in one does."""

    def __init__(self, config: RunConfig, function: plugins.Function) -> None:
        self._config, self._name, self._function = config, config.estimator, function
        self._variables = UserCode([], [function])
        self._settings = Settings(self._variables)
        self._changes_variables: bool | None = None  # known after the first call

    def __call__(self, batch: HostBatch, options: dict[str, Any]) -> Estimate:
        """Its advantages, and any value targets. It may write to `batch.memory` and `batch.log`."""
        if self._changes_variables is None:
            estimate = self._first_call(batch, options)
        else:
            estimate = self._estimate(batch, options)
        if self._changes_variables:  # as by keeping a list of figures, which is no edit
            self._settings.note_changes()
        return estimate

    def _first_call(self, batch: HostBatch, options: dict[str, Any]) -> Estimate:
        """Call it twice, to find any state outside `batch.memory`, which resuming would lose."""
        before = self._variables.fingerprints()
        again = copy.copy(batch)
        again.memory, again.log = copy.deepcopy(batch.memory), {}
        estimate = self._estimate(batch, options)
        moved = self._variables.fingerprints().items() ^ before.items()
        changed = sorted({".".join(name.split(".")[:2]) for name, _ in moved})
        self._changes_variables = bool(changed)
        with self._variables.preserved():
            repeats = np.array_equal(self._estimate(again, options).advantages, estimate.advantages)
        if changed and not repeats:
            raise RunError(
                f"{self._name} keeps state in {', '.join(changed)}, which no checkpoint holds: "
                "keep it in the dict batch.memory, and draw from np.random"
            )
        if not repeats:
            raise RunError(
                f"{self._name} gave two results for one batch, so its run could not be repeated: "
                "draw from np.random or random, which are seeded for it"
            )
        if changed:
            notice(
                "%s changes %s, which no checkpoint holds. Whatever its advantages depend on "
                "belongs in batch.memory.",
                self._name,
                ", ".join(changed),
            )
        return estimate

    def _estimate(self, batch: HostBatch, options: dict[str, Any]) -> Estimate:
        config = self._config
        try:
            with generators_from(stream(config.seed, Purpose.ESTIMATING, batch.iteration)):
                returned = self._function(batch, **copy.deepcopy(options))
        except (Exception, SystemExit) as error:
            if isinstance(error, AttributeError) and error.obj is batch:
                fields = ", ".join(x for x in dir(batch) if not x.startswith("_"))
                raise RunError(
                    f"{self._name} asked for batch.{error.name}; a batch has {fields}"
                ) from None
            raise UserCodeCrash(self._name, "its call", error) from error
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2 and np.ndim(returned[0])
        advantages, targets = returned if is_pair else (returned, None)
        advantages = self._checked(advantages, "advantages", batch)
        if not config.method.has_critic:
            if targets is not None:
                raise RunError(
                    f"{self._name} returned value targets, but has no critic: return the "
                    "advantages alone, or write @pgterm.estimator(critic=True)"
                )
            return Estimate(advantages)
        if targets is None:
            targets = _usual_targets(config, batch, advantages)
        return Estimate(advantages, self._checked(targets, "value targets", batch))

    def _checked(self, returned: Any, what: str, batch: HostBatch) -> Doubles:
        wanted = batch.rewards.shape
        try:
            numbers = np.array(returned, np.float64)
            found = "nothing" if returned is None else f"{what} of shape {numbers.shape}"
        except (TypeError, ValueError, RuntimeError):
            numbers = np.empty(())
            found = f"a {type(returned).__name__} that is no array of numbers"
        if numbers.shape != wanted:
            raise RunError(
                f"{self._name} returned {found}: return {what} with one number for each step, "
                f"of shape {wanted}, as batch.rewards has"
            )
        wrong = np.flatnonzero(~np.isfinite(numbers))
        if len(wrong):
            raise RunError(
                f"{self._name} returned {what} that are NaN or infinite, at {len(wrong):,} of "
                f"{len(numbers):,} steps from row {wrong[0]}: look for a division by zero"
            )
        return numbers


def _usual_targets(config: RunConfig, batch: HostBatch, advantages: Doubles) -> Any:
    """Value targets for a user's estimator that returns none: those of the one that it is `like`.

    If its advantages are that estimator's at another λ or n, so are the targets. Â + V would not
    do for all, as the advantages may be on any scale.
    """
    assert config.plugin
    if config.plugin.targets == "reward-to-go":
        return batch.reward_to_go()
    like = ESTIMATORS[config.plugin.like]
    if like.uses("gae_lambda") and _is_gae(batch, advantages):
        return advantages + batch.values
    settings = msgspec.structs.replace(config, n_step=batch.latest_n or config.n_step)
    return like.estimate(batch, settings).value_targets


def _is_gae(batch: HostBatch, advantages: Doubles) -> bool:
    """Whether Â_t = δ_t + γλ Â_{t+1} throughout, for one λ from 0 to 1."""
    carried = advantages - batch.gae(0)
    following = batch.discount * np.where(batch.ends, 0, np.roll(advantages, -1))
    decay = np.clip(carried @ following / (following @ following or 1), 0, 1)
    return bool(abs(carried - decay * following).max() <= 1e-6 * abs(advantages).max())


def logged_figures(name: str, log: object) -> dict[str, float | None] | None:
    """What an estimator put in `batch.log`, as its iteration's record holds it."""
    if not isinstance(log, dict) or len(log) > MOST_INFOS:
        raise RunError(f"{name} must leave batch.log a dict of at most {MOST_INFOS} numbers")
    figures: dict[str, float | None] = {}
    for key, value in log.items():
        number = np.asarray(value if np.isscalar(value) or hasattr(value, "dtype") else None)
        if not isinstance(key, str) or len(key) > _LONGEST_NAME:
            raise RunError(f"{name} needs short text for each key of batch.log, not {key!r:.40}")
        if number.size != 1 or number.dtype.kind not in "biuf":
            raise RunError(
                f"{name} put a {type(value).__name__} in batch.log[{key!r}]: "
                "give one number, such as a mean"
            )
        figures[key] = float(number.item()) if np.isfinite(number) else None
    return figures or None


def packed_memory(name: str, memory: dict[Any, Any]) -> bytes:
    """An estimator's memory as bytes, which is how a checkpoint and its next call get it."""
    try:
        content = packed(memory)
    except (TypeError, RecursionError) as error:
        raise RunError(
            f"{name} may keep only numbers, text, lists, dicts and arrays in batch.memory"
        ) from error
    if len(content) > LARGEST_MEMORY:
        raise RunError(
            f"{name} keeps more than the limit of {LARGEST_MEMORY:,} bytes in batch.memory"
        )
    return content


class CompiledSurrogate:
    """A user's function of the ratio and the advantage as a C function, with its options inside.

    Those that are scheduled are read from an array, and the rest are constants.
    """

    def __init__(
        self, name: str, function: plugins.Function, options: dict[str, Any], scheduled: list[str]
    ) -> None:
        inner = numba.njit(error_model="numpy")(getattr(function, "py_func", function))
        self._scheduled = scheduled
        self._values = np.array([options[each] for each in scheduled], np.float64)
        # The options are the tuple that `so_far` returns, and then the `constants`.
        so_far = numba.njit(lambda: ())
        constants: tuple[Any, ...] = ()
        for option, value in options.items():
            if option in scheduled:
                address = self._values[scheduled.index(option) :].ctypes.data
                so_far = _with_number_at(_with_constants(so_far, constants), address)
                constants = ()
            else:
                constants += (tuple(value) if isinstance(value, list) else value,)

        def objective(ratio: float, advantage: float) -> Any:
            arguments = (ratio, advantage) + so_far() + constants  # noqa: RUF005 (as Numba needs)
            try:
                return inner(*arguments)
            except Exception:
                return math.nan

        try:
            with warnings.catch_warnings(action="ignore", category=NumbaWarning):
                self._code = numba.cfunc("float64(float64, float64)")(objective)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise UsageError(
                f"Numba cannot compile {name}{first_fault(error)}. It takes and returns single "
                "numbers: keep to arithmetic, min, max, abs and math (not np.clip), and put "
                "@numba.njit above any function of yours that it calls"
            ) from error
        self.address: int = self._code.address
        above, below = (self._code.ctypes(ratio, 1.0) for ratio in (1.001, 0.999))
        if not math.isfinite(above - below):
            raise UsageError(f"{name} gives NaN or infinity, or raises, at a ratio near 1")
        if above < below:
            raise UsageError(
                f"{name} falls as a good action grows likelier. A surrogate is maximised, as "
                "ratio * advantage is: drop its minus sign"
            )

    def set_scheduled(self, arguments: dict[str, Any]) -> None:
        """Give the scheduled options their values for the next update."""
        for index, name in enumerate(self._scheduled):
            self._values[index] = arguments.get(name, self._values[index])


def _with_constants(earlier: Any, constants: tuple[Any, ...]) -> Any:
    """A compiled function that gives the tuple of `earlier`, and then these."""
    return numba.njit(lambda: earlier() + constants)


def _with_number_at(earlier: Any, address: int) -> Any:
    """The same, for the number that is at an address when it is called."""
    return numba.njit(lambda: (*earlier(), pointer(address, np.float64)[0]))
