"""A run being set up: what has been chosen and typed, its configs, and what is said about it."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from rich.text import Text

from pgterm.config import OPTIONS, RunConfig, configure
from pgterm.config.plugins import Plugin, in_folder
from pgterm.config.resolve import (
    tuned_settings,
    with_defaults,
)
from pgterm.config.run import method_of
from pgterm.config.spelling import as_flags, fewest_options, read_option, spell, whole_number
from pgterm.config.variants import variant_of
from pgterm.envs.catalogue import CATALOGUE, Discrete
from pgterm.errors import UsageError, notices_to
from pgterm.ui.words import command_line, counted, printable

if TYPE_CHECKING:
    from pgterm.store.log import SessionLog
    from pgterm.training.origins import Branch

TUNED, SEEDS = "tuned", "seeds"
MOST_SEEDS = 100

# The settings that people change most come first. The rest follow in RunConfig's order.
_USUAL = (
    SEEDS,
    "estimator_args",
    "n_iter",
    "total_steps",
    "batch_size",
    "learning_rate",
    "discount",
    "gae_lambda",
)
_USUAL_TOO = (
    "n_step",
    "group_size",
    "clip",
    "normalize_advantages",
    "baseline_learning_rate",
    "seed",
)
_ORDER = [
    name
    for name in dict.fromkeys([*_USUAL, *_USUAL_TOO, *OPTIONS])
    if name not in ("env", "estimator", "env_args", "wrappers")
] + ["env_args", "wrappers"]
_INSTEAD_OF = {"n_iter": "total_steps", "total_steps": "n_iter"}


class Draft:
    """The Train tab's choices, and each setting as it was typed."""

    def __init__(self) -> None:
        self.env, self.choice = RunConfig().env, "reward-to-go"  # an estimator, or TUNED
        self.typed: dict[str, str] = {}  # kept across choices, so that comparisons stay fair
        self.cloned = False
        # The user's estimators, as their files or sessions describe them. None is imported here.
        self.plugins: dict[str, Plugin] = {}
        self._branch: Branch | None = None

    def look_for_plugins(self) -> None:
        """Read the current folder's files again."""
        self.plugins |= in_folder()

    @property
    def branch(self) -> "Branch | None":
        """The run that it branches from. Choosing another environment sets that aside."""
        return self._branch if self._branch and self._branch.config.env == self.env else None

    def branch_from(self, log: "SessionLog", updates: int) -> None:
        """Start from that run's settings, and from its networks after those updates."""
        from pgterm.training.origins import Branch

        config = log.header.config
        self.copy([config])
        self.choice, self._branch = config.estimator, Branch(log, updates)
        self.typed = {"wrappers": spell(config.wrappers)} if config.wrappers else {}

    def reset(self) -> None:
        """Put every setting back to its default, and branch from nothing."""
        self.typed, self._branch = {}, None

    def copy(self, configs: Sequence[RunConfig]) -> None:
        """The first run's settings, and as many seeds as it has among these."""
        seeds = {each.seed for each in configs if variant_of(each) == variant_of(configs[0])}
        options = fewest_options(replace(configs[0], seed=min(seeds)))
        self.env = options.pop("env")
        self.choice = TUNED if options.pop(TUNED, False) else options.pop("estimator")
        self.typed = {name: spell(value) for name, value in options.items()}
        self.set(SEEDS, str(len(seeds)) if len(seeds) > 1 else "")
        self.cloned, self._branch = True, None
        if plugin := configs[0].plugin:
            self.plugins[configs[0].estimator] = plugin

    def set(self, name: str, text: str) -> None:
        """Set what is typed for a setting. No text puts the default back."""
        self.typed.pop(name, None)
        if text:
            self.typed.pop(_INSTEAD_OF.get(name, ""), None)
            self.typed[name] = text

    @property
    def estimator(self) -> str:
        """The chosen estimator, or the one that the tuned preset uses."""
        return str(tuned_settings()[self.env]["estimator"]) if self.choice == TUNED else self.choice

    def _uses(self, name: str) -> bool:
        return method_of(self.estimator, self.plugins.get(self.estimator)).uses(name)

    def _used(self) -> dict[str, str]:
        return {k: text for k, text in self.typed.items() if k != SEEDS and self._uses(k)}

    def _with_origin(self, given: dict[str, Any]) -> dict[str, Any]:
        given = given | {"plugin": self.plugins.get(self.estimator)}
        return self.branch.merged(given) if self.branch else given

    def preview(self) -> RunConfig:
        """The config so far, leaving out what is mistyped."""
        given: dict[str, Any] = {"env": self.env, "estimator": self.estimator}
        for name, text in self._used().items():
            with contextlib.suppress(UsageError):
                given[name] = read_option(name, text)
        try:
            given = self._with_origin(given)
        except UsageError:
            given["plugin"] = self.plugins.get(self.estimator)
        return with_defaults({k: x for k, x in given.items() if k != TUNED}, self.choice == TUNED)

    def settings(self) -> dict[str, str]:
        """The text of each setting that applies."""
        config, entry = self.preview(), CATALOGUE.get(self.env)
        continuous = not (entry and isinstance(entry.actions, Discrete)) or bool(config.env_args)
        matters = {
            "raw_actions": continuous,
            "action_noise_std": continuous,
            "log_std_init": continuous,
            "action_masks": not entry or entry.id == "Taxi-v4" or bool(config.wrappers),
            "time_limit": config.method.bootstraps,
            "anneal_horizon": config.anneal_lr,
            "layer_size": config.n_layers > 0,
            "activation": config.n_layers > 0,
        }
        if config.plugin:
            config = replace(config, estimator_args=config.plugin.options | config.estimator_args)
        return {
            name: self.typed.get(name) or spell(getattr(config, name, 1))
            for name in _ORDER
            if self._uses(name) and (matters.get(name, True) or name in self.typed)
        }

    def mistake_in(self, name: str) -> str:
        """What is wrong with a setting as typed, if anything."""
        try:
            if name == SEEDS:
                self._seeds()
            elif name in self.typed:
                read_option(name, self.typed[name])
        except UsageError as error:
            return str(error)
        return ""

    def _seeds(self) -> int:
        with contextlib.suppress(UsageError):
            if 1 <= (seeds := whole_number(self.typed.get(SEEDS, "1"))) <= MOST_SEEDS:
                return seeds
        raise UsageError(f"seeds must be a whole number from 1 to {MOST_SEEDS}")

    def _options(self) -> dict[str, Any]:
        choice = {TUNED: True} if self.choice == TUNED else {"estimator": self.choice}
        typed = {name: read_option(name, text) for name, text in self._used().items()}
        return {"env": self.env, **choice, **typed}

    def configs(self) -> list[RunConfig]:
        """One for each seed. Raises UsageError unless all of them can run."""
        first, seeds = configure(**self._with_origin(self._options())), self._seeds()
        OPTIONS["seed"].check(first.seed + seeds - 1)
        return [replace(first, seed=first.seed + offset) for offset in range(seeds)]

    def command(self) -> str:
        """The command line that would do the same."""
        options, seeds = self._options(), self._seeds()
        words = ["train"] if seeds == 1 else ["sweep", "--seeds", str(seeds)]
        if self.branch:
            words += ["--from", self.branch.parent.session, "--at", str(self.branch.parent.updates)]
        return command_line(["pgterm", *words, *as_flags(options)])


def about_environment(env: str) -> Text:
    """An environment's summary and sizes."""
    if not (entry := CATALOGUE.get(env)):
        how = "Any Gymnasium id trains, and so does module:Id from this folder."
        return Text.assemble((printable(env), "bold"), "  Not built in.\n", (how, "dim"))
    solved = "" if entry.solved is None else f", solved at {entry.solved:g}"
    facts = (
        f"{entry.inputs} inputs, actions {entry.actions}, up to {entry.time_limit} steps{solved}"
    )
    return Text.assemble((entry.id, "bold"), f"  {entry.summary}.\n", (facts, "dim"))


def about_estimator(draft: Draft) -> Text:
    """The chosen estimator's formula, bias and variance."""
    config = draft.preview()
    method = config.method
    summary = (
        "Settings found by measurement on this environment."
        if draft.choice == TUNED
        else method.summary
    )
    return Text.assemble(
        (printable(method.name), "bold"),
        f"  Â_t = {method.formula}\n",
        (f"{printable(summary)}\nbias ", "dim"),
        method.bias,
        ("   variance ", "dim"),
        method.variance,
    )


def about_setting(name: str) -> Text:
    """A setting's help, and what it allows."""
    if name == SEEDS:
        title, help, allowed = SEEDS, "how many runs, with seeds counting up", f"1 to {MOST_SEEDS}"
    else:
        option = OPTIONS[name]
        title, help = OPTIONS[name].named, option.help
        kinds = {bool: "on or off", dict: "KEY=VALUE, with spaces between", str: "text"}
        kinds[list] = "module:Name(KEY=VALUE), with spaces between"
        allowed = ", ".join(option.choices) or kinds.get(option.kind) or option.allowed
    how = "type a number or press enter to change it; backspace resets"
    return Text.assemble((title, "bold"), f"  {help}\n", (f"{allowed}; {how}", "dim"))


def command_or_mistake(draft: Draft) -> Text:
    """The draft's command line with any notices, or else why it cannot run."""
    heard: list[str] = []
    try:
        with notices_to(heard.append):
            draft.configs()
        command = Text.assemble(("$ ", "dim"), draft.command())
    except UsageError as error:
        return Text(f"! {printable(error)}", "bold red")
    if draft.branch:
        heard.append(
            f"A branch after {counted(draft.branch.parent.updates, 'update')}: change a setting "
            "and press s. R starts afresh."
        )
    return command.append("".join(f"\n{line}" for line in heard), "yellow")
