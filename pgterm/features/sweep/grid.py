"""From --vary and --seeds to jobs, each with a folder that the same command finds again."""

import contextlib
import difflib
import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, configure, flag
from pgterm.config.resolve import SWITCHES, say_rate_past_horizon, users_of
from pgterm.config.spelling import read_option, spell, switch
from pgterm.config.variants import variant_of
from pgterm.errors import UsageError, notices_to
from pgterm.estimators import ESTIMATORS
from pgterm.jobs.messages import Job
from pgterm.store import folders
from pgterm.store.log import ThinnedLog
from pgterm.store.records import Header
from pgterm.usercode.source import DIGITS, file_digest, module_digest, package_digest

MOST_RUNS = 10_000

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")
_NAMES = {
    **{word.lstrip("-"): name for name in OPTIONS for word in (*OPTIONS[name].aliases, flag(name))},
    **{flag(name)[2:]: name for name in SWITCHES},
    "rtg": "use_reward_to_go",
}
_PARTICULAR = {name for each in ESTIMATORS.values() for name in each.options}


def read_varied(text: str) -> tuple[str, list[Any]]:
    """An option's name and its values, from the text of one --vary."""
    word, _, values = text.partition("=")
    word = word.strip().lstrip("-").replace("_", "-").lower()
    if word not in _NAMES:
        close = difflib.get_close_matches(word, _NAMES, 1)
        raise UsageError(
            f"--vary: no option {word!r}{f'; did you mean {close[0]}?' if close else '.'} "
            f"An environment's own argument is varied as env-arg={word}=a,b"
        )
    texts = [each.strip() for each in _COMMA_OUTSIDE_BRACKETS.split(values) if each.strip()]
    if not texts:
        raise UsageError(f"--vary needs values, as in {word}=a,b,c")
    name = _NAMES[word]
    if name == "env_args":  # a bare value belongs to the first key
        key = texts[0].partition("=")[0]
        texts = texts[:1] + [each if "=" in each else f"{key}={each}" for each in texts[1:]]
    return name, [switch(each) if name in SWITCHES else read_option(name, each) for each in texts]


def grid(
    given: dict[str, Any], varied: Sequence[tuple[str, list[Any]]], seeds: int, out: Path | None
) -> list[Job]:
    """Every job of a sweep, seed by seed, so that a stopped one has as many of each variant."""
    names = [name for name, _ in varied]
    _check_varied_once(given, varied)
    if "seed" in names and seeds > 1:
        raise UsageError("give the seeds with --seeds or with --vary seed=, but not both")
    if (count := seeds * math.prod(len(values) for _, values in varied)) > MOST_RUNS:
        raise UsageError(f"that is {count:,} runs, past the limit of {MOST_RUNS:,}: vary less")

    points = itertools.product(*(values for _, values in varied))
    variants = _variants(given, [_point(names, values) for values in points])
    folder = (out.expanduser() if out else folders.root() / _sweep_name(given)).absolute()
    OPTIONS["seed"].check(max(config.seed for config in variants.values()) + seeds - 1)
    return [
        Job(
            replace(config, seed=config.seed + offset),
            folder / f"{name}seed={config.seed + offset}",
            _rough_cost(config),
        )
        for offset in range(seeds)
        for (name, _), config in variants.items()
    ]


def _check_varied_once(given: dict[str, Any], varied: Sequence[tuple[str, list[Any]]]) -> None:
    seen: set[str] = set()
    for name, values in varied:
        if name == "env_args":
            words = {f"{flag(name)} {key}" for each in values for key in each}
        elif name in given:
            raise UsageError(f"{flag(name)} is both set and varied: drop {flag(name)}")
        else:
            words = {flag(name)}
        if twice := words & seen:
            raise UsageError(f"{min(twice)} is varied twice: put all its values in one --vary")
        seen |= words


def _point(names: list[str], values: tuple[Any, ...]) -> dict[str, Any]:
    point: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        point[name] = point.get(name, {}) | value if name == "env_args" else value
    return point


def _variants(
    given: dict[str, Any], points: list[dict[str, Any]]
) -> dict[tuple[str, int], RunConfig]:
    """An option applies to the variants whose estimator uses it, and must apply to some."""
    variants, unused = {}, _PARTICULAR & {*given, *points[0]}
    for point in points:
        options = given | point
        if "env_args" in point:
            options["env_args"] = given.get("env_args", {}) | point["env_args"]
        estimator = _estimator_of(options)
        used = {name: value for name, value in options.items() if estimator in users_of(name)}
        unused -= used.keys()
        config = configure(**used)
        named = {name: value for name, value in point.items() if name in used and name != "seed"}
        variants[_variant_name(named), config.seed] = config
    if unused:
        configure(**options)  # which says what would be ignored
    return variants


def _estimator_of(options: dict[str, Any]) -> str:
    deciding = {"env", "estimator", *SWITCHES}
    if options.get("use_baseline"):
        deciding.add("gae_lambda")
    with notices_to(lambda _: None):
        return configure(**{name: options[name] for name in deciding & options.keys()}).estimator


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:6]


def _sweep_name(given: dict[str, Any]) -> str:
    """What is varied stays out of it, so that more values or seeds join the same sweep."""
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
    """The log in a job's folder, if there is one."""
    return ThinnedLog(job.folder) if (job.folder / folders.LOG).exists() else None


def _extends(config: RunConfig, saved: RunConfig) -> bool:
    """Whether `config` is the saved run's, only longer."""
    same = replace(saved, n_iter=config.n_iter, total_steps=config.total_steps) == config
    return same and config.length_flag == saved.length_flag and config.length > saved.length


def on_saved_schedules(jobs: Sequence[Job]) -> list[Job]:
    """The jobs, with the annealing schedules that a shorter sweep there began with."""
    horizons = {}
    for job in (each for each in jobs if each.config.anneal_horizon == each.config.length):
        with contextlib.suppress(UsageError):
            if (log := log_of(job)) and (horizon := log.header.config.anneal_horizon):
                horizons[variant_of(job.config)] = min(horizon, job.config.length)
    configs = (job.config for job in jobs)
    kept = [
        replace(x, anneal_horizon=horizons.get(variant_of(x), x.anneal_horizon)) for x in configs
    ]
    for config in {each.anneal_horizon: each for each in kept if horizons}.values():
        say_rate_past_horizon(config)
    return [replace(job, config=config) for job, config in zip(jobs, kept, strict=True)]


def _edited_since(header: Header) -> bool:
    """Whether a file that this session's task was loaded from is now different."""
    facts = header.environment
    if not (facts and facts.source):
        return False
    if not facts.task:  # format 1 has one digest, of the named module's package
        return package_digest(header.config.env.rpartition(":")[0]) not in (None, facts.source)
    data = {Path(name): x for name, x in facts.task.data.items() if len(x) == DIGITS}
    return any(
        module_digest(name) not in (None, digest) for name, digest in facts.task.modules.items()
    ) or any(file.is_file() and file_digest(file) != digest for file, digest in data.items())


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
    if log and _extends(job.config, log.header.config):
        return False
    if log and log.header.config != job.config:
        name = next(n for n in OPTIONS if getattr(log.header.config, n) != getattr(job.config, n))
        raise UsageError(
            f"{job.folder} holds a run with another {flag(name)}: move it, or choose another --out"
        )
    return bool(log and log.end and log.end.status == "finished")
