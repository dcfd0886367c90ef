"""Notes on a curve: the moments of a run that deserve a sentence, found in its log."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgterm.stats.claims import reached, solved_line
from pgterm.stats.curves import collapses
from pgterm.store.columns import SIGNAL_SHARE, SIGNAL_WINDOW, ColumnLog
from pgterm.ui.status import best_against_last
from pgterm.ui.words import count, counted, number

_MOST_COLLAPSES = 12  # of a run's, the deepest
_CRITIC_WINDOW = 20
_LITTLE_EXPLAINED = 0.05
_LITTLE_LEFT = 0.05  # of a softmax's first entropy, or a Gaussian's first σ
_NOISE_WINDOW = 40
_LITTLE_SIGNAL = 0.1
_NEARLY = 0.9  # of the way from a run's first return to the solved line
_FEWEST_UNMEASURED = 5  # batches


class Note(NamedTuple):
    iteration: int
    kind: str  # such as "solved" or "collapse"
    text: str
    depth: float = 0.0  # the return that a collapse lost


def notes_on(log: ColumnLog) -> list[Note]:
    """Every note on a run, in order of iteration."""
    finders = [_solved, _best, _collapses, _zero_advantages, _entropy_gone, _blind_critic]
    finders += [_mostly_noise, _noise_unmeasured]
    with np.errstate(all="ignore"):  # a stranger's log may hold any number
        return sorted(note for find in finders if log.length for note in find(log))


def worst_collapse(log: ColumnLog) -> Note | None:
    """The note on the deepest fall in the training return, if there was one."""
    return max(_collapses(log), key=lambda note: note.depth, default=None)


def _solved(log: ColumnLog) -> Iterator[Note]:
    bar = solved_line(log.header)
    metric = "eval_return" if log.header.config.eval_batch_size else "train_return"
    if bar is None or not (claim := reached(log, bar, metric)):
        return
    at, test = claim
    if test:
        evidence = f"the policy scored {number(test.mean)} over {test.episodes:,} fresh episodes"
    else:
        evidence = "the latest episodes were good enough"
    steps = count(log.along("env_steps")[at])
    text = f"First solved, after {steps} steps: {evidence}, and {bar:g} counts as solved."
    yield Note(at, "solved", text)


def _best(log: ColumnLog) -> Iterator[Note]:
    best = log.end.best if log.end else None
    if best and best.last_is_much_worse and 0 < best.updates <= log.length:
        yield Note(best.updates - 1, "best", best_against_last(best))


def _collapses(log: ColumnLog) -> Iterator[Note]:
    """Each is placed at the update that came before its steepest drop."""
    returns, kl = log["train_return"], log["kl"]
    falls = collapses(returns, log.untrained_return)
    falls.sort(key=lambda fall: returns[fall.bottom] - returns[fall.top])
    usual = np.median(kl[kl > 0]) if (kl > 0).any() else math.nan
    for top, steepest, bottom in falls[:_MOST_COLLAPSES]:
        update = steepest - 1  # a batch is played before its update
        fell = f"from {number(returns[top])} to {number(returns[bottom])}"
        text = f"Collapse: the training return fell {fell} in {counted(bottom - top, 'iteration')}"
        text += f", from update {top} on." if top < update else "."
        if np.isfinite(kl[update] / usual):
            times = float(f"{kl[update] / usual:.2g}")
            text += (
                f" Before the steepest drop, update {update} moved the policy by KL "
                f"{number(kl[update])}, {times:g} times the median."
            )
        yield Note(update, "collapse", text, returns[top] - returns[bottom])


def _zero_advantages(log: ColumnLog) -> Iterator[Note]:
    centred = log.header.config.normalize_advantages
    zero = (log["advantage_std"] == 0) & (centred | (log["grad_norm"] == 0))
    if zero.any():
        cause = "were equal, so normalising made them zero" if centred else "were zero"
        text = f"All advantages {cause}, and this batch taught nothing. "
        text += f"That happened in {zero.sum():,} of {len(zero):,} updates."
        yield Note(int(zero.argmax()), "zero advantages", text)


def _entropy_gone(log: ColumnLog) -> Iterator[Note]:
    entropy = log["entropy"]
    facts = log.header.environment
    if not facts or not facts.outputs:
        return
    # For older logs: a softmax has under one nat for each output, and a Gaussian of σ = 1 has 1.4.
    seems_gaussian = log.header.config.log_std_init or not 0 <= entropy[0] <= facts.outputs
    is_gaussian = seems_gaussian if facts.gaussian is None else facts.gaussian
    if is_gaussian:
        gone = entropy < entropy[0] + facts.outputs * math.log(_LITTLE_LEFT)
        what = f"the actions' standard deviation is under {_LITTLE_LEFT:.0%} of where it began"
    else:
        gone = entropy < _LITTLE_LEFT * entropy[0]
        what = "the policy nearly always takes one action in each state"
    if gone.any():
        at = int(gone.argmax())
        fell = f"from {number(entropy[0])} to {number(entropy[at])}"
        text = f"Entropy is gone, {fell}: {what}, so it has stopped exploring."
        yield Note(at, "no entropy", text)


def _nearly_solved(log: ColumnLog) -> NDArray[np.bool_]:
    """At each iteration, whether its return is most of the way to the solved line."""
    solved = solved_line(log.header)
    returns = log["train_return"]
    known = returns[~np.isnan(returns)]
    if not (isinstance(solved, float) and len(known)):
        return np.zeros(len(returns), bool)
    first = known[0] if log.untrained_return is None else log.untrained_return
    return np.asarray(returns >= min(first + _NEARLY * (solved - first), solved))


def _mostly_noise(log: ColumnLog) -> Iterator[Note]:
    """Only a run's start is judged. Later there may be no slope left, for a batch of any size."""
    shares = log[SIGNAL_SHARE][:_NOISE_WINDOW]
    if len(shares) < _NOISE_WINDOW or _nearly_solved(log)[:_NOISE_WINDOW].any():
        return
    share = np.mean(shares[SIGNAL_WINDOW - 1 :])
    if share < _LITTLE_SIGNAL:
        part = f"only {share:.0%}" if share >= 0.01 else "almost none"
        text = (
            f"The batch is too small for its noise: in the first {_NOISE_WINDOW} updates, {part} "
            "of the gradient was signal. A larger -b would help, or an estimator with less "
            "variance."
        )
        yield Note(_NOISE_WINDOW - 1, "noise", text)


def _noise_unmeasured(log: ColumnLog) -> Iterator[Note]:
    """Sessions before format 3 never measured it."""
    config = log.header.config
    unknown = np.isnan(log["gradient_variance"])
    if log.header.format < 3 or not config.is_known or unknown.sum() < _FEWEST_UNMEASURED:
        return
    if config.method.has_fixed_batches:
        held_one = config.copies == 1
        part, mend = "stretch of play", "more --num-envs"
    else:
        held_one = bool((log["train_episodes"][unknown] == config.group).all())
        part = "group" if config.group > 1 else "episode"
        mend = "a larger -b"
    if held_one:
        text = (
            f"Too few episodes to tell signal from noise: {unknown.sum():,} of {len(unknown):,} "
            f"batches held a single {part}, so nothing is drawn for them. It takes {mend}."
        )
        yield Note(int(unknown.argmax()), "unmeasured", text)


def _blind_critic(log: ColumnLog) -> Iterator[Note]:
    """The first window is left out: every critic starts knowing nothing."""
    # Where episodes all end alike, targets differ only by the time, which a critic cannot see.
    all_alike = log["train_return_std"] <= _LITTLE_EXPLAINED * abs(log["train_return"])
    nothing_left = _nearly_solved(log) | all_alike
    explained = np.where(nothing_left, 1.0, log["explained_variance"])[_CRITIC_WINDOW:]
    windows = explained[: len(explained) // _CRITIC_WINDOW * _CRITIC_WINDOW]
    medians = np.median(windows.reshape(-1, _CRITIC_WINDOW), axis=1)
    if (blind := medians < _LITTLE_EXPLAINED).any():
        first = (1 + int(blind.argmax())) * _CRITIC_WINDOW
        last = first + _CRITIC_WINDOW - 1
        share = medians[blind][0]
        part = f"{share:.0%}" if share >= 0.005 else "none"
        mend = "discount below 1" if log.header.config.discount == 1 else "faster critic (-blr)"
        text = (
            f"The critic explains nothing: in updates {first} to {last} it accounted for {part} of "
            "the variance in its targets, so it is only as good as a constant baseline."
        )
        yield Note(last, "blind critic", f"{text} A {mend} may help.")
