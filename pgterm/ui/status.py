"""How a run stands, in words: its rows as they come, its progress and its outcome."""

from pathlib import Path
from typing import TextIO

from pgterm.config import RunConfig
from pgterm.errors import Progress
from pgterm.store.log import SessionLog, ThinnedLog
from pgterm.store.records import Best, Header, Iteration, Record, marks_success
from pgterm.ui.output import json_line
from pgterm.ui.words import counted, duration, number, printable, title

_COLUMNS = "{:>9} {:>11} {:>9} {:>9} {:>9} {:>9} {:>9} {:>8}"
_ITERATION_HEADING = _COLUMNS.format(
    "iteration", "steps", "train", "eval", "entropy", "KL", "grad norm", "seconds"
)


def _iteration_row(record: Iteration) -> str:
    figures = record.train_return, record.eval_return, record.entropy, record.kl, record.grad_norm
    return _COLUMNS.format(
        record.iteration, record.env_steps, *map(number, figures), f"{record.wall_s:.2f}"
    )


def latest(iterations: list[Iteration], name: str) -> float | None:
    """The last known value: a PPO batch may finish no episode."""
    known = (value for each in reversed(iterations) if (value := getattr(each, name)) is not None)
    return next(known, None)


def final_return(log: SessionLog) -> float | None:
    """The last evaluation return, or the last training return of a run that evaluates nothing."""
    evaluates = log.header.config.eval_batch_size
    return latest(log.iterations, "eval_return" if evaluates else "train_return")


def outcome_line(log: SessionLog) -> str:
    line = log.status().capitalize()
    info = {}
    if log.iterations:
        last = log.iterations[-1]
        info = last.eval_info or last.info or {}
        line += f" after {counted(log.length, 'iteration')}, {last.env_steps:,} steps"
        line += f" and {duration(last.wall_s)}"
    if log.end and log.end.error:
        return f"{line}. In {printable(log.end.error)}"
    successes = [f", {printable(key)} {number(info[key])}" for key in info if marks_success(key)]
    for name, kind in (("eval_return", "evaluation"), ("train_return", "training")):
        if (value := latest(log.iterations, name)) is not None:
            return f"{line}; last {kind} return {number(value)}{''.join(successes[:2])}."
    return f"{line}."


def best_against_last(best: Best) -> str:
    unit = ", in the wrapped reward" if best.wrapped else ""
    return (
        f"The best policy came after {counted(best.updates, 'update')}: it scores about "
        f"{number(best.mean_return)}, and the last about {number(best.last_return)}{unit}."
    )


def fraction_done(config: RunConfig, last: Iteration) -> float:
    """How much of a run is done, from 0 to 1."""
    length = max(config.length, 1)
    return min(config.position(last.iteration + 1, last.env_steps), length) / length


def seconds_left(config: RunConfig, last: Iteration) -> float:
    """How long a run has left, at its pace so far."""
    done = fraction_done(config, last)
    return last.wall_s * (1 - done) / max(done, 1e-12)


class Reporter:
    """Shows a run's records as they come."""

    in_terminal = False

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def begin(self, folder: Path) -> None:
        """Called with the session's folder, before any record."""
        self._folder = folder

    def show(self, record: Record) -> None:
        raise NotImplementedError

    def wait(self, progress: Progress) -> None:
        """Called while kernels compile."""

    def close(self) -> None:
        """Give the terminal back."""


class JsonLines(Reporter):
    def show(self, record: Record) -> None:
        print(json_line(record), file=self._stream, flush=True)


class PlainLines(Reporter):
    """Prints a row for each iteration, and the outcome."""

    def show(self, record: Record) -> None:
        if isinstance(record, Header):
            line = f"{title(record.config)}\n{_ITERATION_HEADING}"
        elif isinstance(record, Iteration):
            line = _iteration_row(record)
        else:
            line = outcome_line(ThinnedLog(self._folder))
        print(line, file=self._stream, flush=True)
