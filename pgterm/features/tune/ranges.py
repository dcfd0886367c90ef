"""The values that a tuning may give each setting: the defaults for an estimator, and --vary."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

import msgspec

from pgterm.config import OPTIONS, RunConfig, flag
from pgterm.config.names import SWITCHES
from pgterm.config.resolve import typed
from pgterm.config.schedules import RATES, read_span
from pgterm.config.spelling import spell
from pgterm.config.variants import rounded
from pgterm.errors import UsageError
from pgterm.features.sweep.grid import option_to_vary, read_varied

Scale = Literal["linear", "log", "doubling", "gap"]  # "gap" is the log of the gap to 1

MOST_RANGES, MOST_CHOICES = 30, 100
_FEWEST_ITERATIONS = 20  # that the largest batch leaves a run

# Returns would not compare across these.
_NOT_TUNABLE = (
    *("env", "env_args", "ep_len", "estimator", *SWITCHES, "seed", "n_iter", "total_steps"),
    *("device", "target", "eval_batch_size", "eval_greedy", "exp_name", "schedule"),
)


class Range(msgspec.Struct, frozen=True, omit_defaults=True):
    """Either some `choices`, or the numbers from `low` to `high`, spread evenly on a `scale`."""

    name: str
    low: float = 0.0
    high: float = 0.0
    scale: Scale = "linear"
    whole: bool = False
    choices: list[Any] = []
    own: bool = False  # whether it is an option of the user's estimator

    @property
    def word(self) -> str:
        """Its name, as --vary takes it."""
        return self.name if self.own else flag(self.name).removeprefix("--")

    @property
    def in_words(self) -> str:
        """Its values, as --vary takes them."""
        if self.choices:
            return ",".join(spell(each) or "none" for each in self.choices)
        return f"{self.low:g}..{self.high:g}"

    def place_of(self, value: Any) -> float:
        """Where a value lies on the scale. A choice lies at its index."""
        if self.choices:
            return self.choices.index(value)
        if self.scale == "gap":
            return -math.log(1 - value)
        return float(value) if self.scale == "linear" else math.log(value)

    def value_at(self, place: float) -> Any:
        """The value there, rounded to one that a person would type."""
        if self.choices:
            return self.choices[int(place)]
        if self.scale == "gap":
            value = 1 - math.exp(-place)
        else:
            value = place if self.scale == "linear" else math.exp(place)
        if self.scale == "doubling":
            value = self.low * 2 ** round(math.log2(value / self.low))
        elif not self.whole:
            is_narrow = self.scale == "linear" and self.high - self.low < abs(self.high) / 2
            value = rounded(value, 4 if is_narrow else 2)
        value = min(max(value, self.low), self.high)
        return round(value) if self.whole else value


def default_ranges(config: RunConfig, gaussian: bool, in_groups: bool) -> list[Range]:
    """What is worth searching under this config's estimator.

    The runs of a GPU's group must share their batches' shape, so `in_groups` leaves that be.
    """
    method = config.method
    on_off = [True, False]
    rate = (1e-4, 1e-2) if method.reuses_batch else (5e-4, 5e-2)
    ranges = [
        Range("learning_rate", *rate, "log"),
        Range("discount", 0.9, 0.999, "gap"),
        Range("gae_lambda", 0.7, 0.99, "gap"),
        Range("n_step", 2, 50, "log", whole=True),
        Range("entropy_bonus", 1e-4, 0.1, "log"),
        Range("epochs", 3, 15, whole=True),
        Range("clip", 0.1, 0.4),
        Range("anneal_lr", choices=on_off),
    ]
    if "learning_rate" in method.ignores or not method.reuses_batch:  # PPO's follows its -lr
        ranges.append(Range("baseline_learning_rate", *rate, "log"))
    if method.defaults.get("target_kl"):
        ranges.append(Range("target_kl", 0.003, 0.1, "log"))
    if not method.reuses_batch:  # the others have these on
        ranges.append(Range("normalize_advantages", choices=on_off))
        ranges.append(Range("normalize_observations", choices=on_off))
        if method.has_critic:
            ranges.append(Range("normalize_rewards", choices=on_off))
    if gaussian:
        ranges.append(Range("log_std_init", -1.5, 0.5))
    if not in_groups:
        ranges.append(Range("minibatches", 2, 16, "doubling", whole=True))
        ranges.append(Range("group_size", 2, 16, "doubling", whole=True))
        ranges += _batch_sizes(config)
    if config.schedule.keys() & set(RATES):
        ranges = [each for each in ranges if each.name != "anneal_lr"]
    return [each for each in ranges if method.uses(each.name)]


def steps_of(config: RunConfig) -> int:
    """The run's length in steps, which every batch size is given alike."""
    return config.total_steps or config.length * config.batch_size


def _batch_sizes(config: RunConfig) -> list[Range]:
    usual = config.batch_size
    sizes = [size for size in (usual // 4, usual // 2) if size >= 128 and usual % size == 0]
    sizes += [usual]
    sizes += [x for x in (2 * usual, 4 * usual) if x * _FEWEST_ITERATIONS <= steps_of(config)]
    sizes = [size for size in sizes if size % config.copies == 0]
    if len(sizes) < 2:
        return []
    return [Range("batch_size", sizes[0], sizes[-1], "doubling", whole=True)]


def read_range(text: str, config: RunConfig) -> Range:
    """The Range of one --vary: `lr=1e-4..1e-2`, or `activation=tanh,relu`."""
    word, _, values = text.partition("=")
    own = config.plugin.options if config.plugin else {}
    name = option_to_vary(word.strip(), own)
    if name:
        _require_tunable(name)
    if ".." in values and (not name or name in OPTIONS):
        low, high = read_span(f"--vary {word}", values)
        if low is None:
            raise UsageError(f"--vary {word} needs both its ends, as in 0.001..0.1")
        return _between(word, low, high, config)
    name, listed = read_varied(text, own)
    if name != "estimator_args":
        return _among(name, listed, config)
    key = min(listed[0])
    return _among(key, [each.get(key) for each in listed], config)


def typed_ranges(vary: Mapping[str, Any], config: RunConfig) -> list[Range]:
    """From Python, where a tuple of two numbers is a range, and a list holds choices."""
    ranges = []
    for word, values in vary.items():
        is_pair = isinstance(values, tuple) and len(values) == 2
        if isinstance(values, str):
            ranges.append(read_range(f"{word}={values}", config))
        elif is_pair and all(type(each) in (int, float) for each in values):
            ranges.append(read_range(f"{word}={values[0]}..{values[1]}", config))
        elif isinstance(values, Iterable) and not isinstance(values, Mapping):
            ranges.append(_among(word, list(values), config))
        else:
            raise UsageError(f"vary needs (low, high) or a list for {word}, not {values!r}")
    return ranges


def _require_tunable(name: str) -> None:
    if name in _NOT_TUNABLE:
        raise UsageError(f"tune cannot vary {flag(name)}: tune each of its values, or use sweep")


def _named(word: str, config: RunConfig) -> tuple[str, bool]:
    """The setting's name, and whether it is the user's own. It must be one that can be tuned."""
    own = config.plugin.options if config.plugin else {}
    if not (name := option_to_vary(word.strip(), own)):
        if (key := word.strip().replace("-", "_")) not in own:
            raise UsageError(f"--vary: no option {word!r}; {config.estimator} has {', '.join(own)}")
        return key, True
    _require_tunable(name)
    return name, False


def _among(word: str, values: list[Any], config: RunConfig) -> Range:
    name, own = _named(word, config)
    checked = values if own else [typed(name, each) for each in values]
    choices = [each for index, each in enumerate(checked) if each not in checked[:index]]
    if not 1 <= len(choices) <= MOST_CHOICES:
        raise UsageError(f"--vary {word} needs 1 to {MOST_CHOICES} values")
    return Range(name, choices=choices, own=own)


def _between(word: str, low: float, high: float, config: RunConfig) -> Range:
    name, own = _named(word, config)
    low, high = sorted((low, high))
    if own:
        assert config.plugin
        whole = type(config.plugin.options[name]) is int and low.is_integer() and high.is_integer()
    elif (kind := OPTIONS[name].kind) not in (int, float):
        raise UsageError(f"--vary {word} is no number: list its values, as in {word}=a,b")
    else:
        whole = kind is int
        low, high = typed(name, low), typed(name, high)
    if low == high:
        return Range(name, choices=[low], own=own)
    scale: Scale = "log" if low > 0 and high >= 4 * low else "linear"
    if name in ("discount", "gae_lambda") and not own and 0.5 <= low < high < 1:
        scale = "gap"
    return Range(name, low, high, scale, whole, own=own)


def ranges_for(
    config: RunConfig, asked: list[Range], held: Collection[str], gaussian: bool, in_groups: bool
) -> list[Range]:
    """Those that were asked for, and the defaults of the other settings that are not `held`."""
    taken = {*held, *(each.name for each in asked if not each.own)}
    if "num_envs" in taken and "num_envs" not in held:  # a batch must divide among the copies
        taken.add("batch_size")
    defaults = [x for x in default_ranges(config, gaussian, in_groups) if x.name not in taken]
    return [*asked, *defaults]
