"""How often the 95% interval holds the true interquartile mean.

python benchmarks/intervals.py
"""

import numpy as np

from pgterm.stats.seeds import interquartile_mean, interval_band


def humps(share, apart):
    return lambda dice, size: dice.normal(size=size) + apart * (dice.random(size) < share)


SHAPES = {
    "Gaussian": lambda dice, size: dice.normal(size=size),
    "exponential": lambda dice, size: dice.exponential(size=size),
    "log-normal": lambda dice, size: dice.lognormal(size=size),
    "equal humps, 6σ apart": humps(0.5, 6),
    "humps of 70% and 30%, 6σ apart": humps(0.3, 6),
    "equal humps, 20σ apart": humps(0.5, 20),
}
# Five seeds all miss the smaller hump 17% of the time, and then nothing in them shows it.
UNSEEN = {"humps of 70% and 30%, 20σ apart": humps(0.3, 20)}
SEEDS = 5, 6, 7, 8, 10, 20, 50


def coverage(draw, seeds, trials):
    """The share of intervals that hold the truth, and their mean width."""
    dice = np.random.default_rng(0)
    truth = interquartile_mean(draw(dice, 400_000))
    band = interval_band(draw(dice, (seeds, trials)))
    return np.mean((band.low <= truth) & (truth <= band.high)), np.mean(band.high - band.low)


if __name__ == "__main__":
    print("| seeds", *SEEDS, sep=" | ", end=" |\n")
    for name, draw in (SHAPES | UNSEEN).items():
        cells = (f"{100 * coverage(draw, seeds, 20_000)[0]:.1f}" for seeds in SEEDS)
        print(f"| {name}", *cells, sep=" | ", end=" |\n")
