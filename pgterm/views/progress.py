"""How far a run has come, and its newest figures."""

from rich.text import Text

from pgterm.config import RunConfig
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration
from pgterm.views.table import latest
from pgterm.views.words import count, duration, number


def fraction_done(config: RunConfig, last: Iteration) -> float:
    length = max(config.length, 1)
    return min(config.position(last.iteration + 1, last.env_steps), length) / length


def seconds_left(config: RunConfig, last: Iteration) -> float:
    done = fraction_done(config, last)
    return last.wall_s * (1 - done) / max(done, 1e-12)


def progress_line(log: SessionLog, width: int, ascii_only: bool) -> Text:
    """A bar, then the position, the rate, and the time left."""
    config, iterations = log.header.config, log.iterations
    words, done = "starting", 0.0
    if iterations:
        last = iterations[-1]
        done = fraction_done(config, last)
        words = f"{last.iteration + 1}" + ("" if config.total_steps else f"/{config.length}")
        words += f" iterations  {count(last.env_steps)} steps"
        if last.wall_s > 1e-9:
            words += f"  {count(last.env_steps / last.wall_s)}/s"
        if 0 < done < 1:
            words += f"  {duration(seconds_left(config, last))} left"
    size = max(min(width - max(len(words) + 7, 64), 60), 0)
    full, empty = "#." if ascii_only else "━─"
    filled = round(done * size)
    parts = (full * filled, "green"), (empty * (size - filled), "dim"), f" {done:4.0%}  {words}"
    return Text.assemble(*parts, no_wrap=True, overflow="crop")


def readings(log: SessionLog) -> Text:
    """The newest value of each figure that this run has."""
    recent = log.iterations[-100:]
    labels = {
        "train_return": "train",
        "eval_return": "eval",
        "entropy": "entropy",
        "kl": "KL",
        "explained_variance": "explained var.",
    }
    known = [(label, latest(recent, name)) for name, label in labels.items()]
    line = Text(no_wrap=True, overflow="crop")
    for label, value in known:
        if value is not None:
            line.append(f"{label} ", "dim").append(f"{number(value):<9}")
    return line
