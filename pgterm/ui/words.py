"""Numbers, durations, commands and users' text, made fit to show."""

import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from pgterm.config import RunConfig
from pgterm.config.permits import NO_IMPORTS, Permit
from pgterm.errors import Progress

STATUS_STYLES = {"running": "green", "failed": "red", "cut off": "yellow"}

TERM = r"\*\*([^\s*][^*]*)\*\*"  # a **term** where a lesson defines it

_SECONDS_TO_JUDGE_BY = 2.0


def printable(text: object) -> str:
    """Text with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def without_marks(text: str) -> str:
    return re.sub(TERM, r"\1", text)


def number(value: float | None) -> str:
    """A figure such as a return, to about three digits."""
    if value is None:
        return "-"
    return f"{value:.1f}" if 10 <= abs(value) < 1e6 else f"{value:.3g}"


def figure(value: float) -> str:
    """A number to three digits in at most eight cells, at any scale."""
    if 1000 <= abs(value) < 1e5:
        return f"{float(f'{value:.3g}'):.0f}"
    if not value or 0.001 <= abs(value) < 1000:
        return f"{value:.3g}"
    return f"{value:.2e}".replace("e-0", "e-").replace("e+0", "e")


def listed(names: Sequence[str]) -> str:
    """Names as "a, b and c"."""
    comma = "; " if any("," in name for name in names) else ", "
    others = comma.join(names[:-1])
    return f"{others} and {names[-1]}" if others else names[-1]


def count(value: float) -> str:
    """A large number as 12.3k, 4.5M or 6G."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}"


def counted(amount: int, noun: str) -> str:
    """An amount and its noun, as in "3 seeds"."""
    return f"{amount:,} {noun}" if amount == 1 else f"{amount:,} {noun}s"


def duration(seconds: float) -> str:
    """A time that was measured, in units to suit it."""
    if seconds < 10:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {whole:02d} s" if minutes else f"{whole} s"
    return f"{minutes // 60} h {minutes % 60:02d} min"


def roughly(seconds: float) -> str:
    """A time that is guessed, as in "about 3 min"."""
    if seconds < 90:
        return f"about {max(round(seconds), 1)} s"
    return f"about {round(seconds / 60)} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"


def title(config: RunConfig) -> str:
    name = f"{config.exp_name}: " if config.exp_name else ""
    return printable(f"{name}{config.env}, {config.estimator}, seed {config.seed}"[:300])


def command_line(words: Sequence[str]) -> str:
    """The words as one line to paste into this system's shell: cmd.exe, or a POSIX one."""
    if sys.platform != "win32":
        return printable(shlex.join(words))

    def quoted(word: str) -> str:
        if re.fullmatch(r"[\w@+=:./\\-]+", word):
            return word
        # Backslashes are doubled only where a quote follows them.
        return '"' + re.sub(r'(\\*)("|$)', lambda end: 2 * end[1] + 2 * end[2], word) + '"'

    return printable(" ".join(map(quoted, words)))


def session_command(command: str, folder: Path, permit: Permit = NO_IMPORTS) -> str:
    """A command on a session, ready to paste, which permits these imports."""
    path = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return command_line(["pgterm", command, path, *permit.flags()])


def delete_command(file: Path) -> str:
    return command_line(["del" if sys.platform == "win32" else "rm", str(file)])


class Pace:
    """Judges how long a wait has left, from its progress so far."""

    def __init__(self) -> None:
        self._start = Progress("")  # the first that was heard of this wait
        self._started_at = 0.0

    def words(self, doing: str, done: int, of: int) -> str:
        """Such as "3 of 10", with the time left once that can be judged."""
        now = time.monotonic()
        if doing != self._start.doing or done < self._start.done:
            self._start = Progress(doing, done, of)
            self._started_at = now
        words = f"{done:,} of {of:,}"
        seconds = now - self._started_at
        gained = done - self._start.done
        if not gained or seconds < _SECONDS_TO_JUDGE_BY:
            return words
        return f"{words}, {roughly(seconds * (of - done) / gained)} left"
