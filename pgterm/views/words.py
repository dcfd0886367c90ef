"""Numbers and users' text, made fit to show."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from pgterm.config import RunConfig

STATUS_STYLES = {"running": "green", "failed": "red", "cut off": "yellow", "paused": "yellow"}


def printable(text: object) -> str:
    """Text with nothing that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if 10 <= abs(value) < 1e6 else f"{value:.3g}"


def figure(value: float) -> str:
    """Three figures in at most eight cells, at any scale."""
    if 1000 <= abs(value) < 1e5:
        return f"{float(f'{value:.3g}'):.0f}"
    if not value or 0.001 <= abs(value) < 1000:
        return f"{value:.3g}"
    return f"{value:.2e}".replace("e-0", "e-").replace("e+0", "e")


def listed(names: Sequence[str]) -> str:
    comma = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), names[-1]]))


def count(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.0f}"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'s' * (amount != 1)}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {whole:02d} s" if minutes else f"{whole} s"
    return f"{minutes // 60} h {minutes % 60:02d} min"


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"about {max(round(seconds), 1)} s"
    return f"about {round(seconds / 60)} min" if seconds < 5400 else f"about {seconds / 3600:.1f} h"


def title(config: RunConfig) -> str:
    name = f"{config.exp_name}: " if config.exp_name else ""
    return printable(f"{name}{config.env}, {config.estimator}, seed {config.seed}"[:300])


def session_command(command: str, folder: Path, env: str = "") -> str:
    """A command on a session, ready to paste. `env` matters only if it names a module."""
    path = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return printable(shlex.join(["pgterm", command, path, *(["--env", env] if ":" in env else [])]))
