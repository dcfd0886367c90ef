"""From --vary and --seeds to jobs, each with a folder that the same command finds again."""

import contextlib
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, configure, flag, plugins
from pgterm.config.names import SWITCHES, option_named, what_to_write
from pgterm.config.resolve import (
    estimator_in,
    say_past_horizon,
    typed,
    typed_or_switch,
)
from pgterm.config.spelling import read_option, spell, switch
from pgterm.config.variants import variant_of
from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATOR_OPTIONS
from pgterm.jobs.messages import Job
from pgterm.runs.origins import Origin
from pgterm.store import folders
from pgterm.store.log import ThinnedLog
from pgterm.store.records import Header
from pgterm.usercode.source import DIGITS, file_digest, module_digest, package_digest

if TYPE_CHECKING:
    from pgterm.usercode.script_state import ScriptState

MOST_RUNS = 10_000

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])(?![^(]*\))")
_ARGUMENTS = ("env_args", "estimator_args", "schedule")  # whose keys are varied, and not the whole

Varied = tuple[str, list[Any]]
InMemory = Callable[[RunConfig], tuple[str, "ScriptState | None"]]  # as `from_python` has it


def options_of_plugins(estimators: Iterable[Any]) -> set[str]:
    """The names of the options of any user's estimators among these."""
    names = [typed("estimator", each) for each in estimators if each]
    return {option for name in names if ":" in name for option in plugins.describe(name).options}


def option_to_vary(word: str, own: Collection[str]) -> str | None:
    """The option of pgterm's that a word names. None if it is left to a user's estimator."""
    if word.replace("-", "_") in own:
        return None
    if (name := option_named(word)) or own:
        return name
    if advice := what_to_write(word):
        raise UsageError(f"--vary: no option {word!r}; {advice}")
    close = option_named(word, cutoff=0.6)
    raise UsageError(
        f"--vary: no option {word!r}{f'; did you mean {flag(close)[2:]}?' if close else '.'} "
        f"An environment's own argument is varied as env-arg={word}=a,b"
    )


def read_varied(text: str, own: Collection[str] = ()) -> Varied:
    """An option's name and its values, from the text of one --vary."""
    word, _, values = text.partition("=")
    word = word.strip()
    name = option_to_vary(word, own)
    if not name:
        name = "estimator_args"
        values = f"{word.replace('-', '_')}={values}" if values else ""
    texts = [each.strip() for each in _COMMA_OUTSIDE_BRACKETS.split(values) if each.strip()]
    if not texts:
        raise UsageError(f"--vary needs values, as in {word}=a,b,c")
    if name in _ARGUMENTS:  # a bare value belongs to the first key
        key = texts[0].partition("=")[0]
        texts = texts[:1] + [each if "=" in each else f"{key}={each}" for each in texts[1:]]
    return name, [switch(each) if name in SWITCHES else read_option(name, each) for each in texts]


def typed_varied(vary: Mapping[str, Iterable[Any]], estimator: str) -> list[Varied]:
    """The grid's axes from Python's `vary`, where each name has a list of its values."""
    for word, values in vary.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise UsageError(f"vary needs a list of values for {word}, not {values!r}")
    listed = {word: list(values) for word, values in vary.items()}
    own = options_of_plugins([estimator, *listed.get("estimator", ())])
    varied = []
    for word, values in listed.items():
        if not values:
            raise UsageError(f"vary needs values for {word}")
        name = option_to_vary(word, own)
        if not name:
            name = "estimator_args"
            values = [{word: each} for each in values]
        varied.append((name, [typed_or_switch(name, each) for each in values]))
    return varied


def grid(
    given: dict[str, Any],
    varied: Sequence[Varied],
    seeds: int,
    out: Path | None,
    origin: Origin | None = None,
    in_memory: InMemory = lambda _: ("", None),
) -> list[Job]:
    """Every job of a sweep, seed by seed, so that a stopped one has as many of each variant."""
    names = [name for name, _ in varied]
    _check_varied_once(given, varied)
    if "seed" in names and seeds > 1:
        raise UsageError("give the seeds with --seeds or with --vary seed=, but not both")
    if (count := seeds * math.prod(len(values) for _, values in varied)) > MOST_RUNS:
        raise UsageError(f"that is {count:,} runs, past the limit of {MOST_RUNS:,}: vary less")

    points = itertools.product(*(values for _, values in varied))
    origin = origin or Origin()
    variants = _variants(given, [_point(names, values) for values in points], origin, in_memory)
    folder = (out.expanduser() if out else folders.root() / _sweep_name(given, origin)).absolute()
    OPTIONS["seed"].check(max(seed for _, seed in variants) + seeds - 1)
    return [
        Job(
            replace(config, seed=config.seed + offset),
            folder / f"{name}seed={config.seed + offset}",
            _rough_cost(config),
            script=script,
        )
        for offset in range(seeds)
        for (name, _), (config, script) in variants.items()
    ]


def _check_varied_once(given: dict[str, Any], varied: Sequence[Varied]) -> None:
    seen: set[str] = set()
    for name, values in varied:
        if name in _ARGUMENTS:
            words = {f"{flag(name)} {key}" for each in values for key in each}
        elif name in given and name != "wrappers":
            raise UsageError(f"{flag(name)} is both set and varied: drop {flag(name)}")
        else:
            words = {flag(name)}
        if twice := words & seen:
            raise UsageError(f"{min(twice)} is varied twice: put all its values in one --vary")
        seen |= words


def _point(names: list[str], values: tuple[Any, ...]) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        point[name] = point.get(name, {}) | value if name in _ARGUMENTS else value
    return point


def with_point(given: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
    """The given options and the varied. Arguments and wrappers add to those that are given."""
    in_both = given.keys() & point.keys()
    joined = {name: given[name] | point[name] for name in _ARGUMENTS if name in in_both}
    if "wrappers" in in_both:
        joined["wrappers"] = given["wrappers"] + point["wrappers"]
    return given | point | joined


def _variants(
    given: dict[str, Any], points: list[dict[str, Any]], origin: Origin, in_memory: InMemory
) -> dict[tuple[str, int], tuple[RunConfig, "ScriptState | None"]]:
    """Each variant's config and script, by the start of its folders' names and its first seed.

    An option applies to the variants whose estimator uses it, and must apply to some.
    """
    variants = {}
    used: set[tuple[str, str]] = set()
    unused: dict[tuple[str, str], dict[str, Any]] = {}  # for each, options that `configure` refuses
    for point in points:
        options = origin.merged(with_point(given, point))
        chosen = estimator_in(options)
        options["plugin"] = chosen.plugin
        shared = _shared(point, chosen)
        applying = _applying(options | shared, chosen)
        config = configure(**applying)
        used |= _keys(applying) | {("estimator_args", name) for name in shared}
        for key in _keys(options) - _keys(applying):
            if key not in unused or chosen.plugin:
                unused[key] = applying | {key[0]: options[key[0]]}
        named = {x: value for x, value in _applying(point | shared, chosen).items() if x != "seed"}
        version = f"version={config.plugin.source}_" if config.plugin else ""  # an edit trains anew
        task, script = in_memory(config)
        variants[_variant_name(named) + version + task, config.seed] = config, script
    for key in sorted(unused.keys() - used):
        configure(**unused[key])  # which says what would be ignored
    return variants


def _shared(point: dict[str, Any], chosen: RunConfig) -> dict[str, Any]:
    """A user's option, such as `clip`, is varied too in a built-in estimator that has its name."""
    varied = {} if chosen.plugin else point.get("estimator_args", {})
    return {x: varied[x] for x in varied.keys() & ESTIMATOR_OPTIONS if chosen.method.uses(x)}


def _applying(options: dict[str, Any], chosen: RunConfig) -> dict[str, Any]:
    """Those of the options that the chosen estimator uses."""
    taken = chosen.plugin.options if chosen.plugin else {}
    own = {key: x for key, x in options.get("estimator_args", {}).items() if key in taken}
    schedule = {
        word: span
        for word, span in options.get("schedule", {}).items()
        if word in taken or ((name := option_named(word)) and chosen.method.uses(name))
    }
    kept = options | {"estimator_args": own, "schedule": schedule}
    return {x: value for x, value in kept.items() if chosen.method.uses(x) and value != {}}


def _keys(options: dict[str, Any]) -> set[tuple[str, str]]:
    by_key = ("estimator_args", "schedule")
    keys = {(name, key) for name in by_key for key in options.get(name, {})}
    return keys | {(name, "") for name, x in options.items() if name not in by_key and x != {}}


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=str, order="sorted")).hexdigest()[:6]


def _sweep_name(given: dict[str, Any], origin: Origin) -> str:
    """What is varied stays out of it, so that more values or seeds join the same sweep."""
    given = origin.settings | given
    if origin.parent:
        given["parent"] = origin.parent
    fixed = {name: value for name, value in given.items() if name != "seed"}
    words = given.get("exp_name") or given.get("env", "").rpartition(":")[2]
    return f"sweep_{folders.safe_name(words)}_{_digest(fixed)}".replace("__", "_")


def _variant_name(point: dict[str, Any]) -> str:
    words = "".join(f"{flag(name)[2:]}={spell(point[name])}_" for name in sorted(point))
    safe = folders.safe_name(words)
    return safe if safe == words else f"{safe}{_digest(point)}_"


def _rough_cost(config: RunConfig) -> float:
    iterations = config.n_iter or math.ceil(config.length / config.batch_size)
    return iterations * (config.batch_size + config.eval_batch_size)


def log_of(job: Job) -> ThinnedLog | None:
    return ThinnedLog(job.folder) if (job.folder / folders.LOG).exists() else None


def on_saved_schedules(jobs: Sequence[Job]) -> list[Job]:
    """The jobs, with the schedules that a shorter sweep in their folder began with."""
    horizons = {}
    for job in jobs:
        if job.config.anneal_horizon != job.config.length:
            continue
        with contextlib.suppress(UsageError):
            if (log := log_of(job)) and (horizon := log.header.config.anneal_horizon):
                horizons[variant_of(job.config)] = min(horizon, job.config.length)
    if not horizons:
        return list(jobs)
    kept = []
    for job in jobs:
        horizon = horizons.get(variant_of(job.config), job.config.anneal_horizon)
        kept.append(replace(job, config=replace(job.config, anneal_horizon=horizon)))
    for config in {job.config.anneal_horizon: job.config for job in kept}.values():
        say_past_horizon(config)
    return kept


def _edited_since(header: Header) -> bool:
    """Whether a file that this session's task was loaded from is now different."""
    facts = header.environment
    if not (facts and facts.source):
        return False
    if not facts.task:  # format 1 has one digest, of the named module's package
        return package_digest(header.config.env.rpartition(":")[0]) not in (None, facts.source)
    data = {Path(name): x for name, x in facts.task.data.items() if len(x) == DIGITS}
    if any(module_digest(name) not in (None, old) for name, old in facts.task.modules.items()):
        return True
    return any(file.is_file() and file_digest(file) != old for file, old in data.items())


def predates_an_edit(job: Job) -> bool:
    """Whether a finished run trained on another version of the user's environment."""
    log = log_of(job) if job.needs_own_process or job.config.env_args else None
    return bool(log and _edited_since(log.header))


def is_finished(job: Job) -> bool:
    """Whether a job's run is complete. Raises UsageError if its folder holds some other run."""
    try:
        log = log_of(job)
    except UsageError:  # it fails when its turn comes, with the reason, and the rest go on
        return False
    if not log:
        return False
    saved, wanted = log.header.config, job.config
    at_this_length = replace(saved, n_iter=wanted.n_iter, total_steps=wanted.total_steps)
    is_longer = wanted.length_flag == saved.length_flag and wanted.length > saved.length
    if is_longer and at_this_length == wanted:  # it is to be extended
        return False
    if saved != wanted:
        # Another length alone might have been no obstacle, so any other difference is named first.
        other = first_difference(at_this_length, wanted) or first_difference(saved, wanted)
        raise UsageError(
            f"{job.folder} holds a run with another {other}: move it, or choose another --out"
        )
    return log.finished


def first_difference(saved: RunConfig, wanted: RunConfig) -> str:
    """The first option in which they differ, in words. It is empty if there is none."""
    words = {"plugin": "version of its --estimator", "parent": "--from"}
    for name in RunConfig.__struct_fields__:
        if getattr(saved, name) != getattr(wanted, name):
            return words.get(name) or flag(name)
    return ""
