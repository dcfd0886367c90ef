"""A session as plain lines."""

from pgterm.store.log import SessionLog
from pgterm.store.records import Best, Iteration
from pgterm.views.words import counted, duration, number, printable

_COLUMNS = "{:>9} {:>11} {:>9} {:>9} {:>9} {:>9} {:>9} {:>8}"
HEADING = _COLUMNS.format(
    "iteration", "steps", "train", "eval", "entropy", "KL", "grad norm", "seconds"
)


def row(record: Iteration) -> str:
    figures = record.train_return, record.eval_return, record.entropy, record.kl, record.grad_norm
    return _COLUMNS.format(
        record.iteration, record.env_steps, *map(number, figures), f"{record.wall_s:.2f}"
    )


def latest(iterations: list[Iteration], name: str) -> float | None:
    """The last known value: a PPO batch may finish no episode."""
    known = (value for each in reversed(iterations) if (value := getattr(each, name)) is not None)
    return next(known, None)


def score(log: SessionLog) -> float | None:
    """The last evaluation return, or the last training return of a run that evaluates nothing."""
    evaluates = log.header.config.eval_batch_size
    return latest(log.iterations, "eval_return" if evaluates else "train_return")


def outcome(log: SessionLog) -> str:
    """One line on how the run stands."""
    status = log.status().capitalize()
    if log.iterations:
        last, done = log.iterations[-1], log.length
        status += (
            f" after {counted(done, 'iteration')}, {last.env_steps:,} steps and "
            f"{duration(last.wall_s)}"
        )
    if log.end and log.end.error:
        return f"{status}. In {printable(log.end.error)}"
    for name, kind in (("eval_return", "evaluation"), ("train_return", "training")):
        if (value := latest(log.iterations, name)) is not None:
            return f"{status}; last {kind} return {number(value)}."
    return f"{status}."


def best_against_last(best: Best) -> str:
    return (
        f"The best policy came after {counted(best.updates, 'update')}: it scores about "
        f"{number(best.mean_return)}, and the last about {number(best.last_return)}."
    )
