"""argparse, with pgterm's habits: - or _ in long flags, no abbreviations, one-line errors."""

import argparse
import difflib
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from pgterm.config import spelling
from pgterm.errors import UsageError

T = TypeVar("T")

_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)

_ELSEWHERE = {
    "--seeds": "; `pgterm sweep` trains many",
    "--vary": "; `pgterm sweep` has it",
    "--out": "; `pgterm export` writes files",
    "--against": "; `pgterm compare` has it, and names the folder to export",
    "--jobs": "; --threads limits the cores",
    "--workers": "; --threads limits the cores",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, **options: Any) -> None:
        super().__init__(prog=prog, description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        spelt: list[str] = []
        for index, word in enumerate(words):
            if word == "--":
                spelt += words[index:]
                break
            if _NEGATIVE_NUMBER.match(word) and spelt and spelt[-1] in self._option_string_actions:
                spelt[-1] += f"={word}"  # argparse alone takes -1e3 for a flag
            else:
                spelt.append(
                    self._known_flag(word) if re.match(r"--?[a-zA-Z][^ =]*(=|$)", word) else word
                )
        return self.parse_args(spelt)

    def _known_flag(self, word: str) -> str:
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        flags = self._option_string_actions
        if name not in flags and not re.fullmatch(r"-[a-z]\d+", name):  # as in -n100
            close = difflib.get_close_matches(name.lower(), flags, 1)
            hint = f"; did you mean {close[0]}?" if close else ""
            self.error(f"no option {name}{_ELSEWHERE.get(name, hint)}")
        return name + equals + value

    def add_json(self, what: str) -> None:
        self.add_argument("--json", action="store_true", help=f"print {what}")

    def add_plain(self) -> None:
        self.add_argument("--plain", action="store_true", help="print it, as when piped")

    def add_ascii(self) -> None:
        self.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")

    def add_session(self) -> None:
        self.add_argument("session", help="a session's folder, or its name under the sessions root")

    def add_permitted_env(self) -> None:
        self.add_argument(
            "--env", "--env-name", metavar="module:Id", help="permit the import that the log names"
        )

    def add_threads(self) -> None:
        self.add_argument(
            "--threads",
            type=within(1),
            metavar="N",
            help="the most to use; results do not depend on it (default: all usable cores)",
        )


def for_argparse(read: Callable[[str], T]) -> Callable[[str], T]:
    """argparse shows the message of its own kind of error only."""

    def reading(text: str) -> T:
        try:
            return read(text)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return reading


whole_number, number = for_argparse(spelling.whole_number), for_argparse(spelling.number)


def within(least: int, most: int | None = None) -> Callable[[str], int]:
    """A reader of whole numbers in this range."""

    def reading(text: str) -> int:
        value = whole_number(text)
        if value < least or (most is not None and value > most):
            allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
            raise argparse.ArgumentTypeError(f"must be {allowed}, not {text}")
        return value

    return reading
