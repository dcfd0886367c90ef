"""A batch: what is asked of a collector, what it gives back, and what the log says of that."""

from typing import Any, NamedTuple

from pgterm.config import RunConfig
from pgterm.envs.infos import mean_info
from pgterm.errors import RunError
from pgterm.kernels import tape as tapes
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.moments import summarise
from pgterm.kernels.tape import Tape

FAULTS = {
    tapes.BAD_OBSERVATION: "the environment gave an observation that is not a finite float32",
    tapes.BAD_REWARD: "the environment gave a reward that is not finite",
    tapes.BAD_ACTION: "the policy's output overflowed; try a lower -lr or --normalize-observations",
    tapes.UNSTABLE: "the MuJoCo simulation became unstable; try smaller actions or a shorter dt",
    tapes.RAISED: "the compiled environment raised an exception, as for an index out of range or a "
    "division by zero; --stepper gymnasium runs it in Python, which shows where",
}


class Batch(NamedTuple):
    """What a collector played: the tape, and where and how its episodes ended."""

    tape: Tape
    ends: Ints  # the rows that have an ending
    returns: Doubles  # of the episodes that finished in this batch: raw and undiscounted
    lengths: Ints
    seconds: float
    info: dict[str, float | None] | None = None  # the mean of each number in those episodes' last


class TapeWithInfos(Tape):
    """A Python environment's tape, with the numbers in each finished episode's last `info`."""

    infos: list[dict[str, float]]

    @classmethod
    def of(cls, tape: Tape, infos: list[dict[str, float]]) -> "TapeWithInfos":
        """The same arrays, with these beside them."""
        both = cls(*tape)
        both.infos = infos
        return both


def checked_batch(tape: Tape, seconds: float, purpose: str) -> Batch:
    """The batch on this tape. Raises RunError if any step of it must not be trained on."""
    ends = tape.endings.nonzero()[0]
    finished, worst = ends, tape.endings[ends].max()
    if worst in FAULTS:
        episode = int((tape.endings[ends] > tapes.CUT).argmax())
        row = ends[episode]
        raise RunError(
            f"at step {tape.lengths[row]} of {purpose} episode {episode + 1}, "
            f"{FAULTS[tape.endings[row]]}"
        )
    if worst == tapes.CUT:
        finished = ends[tape.endings[ends] != tapes.CUT]
    info = mean_info(tape.infos) if isinstance(tape, TapeWithInfos) else None
    return Batch(tape, ends, tape.returns[finished], tape.lengths[finished], seconds, info)


class BatchRequest(NamedTuple):
    """How many steps to play, and from which random stream."""

    purpose: str  # "training" or "evaluation", for messages
    stream: int
    steps: int
    group: int = 1  # this many episodes in a row share a start, and a batch holds whole groups
    greedy: bool = False


def bootstrapped_rows(batch: Batch, config: RunConfig) -> Ints:
    """The rows after which the critic's estimate stands in for the rewards to come."""
    if not config.method.bootstraps:
        return batch.ends[:0]
    endings = batch.tape.endings[batch.ends]
    return batch.ends.compress(
        endings != tapes.TERMINATED if config.bootstraps_at_time_limit else endings == tapes.CUT
    )


def episode_figures(prefix: str, batch: Batch | None) -> dict[str, Any]:
    """The log's figures for its finished episodes, named as `train_return` and so on."""
    if batch is None or not len(batch.returns):
        return {}
    mean, deviation, least, greatest = summarise(batch.returns)
    return {
        f"{prefix}_return": mean,
        f"{prefix}_return_std": deviation,
        f"{prefix}_return_min": least,
        f"{prefix}_return_max": greatest,
        f"{prefix}_episodes": len(batch.returns),
        f"{prefix}_length": int(batch.lengths.sum()) / len(batch.lengths),
    }
