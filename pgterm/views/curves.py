"""A session's learning curve."""

from collections.abc import Sequence

import numpy as np
from rich.text import Text

from pgterm.charts.lines import Level, Series, line_chart
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.studies.reaching import solved_line


def _column(iterations: Sequence[Iteration], name: str) -> np.ndarray:
    return np.array([getattr(record, name) for record in iterations], np.float64)


def _expected_steps(log: SessionLog) -> float:
    """Where the run will end, so that the curve grows across an axis that stays put."""
    config, done = log.header.config, log.length
    steps = log.iterations[-1].env_steps if done else 0
    if log.end and steps:
        return steps
    ahead = config.total_steps or steps + (config.length - done) * config.batch_size
    return max(steps, min(ahead, 10**18), 1)


def learning_curve(log: SessionLog, width: int, height: int, ascii_only: bool) -> Text:
    """Returns against training steps."""
    iterations = log.iterations
    steps = _column(iterations, "env_steps")
    series = [Series("training", steps, _column(iterations, "train_return"))]
    if log.header.config.eval_batch_size:
        series.append(Series("evaluation", steps, _column(iterations, "eval_return")))
    solved = solved_line(log.header)
    return line_chart(
        series,
        width,
        height,
        x_label="steps",
        y_label="return",
        x_range=(0, _expected_steps(log)),
        level=None if solved is None else Level(f"solved ({solved:g})", solved),
        ascii_only=ascii_only,
    ).text
