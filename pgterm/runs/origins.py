"""Where a new run's settings come from, beside its options: --config, or a branch's --from."""

import hashlib
import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, check
from pgterm.config.names import SWITCHES, option_named
from pgterm.config.permits import Permit
from pgterm.config.resolve import DENSE_OPTIONS, beneath, estimator_in, typed
from pgterm.config.run import Parent
from pgterm.config.schedules import RATES, started_by, with_starts
from pgterm.config.spelling import departures, read_option, spell, switch
from pgterm.config.variants import variant_of
from pgterm.config.wrappers import name_in
from pgterm.envs.catalogue import config_as_trained
from pgterm.errors import UsageError, notice
from pgterm.stats.shortlist import updates_at
from pgterm.store import folders
from pgterm.store.log import SessionLog

LARGEST_FILE = 2**20

# These made the weights, or say what they mean. So a branch has its parent's.
_OF_THE_WEIGHTS = (
    *("n_layers", "layer_size", "layers", "activation", "init", "log_std_init"),
    *("normalize_observations", "raw_actions"),
)
_OF_THE_TASK = ("env_args", "wrappers", "ep_len", "stepper")


class Origin:
    """Settings to start from in place of the defaults. This one has none."""

    def __init__(
        self,
        settings: dict[str, Any] | None = None,
        parent: Parent | None = None,
        is_file: bool = False,
    ) -> None:
        self.settings, self.parent, self.is_file = settings or {}, parent, is_file

    def merged(self, given: dict[str, Any]) -> dict[str, Any]:
        """What to pass to `configure`: these options, and the settings that they leave open."""
        if not self.settings:
            return given
        given = {name: value for name, value in given.items() if value is not None}
        given |= {name: typed(name, value) for name, value in given.items() if name in OPTIONS}
        base = self._still_applying(given)
        self._permit(base, given)
        chosen = estimator_in(base | given)
        if chosen.estimator != self.settings.get("estimator"):
            base.pop("estimator_args", None)
        base = _with_schedules_in_use(base, given, chosen)
        for name in ("env_args", "estimator_args", "schedule"):
            if name in base and name in given:
                given[name] = base[name] | given[name]
        if "wrappers" in given:
            given["wrappers"] = _named_again(given["wrappers"], base.get("wrappers", []))
        self._say_dropped(base | given)
        if self.is_file and not _chooses_estimator(given):
            # An option that the file's own estimator does not use is refused, as if it were typed.
            unused = {name: value for name, value in base.items() if not chosen.method.uses(name)}
            given = unused | given
        options = beneath(given, base, chosen.method)
        return options | {"plugin": chosen.plugin, "parent": self.parent}

    def _still_applying(self, given: dict[str, Any]) -> dict[str, Any]:
        dropped: set[str] = set()
        if "env" in given and given["env"] != self.settings.get("env", given["env"]):
            dropped.update(_OF_THE_TASK)
        if given.keys() & {"env_args", "wrappers"}:
            dropped.add("stepper")
        if _chooses_estimator(given):
            dropped |= {"estimator", "use_reward_to_go", "use_baseline"}
        if given.get("tuned"):
            dropped |= self.settings.keys() - {"env", "seed", *_OF_THE_TASK}
        if given.get("device") == "cpu":
            dropped.add("tf32")
        if given.keys() & {"anneal_lr", "schedule"}:
            dropped.add("anneal_horizon")
        if any(option_named(word) in RATES for word in given.get("schedule", ())):
            dropped.add("anneal_lr")
        return {name: value for name, value in self.settings.items() if name not in dropped}

    def _say_dropped(self, now: dict[str, Any]) -> None:
        kept = {name_in(each) for each in now.get("wrappers", ())}
        before = self.settings.get("wrappers", ())
        gone = [f"--wrapper {each}" for each in before if name_in(each) not in kept]
        for name in ("env_args", "ep_len"):
            if name in self.settings and name not in now:
                gone.append(OPTIONS[name].flag)
        if gone:
            notice("The task is now without the %s that it had.", " and ".join(gone))

    def _permit(self, base: dict[str, Any], given: dict[str, Any]) -> None:
        """A file of settings is as good as a command line, so it may name modules."""


def _chooses_estimator(given: dict[str, Any]) -> bool:
    return any(name in given for name in ("estimator", *SWITCHES))


def _with_schedules_in_use(
    base: dict[str, Any], given: dict[str, Any], chosen: RunConfig
) -> dict[str, Any]:
    """`base`, less the schedules that no longer apply, and the starts that new ones give."""
    own = chosen.plugin.options if chosen.plugin else {}
    applying = {}
    for word, text in base.get("schedule", {}).items():
        name = word if word in own else option_named(word) or word
        is_replaced = name in RATES and "anneal_lr" in given
        is_used = name in own or (name in OPTIONS and chosen.method.uses(name))
        if not is_replaced and (is_used or not _chooses_estimator(given)):
            applying[word] = text
    base = with_starts(base | {"schedule": applying}, own)
    if not (applying or base.get("anneal_lr")):
        base.pop("anneal_horizon", None)
    restarted = started_by(given.get("schedule", {}))
    arguments = base.get("estimator_args", {})
    base["estimator_args"] = {key: x for key, x in arguments.items() if key not in restarted}
    return {name: x for name, x in base.items() if name not in restarted and x != {}}


def _named_again(given: list[str], before: list[str]) -> list[str]:
    """A wrapper that is only named again keeps its arguments, and all of them keep their order."""
    with_arguments = [each for each in before if "(" in each]
    if with_arguments and set(given) == set(map(name_in, before)):
        return [given[given.index(each)] if each in given else each for each in before]
    full = {name_in(each): each for each in with_arguments}
    return [full.get(each, each) for each in given]


class SessionOrigin(Origin):
    """A session's settings, to train the same again."""

    def __init__(self, log: SessionLog) -> None:
        config = config_as_trained(log.header)
        try:
            check(config)
        except UsageError as error:
            raise UsageError(f"that session holds a config that cannot run: {error}") from error
        super().__init__(departures(config), config.parent)
        self.config = config

    def _permit(self, base: dict[str, Any], given: dict[str, Any]) -> None:
        """A log never causes an import, so the user must name its modules again."""
        logged = {name: value for name, value in base.items() if name not in given}
        needed = Permit.given(logged.get("env"), logged.get("wrappers"), logged.get("estimator"))
        Permit().require(needed)


class Branch(SessionOrigin):
    """A session's settings, for a run that starts from its networks after some updates."""

    def __init__(self, log: SessionLog, updates: int) -> None:
        super().__init__(log)
        config = log.header.config
        self.settings.pop("anneal_horizon", None)
        if log.finished_early:  # or the branch would stop as soon as it began
            self.settings.pop("target", None)
        last = log.iterations[updates - 1] if updates else None
        first = config.parent.digest if config.parent else f"seed {config.seed}"
        source = (log.header.environment and log.header.environment.source) or ""
        self.parent: Parent = Parent(
            session=folders.name_of(log.folder),
            updates=updates,
            digest=last.policy_digest if last else first,
            iterations=updates + (config.parent.iterations if config.parent else 0),
            variant=hashlib.sha256(variant_of(config) + source.encode()).hexdigest()[:12],
            untrained_return=_untrained_return(log),
            seed=config.construction_seed if source else None,
        )
        env_steps = last.env_steps if last else 0
        self._annealed = config.annealed_before + config.position(updates, env_steps)

    def merged(self, given: dict[str, Any]) -> dict[str, Any]:
        config, parent = self.config, self.parent
        require_same_networks(config, given)
        options = super().merged(given) | {name: getattr(config, name) for name in _OF_THE_WEIGHTS}
        if config.layers:
            for name in DENSE_OPTIONS:
                del options[name]
        if config.method.has_critic:  # whose values are in the unit that this gave them
            options.setdefault("normalize_rewards", config.normalize_rewards)
        same_unit = bool(options.get("total_steps")) == bool(config.total_steps)
        is_scheduled = options.get("anneal_lr") or options.get("schedule")
        is_new = any(given.get(x) is not None for x in ("schedule", "anneal_lr", "anneal_horizon"))
        is_unfinished = self._annealed < (config.anneal_horizon or 0)
        if is_scheduled and same_unit and is_unfinished and not is_new:
            options["anneal_horizon"] = config.anneal_horizon
            parent = replace(parent, annealed=self._annealed)
        return options | {"parent": parent}


def _untrained_return(log: SessionLog) -> float | None:
    if parent := log.header.config.parent:
        return parent.untrained_return
    returns = (each.train_return for each in log.iterations)
    return next((each for each in returns if each is not None), None)


def require_same_networks(parent: RunConfig, options: dict[str, Any]) -> None:
    """Raise UsageError if a branch's options would not fit its parent's weights."""
    for name in _OF_THE_WEIGHTS:
        kept = getattr(parent, name)
        if options.get(name) not in (None, kept):
            if name in DENSE_OPTIONS and parent.layers:
                name, kept = "layers", parent.layers
            raise UsageError(
                f"a branch starts from its parent's weights, so its {OPTIONS[name].named} stays "
                f"{spell(kept) or 'unset'}: drop that option"
            )


def to_toml(config: RunConfig) -> str:
    """A config as the text of a file for --config. What it leaves out has its default."""
    import tomli_w

    def written(value: Any) -> Any:
        try:
            tomli_w.dumps({"": value})
        except TypeError:  # TOML has no null
            return spell(value)
        return value

    settings = departures(config) | {"seed": config.seed}
    if config.parent:
        session = folders.for_others(config.parent.session)
        settings["parent"] = replace(config.parent, session=session)
    table = msgspec.to_builtins(settings, enc_hook=str)
    return tomli_w.dumps({name: written(value) for name, value in table.items()})


def _from_toml(path: Path) -> Origin:
    import tomllib  # slow to import

    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"is past the limit of {LARGEST_FILE:,} bytes")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        parent = msgspec.convert(table.pop("parent", None), Parent | None)
        settings = {}
        for word, value in table.items():
            name = option_named(word) or word
            if name in settings:
                raise UsageError(f"it sets {name} twice, the second time as {word}")
            if name in SWITCHES:
                settings[name] = switch(spell(value))
            elif isinstance(value, str) and name in OPTIONS:
                settings[name] = read_option(name, value)
            else:
                settings[name] = typed(name, value)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"--config {path}: {error}") from error
    return Origin(settings, parent, is_file=True)


def origin_of(
    config: str | os.PathLike[str] | RunConfig | None = None,
    start_from: str | os.PathLike[str] | None = None,
    at: int | Literal["best"] | None = None,
) -> Origin:
    """The origin that --config, --from and --at describe."""
    if config is not None and start_from is not None:
        raise UsageError("--from takes that session's settings, so drop --config")
    if start_from is not None:
        log = SessionLog(os.fspath(start_from))
        return Branch(log, updates_at(log, at))
    if at is not None:
        raise UsageError("--at has no effect without --from: add that, or drop it")
    if config is None:
        return Origin()
    if isinstance(config, RunConfig):
        return Origin(departures(config), config.parent)
    if not isinstance(config, str | os.PathLike):
        raise UsageError("give options by name, as in pgterm.configure(**options)")
    path = Path(os.path.expanduser(config))  # noqa: PTH111
    if path.suffix.lower() == ".toml":
        return _from_toml(path)
    if path.suffix.lower() in (".yaml", ".yml", ".json", ".ini", ".cfg", ".txt"):
        raise UsageError(f"--config takes a session or a .toml file, not {path.name}")
    return SessionOrigin(SessionLog(os.fspath(config)))
