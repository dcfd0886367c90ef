"""argparse, with pgterm's habits: - or _ in long flags, no abbreviations, one-line errors."""

import argparse
import difflib
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from pgterm.errors import UsageError

_NEGATIVE_NUMBER = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)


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
                spelt.append(self._known_flag(word) if re.match(r"--?[a-zA-Z]", word) else word)
        return self.parse_args(spelt)

    def _known_flag(self, word: str) -> str:
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        flags = self._option_string_actions
        if name not in flags and not re.fullmatch(r"-[a-z]\d+", name):  # as in -n100
            close = difflib.get_close_matches(name.lower(), flags, 1)
            self.error(f"no option {name}" + (f"; did you mean {close[0]}?" if close else ""))
        return name + equals + value

    def add_json(self, what: str) -> None:
        self.add_argument("--json", action="store_true", help=f"print {what}")

    def add_ascii(self) -> None:
        self.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")

    def add_session(self) -> None:
        self.add_argument("session", help="a session's folder, or its name under the sessions root")

    def add_threads(self) -> None:
        self.add_argument(
            "--threads",
            type=_thread_count,
            metavar="N",
            help="the most to use; results do not depend on it (default: all usable cores)",
        )


def whole_number(text: str) -> int:
    """Also as 1e6 or 1_000_000."""
    try:
        return int(text)
    except ValueError:
        if re.fullmatch(r"[0-9.]{1,12}[eE]\+?[0-9]{1,2}", text) and number(text).is_integer():
            return int(number(text))
    raise argparse.ArgumentTypeError(f"needs a whole number, not {text[:40]!r}")


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"needs a number such as 0.5, not {text[:40]!r}") from None


def _thread_count(text: str) -> int:
    if whole_number(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return whole_number(text)
