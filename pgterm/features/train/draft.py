"""A run being set up: what has been chosen and typed, and its configs."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pgterm.config import OPTIONS, RunConfig, configure
from pgterm.config.plugins import Plugin, in_folder
from pgterm.config.resolve import DENSE_OPTIONS, tuned_settings, with_defaults
from pgterm.config.run import method_of
from pgterm.config.spelling import as_flags, fewest_options, read_option, spell, whole_number
from pgterm.config.variants import variant_of
from pgterm.envs.catalogue import CATALOGUE, Discrete
from pgterm.errors import UsageError, notices_to
from pgterm.jobs.messages import Request
from pgterm.ui.words import command_line

if TYPE_CHECKING:
    from pgterm.runs.origins import Branch, Origin
    from pgterm.store.log import SessionLog

TUNED, SEEDS = "tuned", "seeds"
MOST_SEEDS = 100

_RACE_SEEDS = 10
CLASSIC_RACE = ("reinforce", "reward-to-go", "baseline")

# The command's defaults for these estimators are the coursework's, under which a critic hardly
# learns. The TUI starts from settings chosen by measurement: see docs/results/scores.md.
_STARTS = {
    "discount": "0.997",
    "learning_rate": "0.002",
    "normalize_observations": "on",
    "normalize_rewards": "on",
    "baseline_gradient_steps": "20",
}
_BOOTSTRAPPING_STARTS = _STARTS | {"discount": "0.99", "learning_rate": "0.005"}
STARTING_SETTINGS = dict.fromkeys(
    ("reinforce", "reinforce-baseline", "reward-to-go", "baseline", "gae"), _STARTS
) | dict.fromkeys(("n-step", "actor-critic"), _BOOTSTRAPPING_STARTS)

GROUPS = {
    "Common": (SEEDS, "n_iter", "total_steps", "batch_size", "learning_rate", "discount"),
    "Advantages": (
        *("estimator_args", "gae_lambda", "n_step", "group_size", "normalize_advantages"),
        *("time_limit", "normalize_rewards"),
    ),
    "Critic": ("baseline_learning_rate", "baseline_gradient_steps", "value_clip"),
    "Update": (
        *("clip", "epochs", "minibatches", "target_kl", "kl_penalty", "cg_iterations"),
        *("cg_damping", "entropy_bonus", "max_grad_norm"),
        *("anneal_lr", "schedule", "anneal_horizon"),
    ),
    "Network": (
        *("n_layers", "layer_size", "layers", "activation"),
        *("init", "log_std_init", "normalize_observations"),
    ),
    "Evaluation": ("eval_batch_size", "eval_greedy", "target"),
    "Run": ("seed", "exp_name", "num_envs", "stepper", "device", "tf32"),
    "Task": ("ep_len", "raw_actions", "action_masks", "action_noise_std", "env_args", "wrappers"),
}
_SETTINGS = [name for group in GROUPS.values() for name in group]

# Typing a setting clears those that it replaces.
_INSTEAD_OF = {
    "n_iter": ("total_steps",),
    "total_steps": ("n_iter",),
    "layers": DENSE_OPTIONS,
    **dict.fromkeys(DENSE_OPTIONS, ("layers",)),
}


class WarmUp(Request, frozen=True):
    """Asks for the kernels of the first run that the Train tab offers."""

    ANSWERED_BY = "pgterm.features.train.warm_up"


class Draft:
    """The Train tab's choices, and each setting as it was typed."""

    def __init__(self) -> None:
        self.env = RunConfig().env
        self.choice = "reward-to-go"  # an estimator, or TUNED
        self.typed: dict[str, str] = {}  # kept across choices, so that comparisons stay fair
        self.marked: list[str] = []  # two or more estimators make a race
        self.cloned = False  # since the Train tab was last shown
        self._is_copy = False  # a copy of a run has no settings but that run's
        # The user's estimators, as their files or sessions describe them. None is imported here.
        self.plugins: dict[str, Plugin] = {}
        self._branch: Branch | None = None

    def look_for_plugins(self) -> None:
        self.plugins |= in_folder()

    @property
    def branch(self) -> "Branch | None":
        """The run that it branches from. Choosing another environment sets that aside."""
        return self._branch if self._branch and self._branch.config.env == self.env else None

    def branch_from(self, log: "SessionLog", updates: int) -> None:
        """Start from that run's settings, and from its networks after those updates."""
        from pgterm.runs.origins import Branch

        config = log.header.config
        self.copy([config])
        self.choice = config.estimator
        self._branch = Branch(log, updates)
        self.typed = {"wrappers": spell(config.wrappers)} if config.wrappers else {}

    def reset(self) -> None:
        """Put every setting back to its default, and branch from nothing."""
        self.typed = {}
        self.marked = []
        self._branch = None
        self._is_copy = False

    @property
    def racing(self) -> bool:
        """Whether starting trains each of the marked estimators."""
        return len(self.marked) > 1

    def toggle_mark(self) -> None:
        if self.choice in self.marked:
            self.marked.remove(self.choice)
        else:
            self.marked.append(self.choice)

    @property
    def starts(self) -> dict[str, str]:
        """The settings that stand until others are typed. Racers share theirs, or have none."""
        if self._is_copy or not all(each in STARTING_SETTINGS for each in self._choices):
            return {}
        return _STARTS if self.racing else STARTING_SETTINGS[self.choice]

    @property
    def _texts(self) -> dict[str, str]:
        """Each setting that is not at its default: as typed, or else a starting one."""
        untyped = {name: text for name, text in self.starts.items() if name not in self.typed}
        seeds = {SEEDS: str(_RACE_SEEDS)} if self.racing else {}
        return seeds | self.typed | untyped

    def copy(self, configs: Sequence[RunConfig]) -> None:
        """The first run's settings, and as many seeds as it has among these."""
        seeds = {each.seed for each in configs if variant_of(each) == variant_of(configs[0])}
        options = fewest_options(replace(configs[0], seed=min(seeds)))
        self.env = options.pop("env")
        self.choice = TUNED if options.pop(TUNED, False) else options.pop("estimator")
        self.typed = {name: spell(value) for name, value in options.items()}
        self.set(SEEDS, str(len(seeds)) if len(seeds) > 1 else "")
        self.cloned = self._is_copy = True
        self._branch = None
        self.marked = []
        if plugin := configs[0].plugin:
            self.plugins[configs[0].estimator] = plugin

    def set(self, name: str, text: str) -> None:
        """Set what is typed for a setting. No text puts the default back."""
        self.typed.pop(name, None)
        if text:
            for other in _INSTEAD_OF.get(name, ()):
                self.typed.pop(other, None)
            self.typed[name] = text

    @property
    def _choices(self) -> list[str]:
        return self.marked if self.racing else [self.choice]

    def _name(self, choice: str) -> str:
        return str(tuned_settings()[self.env]["estimator"]) if choice == TUNED else choice

    def _uses(self, name: str, choice: str) -> bool:
        return method_of(self._name(choice), self.plugins.get(choice)).uses(name)

    def _used(self, choice: str) -> dict[str, str]:
        return {x: text for x, text in self._texts.items() if x != SEEDS and self._uses(x, choice)}

    def _with_origin(self, given: dict[str, Any], choice: str) -> dict[str, Any]:
        given = given | {"plugin": self.plugins.get(choice)}
        return self.branch.merged(given) if self.branch else given

    def preview(self, choice: str) -> RunConfig:
        """The config so far under this estimator, leaving out what is mistyped."""
        given: dict[str, Any] = {"env": self.env, "estimator": self._name(choice)}
        for name, text in self._used(choice).items():
            with contextlib.suppress(UsageError):
                given[name] = read_option(name, text)
        try:
            with notices_to(lambda _: None):
                given = self._with_origin(given, choice)
        except UsageError:
            given["plugin"] = self.plugins.get(choice)
        given.pop(TUNED, None)
        with contextlib.suppress(UsageError):
            return with_defaults(given, choice == TUNED)
        return with_defaults(given | {"schedule": {}}, choice == TUNED)

    def settings(self) -> dict[str, str]:
        """The text of each setting that applies. Racers' defaults may differ."""
        settings: dict[str, str] = {}
        for choice in self._choices:
            for name, text in self._settings_under(choice).items():
                settings[name] = text if settings.get(name, text) == text else "their own"
        return settings

    def _settings_under(self, choice: str) -> dict[str, str]:
        config = self.preview(choice)
        entry = CATALOGUE.get(self.env)
        continuous = not (entry and isinstance(entry.actions, Discrete)) or bool(config.env_args)
        matters = {
            "tf32": config.device == "cuda",
            "raw_actions": continuous,
            "action_noise_std": continuous,
            "log_std_init": continuous,
            "action_masks": not entry or entry.id == "Taxi-v4" or bool(config.wrappers),
            "time_limit": config.method.bootstraps,
            "anneal_horizon": config.anneal_lr or bool(config.schedule),
            "n_layers": not config.layers,
            "layer_size": config.n_layers > 0 and not config.layers,
            "activation": config.n_layers > 0 or bool(config.layers),
        }
        if config.plugin:
            config = replace(config, estimator_args=config.plugin.options | config.estimator_args)
        texts = {SEEDS: "1"} | self._texts
        return {
            name: texts.get(name) or spell(getattr(config, name))
            for name in _SETTINGS
            if self._uses(name, choice) and (matters.get(name, True) or name in self.typed)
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
            if 1 <= (seeds := whole_number(self._texts.get(SEEDS, "1"))) <= MOST_SEEDS:
                return seeds
        raise UsageError(f"seeds must be a whole number from 1 to {MOST_SEEDS}")

    def _options(self, choice: str) -> dict[str, Any]:
        chosen = {TUNED: True} if choice == TUNED else {"estimator": choice}
        typed = {name: read_option(name, text) for name, text in self._used(choice).items()}
        return {"env": self.env, **chosen, **typed}

    def configs(self) -> list[RunConfig]:
        """Each estimator's, seed by seed. Raises UsageError unless all of them can run."""
        firsts = [configure(**self._with_origin(self._options(x), x)) for x in self._choices]
        seeds = self._seeds()
        OPTIONS["seed"].check(firsts[0].seed + seeds - 1)
        return [replace(x, seed=x.seed + offset) for offset in range(seeds) for x in firsts]

    def to_tune(self) -> tuple[dict[str, Any], "Origin"]:
        """The chosen estimator's options, which a tuning holds, and what they start from."""
        from pgterm.runs.origins import Origin

        untyped = self.starts.keys() - self.typed.keys()
        held = {name: x for name, x in self._options(self.choice).items() if name not in untyped}
        return held, self.branch or Origin()

    def adopt(self, config: RunConfig) -> None:
        """Take a tuning's settings. A branch stays one, and the number of seeds stays too."""
        branch = self.branch
        seeds = self.typed.get(SEEDS, "")
        self.copy([config])
        self._branch = branch
        self.set(SEEDS, seeds)

    def command(self) -> str:
        """The command line that would do the same."""
        options = {k: x for choice in self._choices for k, x in self._options(choice).items()}
        seeds = self._seeds()
        words = ["sweep", "--seeds", str(seeds)] if seeds > 1 or self.racing else ["train"]
        if self.racing:
            words += ["--vary", f"estimator={','.join(self.marked)}"]
            del options["estimator"]
        if self.branch:
            words += ["--from", self.branch.parent.session, "--at", str(self.branch.parent.updates)]
        return command_line(["pgterm", *words, *as_flags(options)])
