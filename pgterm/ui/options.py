"""Command-line options: a parser with pgterm's habits, and flags derived from a struct's fields."""

import argparse
import dataclasses
import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from pgterm.config import OPTIONS, spelling
from pgterm.config.names import SWITCHES, SYNONYMS, what_to_write
from pgterm.config.options import Option
from pgterm.config.permits import Permit
from pgterm.config.resolve import users_of
from pgterm.config.spelling import key_value, read_text, spell
from pgterm.errors import UsageError
from pgterm.estimators import ESTIMATORS

if TYPE_CHECKING:
    from pgterm.runs.origins import Origin

T = TypeVar("T")

_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

# Hints for flags that belong to other commands.
_ELSEWHERE = {
    "--seeds": "; `pgterm sweep` trains many",
    "--resume": "; use `pgterm resume SESSION`",
    "--vary": "; `pgterm sweep` has it",
    "--out": "; `pgterm export` writes files",
    "--against": "; `pgterm compare` has it, and names the folder to export",
    "--jobs": "; --threads limits the cores",
    "--workers": "; --threads limits the cores",
}

# RunConfig's fields come in groups; these are the first of each.
_HEADINGS = {
    "env": "what to train",
    "n_iter": "how much",
    "discount": "advantages",
    "n_layers": "networks",
    "learning_rate": "updates",
    "num_envs": "PPO, GRPO and TRPO",
    "stepper": "running",
}

# The coursework's flags that change nothing here, and why.
IDLE_FLAGS = {
    ("--no-gpu", "-ngpu"): "--device chooses the CPU, by default, or a GPU",
    ("--which-gpu", "-gpu-id"): "CUDA_VISIBLE_DEVICES chooses the GPU for --device cuda",
    ("--video-log-freq",): "pgterm records no video",
    ("--scalar-log-freq",): "pgterm logs every iteration",
}


class Parser(argparse.ArgumentParser):
    """argparse, with pgterm's habits: - or _ in long flags, no abbreviations, one-line errors."""

    def __init__(self, prog: str, description: str | None, **options: Any) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """Parse a command line. Raises UsageError, with a hint, for a flag that is not known."""
        spelt: list[str] = []
        for index, word in enumerate(words):
            if word == "--":
                spelt += words[index:]
                break
            if _NEGATIVE_NUMBER.match(word) and spelt and spelt[-1] in self._option_string_actions:
                spelt[-1] += f"={word}"  # argparse alone takes -1e3 for a flag
            elif re.match(r"--?[a-zA-Z][^ =]*(=|$)", word):
                spelt.append(self._known_flag(word))
            else:
                spelt.append(word)
        return self.parse_args(spelt)

    def _known_flag(self, word: str) -> str:
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        flags = self._option_string_actions
        if name not in flags:
            name = _in_own_words(name)
        if name not in flags and not re.fullmatch(r"-[a-z]\d+", name):  # as in -n100
            close = difflib.get_close_matches(name.lower(), flags, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            if advice := what_to_write(name):
                hint = f"; {advice}"
            self.error(f"no option {name}{_ELSEWHERE.get(name, hint)}")
        return name + equals + value

    def add_options(
        self,
        options: Iterable[Option],
        heading: str = "",
        about: Callable[[Option], str] | None = None,
    ) -> None:
        """Add a flag for each option that has none yet. `given` reads their values."""
        group = self.add_argument_group(heading) if heading else self
        for option in options:
            if option.flag not in self._option_string_actions:
                text = (about or _help)(option)
                flags = *option.aliases, option.flag
                group.add_argument(*flags, dest=option.flag, help=text, **_action_for(option))

    def add_json(self, what: str) -> None:
        self.add_argument("--json", action="store_true", help=f"print {what}")

    def add_plain(self) -> None:
        self.add_argument("--plain", action="store_true", help="print it, as when piped")

    def add_ascii(self) -> None:
        self.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")

    def add_session(self) -> None:
        self.add_argument("session", help="a session's folder, or its name under the sessions root")

    def add_permit(self, env_help: str = "", estimator_help: str = "") -> None:
        """Add the flags by which the user permits the imports that a log names."""
        group = self.add_argument_group("imports")
        env_help = env_help or "permit the import that the log names"
        group.add_argument("--env", "--env-name", metavar="module:Id", help=env_help)
        repeatable: dict[str, Any] = {"action": "append", "default": [], "metavar": "module:name"}
        group.add_argument("--wrapper", help="likewise", **repeatable)
        group.add_argument("--estimator", help=estimator_help or "likewise", **repeatable)

    def add_threads(self) -> None:
        about = "the most to use; results do not depend on it (default: all usable cores)"
        self.add_argument("--threads", type=within(1), metavar="N", help=about)


def _in_own_words(word: str) -> str:
    """pgterm's flag for another program's, such as --gamma or --no-norm-adv."""
    start = "--no-" if word.startswith("--no-") else "--"
    name = SYNONYMS.get(word.removeprefix(start))
    return start + OPTIONS[name].flag.removeprefix("--") if name else word


def _help(option: Option) -> str:
    if option.default is None or option.kind not in (int, float) or option.read:
        return option.help
    return f"{option.help} (default {spell(option.default)})"


def _action_for(option: Option) -> dict[str, Any]:
    if option.kind is bool and option.read:  # one flag, whose meaning `read` gives
        return {"action": "store_const", "const": ""}
    if option.kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if option.kind is dict:
        return {"action": "append", "metavar": option.metavar or "KEY=VALUE"}
    if option.kind is list:
        return {"action": "append", "metavar": option.metavar}
    metavar = option.metavar or "|".join(option.choices) or ("N" if option.kind is int else "X")
    return {"action": "append" if option.kind is tuple else "store", "metavar": metavar}


def given(arguments: argparse.Namespace, options: Iterable[Option]) -> dict[str, Any]:
    """The checked value of each of these options that was on the command line, by its name."""
    values: dict[str, Any] = {}
    for option in options:
        typed = getattr(arguments, option.flag)
        if isinstance(typed, list) and option.kind is dict:
            pair = dataclasses.replace(option, read=key_value)
            values[option.name] = dict(read_text(pair, each) for each in typed)
        elif isinstance(typed, bool):
            values[option.name] = typed
        elif isinstance(typed, list):  # the flag was repeated
            separator = " " if option.kind is list else ","
            values[option.name] = read_text(option, separator.join(typed))
        elif typed is not None:
            values[option.name] = read_text(option, typed)
    return values


def permit_from(arguments: argparse.Namespace) -> Permit:
    for name in arguments.estimator:
        OPTIONS["estimator"].check(name)
    return Permit(arguments.env, tuple(arguments.wrapper), tuple(arguments.estimator))


def for_argparse(read: Callable[[str], T]) -> Callable[[str], T]:
    """A reader whose UsageError argparse will show."""

    def reading(text: str) -> T:
        try:
            return read(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return reading


whole_number = for_argparse(spelling.whole_number)
number = for_argparse(spelling.number)


def within(least: int, most: int | None = None) -> Callable[[str], int]:
    def reading(text: str) -> int:
        value = whole_number(text)
        if value < least or (most is not None and value > most):
            allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
            raise argparse.ArgumentTypeError(f"must be {allowed}, not {text}")
        return value

    return reading


def add_run_options(parser: Parser) -> None:
    """Add the flags of `pgterm train` that decide the run: RunConfig's, and the coursework's."""
    parser.add_argument(
        "--tuned",
        action="store_true",
        help="measured settings for this environment; other options override them",
    )
    heading = ""
    sections: dict[str, list[Option]] = {}
    for name, option in OPTIONS.items():
        heading = _HEADINGS.get(name, heading)
        sections.setdefault(heading, []).append(option)
    for heading, options in sections.items():
        parser.add_options(options, heading, _run_option_help)
    parser.add_argument_group(
        "Stable-Baselines3's and CleanRL's names",
        f"These work too: {', '.join(f'--{word}' for word in SYNONYMS)}. -b is their n_steps times "
        "the number of environments, and --minibatches is -b over SB3's batch_size.",
    )
    group = parser.add_argument_group("the coursework's flags")
    group.add_argument(
        "-rtg", "--use-reward-to-go", action="store_true", help="in place of --estimator"
    )
    group.add_argument(
        "--use-baseline", action="store_true", help="likewise; with --gae-lambda, it means gae"
    )
    for flags in IDLE_FLAGS:
        kind: dict[str, Any] = {"type": whole_number, "metavar": "N"}
        if "--no-gpu" in flags:
            kind = {"action": "store_const", "const": True}
        group.add_argument(*flags, dest=flags[0], help="accepted; it has no effect", **kind)


def add_origin_options(parser: Parser) -> None:
    group = parser.add_argument_group("starting from other settings, which options then change")
    group.add_argument("--config", metavar="FILE.toml|SESSION", help="take the settings from there")
    group.add_argument(
        "--from", dest="start_from", metavar="SESSION", help="branch: take its networks too"
    )
    group.add_argument(
        "--at",
        type=for_argparse(spelling.updates_or_best),
        metavar="K|best",
        help="branch after exactly K updates, or at its best policy (default: its last)",
    )


def origin_from(arguments: argparse.Namespace) -> "Origin":
    from pgterm.runs.origins import origin_of

    return origin_of(arguments.config, arguments.start_from, arguments.at)


def _run_option_help(option: Option) -> str:
    text = option.help
    if option.name == "estimator":
        text += f": {', '.join(ESTIMATORS)}, or your own module:name"
    notes = [] if option.default is None else [f"default {spell(option.default)}"]
    users = users_of(option.name)
    users_by_default: dict[str, list[str]] = {}
    for user in users:
        defaults = ESTIMATORS[user].defaults
        if option.name in defaults:
            users_by_default.setdefault(spell(defaults[option.name]), []).append(user)
    notes += [f"with {', '.join(names)}: {value}" for value, names in users_by_default.items()]
    if 0 < len(users) <= 4:
        notes.append(f"only for {', '.join(users)}")
    return f"{text} ({'; '.join(notes)})" if notes else text


def options_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """What was given of `add_run_options`'s flags, as `configure` takes it."""
    switches = {name: True for name in SWITCHES if getattr(arguments, name)}
    return given(arguments, OPTIONS.values()) | switches
