"""What each figure of a log means, in a sentence."""

import numpy as np

from pgterm.features.watch.board import Board
from pgterm.store.columns import SIGNAL_SHARE, SIGNAL_WINDOW

_MEANINGS = {
    "learning_rate": "The step size that the update used, where any schedule had brought it.",
    "policy_loss": "What the update descends. Only its gradient means anything: it need not fall.",
    "entropy": "How random the policy's actions are. As it falls, the policy explores less.",
    "kl": "The KL divergence from the old policy to the new: how far each update moved it.",
    "grad_norm": "The length of the estimated policy gradient.",
    "gradient_variance": "How far a batch's gradient lies from the mean of many, squared. It is "
    "estimated from how the batch's own episodes disagree.",
    "gradient_signal": "The squared length of that mean gradient. Its estimate may be below 0.",
    "signal_share": "How much of the gradient's squared length is signal, and not noise, over the "
    "last 20 batches. Less variance raises it. It falls as there is less left to learn.",
    "advantage_std": "The standard deviation of the batch's advantages, before any normalising. "
    "It does not measure the gradient's noise, which signal_share shows.",
    "value_mean": "The critic's mean estimate of the return, over the batch's states.",
    "baseline_loss": "The mean squared error of the critic's estimates.",
    "explained_variance": "The share of its targets' variance that the critic predicts: 1 is all.",
    "approx_kl": "The KL divergence, as estimated from the actions taken during the epochs.",
    "clip_fraction": "The share of the probability ratios that lay outside PPO's clip.",
    "surrogate": "The mean of probability ratio × advantage, which the update tries to raise.",
    "clipped_surrogate": "The mean of PPO's clipped objective.",
    "policy_steps": "How many gradient steps the policy took in the update.",
    "kl_penalty": "The weight β of the KL penalty, which adapts to keep the KL near its target.",
    "step_fraction": "How much of the full step TRPO's line search took.",
    "eval_steps": "How many steps have been played for evaluation so far.",
    "test_steps": "How many steps were played to confirm a score.",
    "collect_s": "The seconds spent playing the batch.",
    "advantage_s": "The seconds spent estimating advantages.",
    "update_s": "The seconds spent updating the networks.",
    "evaluate_s": "The seconds spent evaluating.",
}
_GIVEN_BY = {
    "estimator": "A number that your own estimator put in `batch.log`.",
    "schedule": "The value that --schedule gave this setting, at each update.",
    "wrapped": "A figure of the returns as the task's wrappers reshaped them.",
}
_EPISODES = {
    "train": "the episodes that each update learnt from",
    "eval": "fresh episodes, played after each update and not learnt from",
    "test": "many fresh episodes, played to confirm a score",
}
_OF_EPISODES = {
    "return": "The mean return, or total reward, of",
    "return_std": "The standard deviation of the returns of",
    "return_min": "The lowest return of",
    "return_max": "The highest return of",
    "episodes": "The number of",
    "length": "The mean number of steps in",
}

SEED_FIGURES = {
    "seed": "A run's random numbers. The same settings learn differently on each seed.",
    "IQM": "The line is the seeds' interquartile mean: their mean, without the top and bottom "
    "quarter.",
    "band": "A 95% interval for that mean, or with few seeds their range. Only the chosen "
    "row has its band drawn; j and k choose.",
    "p": "How often chance alone would set two variants' seeds as far apart, by Mann-Whitney's "
    "test, corrected for the number of pairs.",
}


def race_figures(board: Board) -> dict[str, str]:
    """What each racer does about noise, and its signal while all still had much to learn."""
    figures = {}
    for row in board.drawn_rows:
        figures[row.name] = row.runs[0].config.method.summary
        logs = [log for log in row.logs if log.length >= SIGNAL_WINDOW]
        shares = np.array([log[SIGNAL_SHARE][SIGNAL_WINDOW - 1] for log in logs])
        if (known := shares[~np.isnan(shares)]).size:
            figures[row.name] += (
                f" In its first {SIGNAL_WINDOW} updates, {known.mean():.0%} of its gradient was "
                "signal."
            )
    return figures


def meaning_of(column: str) -> str:
    kind, _, figure = column.partition("_")
    if (source := column.partition("/")[0]) in _GIVEN_BY:
        return _GIVEN_BY[source]
    if "/" in column:
        episodes = _EPISODES["eval" if kind == "eval" else "train"]
        return f"A number that the environment reports in its last `info`, over {episodes}."
    return _MEANINGS.get(column) or f"{_OF_EPISODES[figure]} {_EPISODES[kind]}."
