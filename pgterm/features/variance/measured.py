"""The answer for a real run: freeze its networks at one update, and draw many batches.

The true gradient is itself sampled. ‖mean‖² of noisy vectors is too large by their variance over
their number, but products of *different* samples have no such excess, so every figure here is built
from those. Intervals are the jackknife's.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.config.schedules import settings_at
from pgterm.errors import Progress, UsageError
from pgterm.features.variance import knockout
from pgterm.features.variance.estimators import rows_for
from pgterm.features.variance.records import (
    LONGEST_UNASKED_RACE,
    Advice,
    Measured,
    Measurement,
    MeasureRequest,
    Race,
    Sampled,
)
from pgterm.kernels import rng
from pgterm.kernels.arrays import Floats
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.losses import Loss
from pgterm.machine import memory_bytes
from pgterm.runs.rewind import Rewinder
from pgterm.stats.seeds import Z_95, Numbers
from pgterm.store.log import SessionLog
from pgterm.training.trainer import Trainer

REFERENCE_TIMES = 4  # the reference has this many batches for each that is measured
_BATCH_FACTORS = (0.25, 1, 4, 16)


class Jackknifed(NamedTuple):
    """A figure from all the samples, then without each batch, and without each reference batch."""

    values: Numbers
    batches: int

    @property
    def value(self) -> float:
        """The figure from all the samples."""
        return float(self.values[0])

    @property
    def margin(self) -> float:
        """Half of its 95% interval."""
        parts = np.split(self.values[1:], [self.batches])
        return Z_95 * math.sqrt(sum((len(part) - 1) * part.var() for part in parts))


def _own_products(samples: Numbers) -> tuple[Numbers, Numbers]:
    """E‖g‖² and ‖E g‖²: from all the samples, and then without each."""
    count = len(samples)
    squares = np.einsum("ij,ij->i", samples, samples)
    total = samples.sum(axis=0)
    with_others = samples @ total - squares
    all_pairs = total @ total - squares.sum()
    mean_square = np.append(squares.mean(), (squares.sum() - squares) / (count - 1))
    pairs = np.append(all_pairs / count, (all_pairs - 2 * with_others) / (count - 2)) / (count - 1)
    return mean_square, pairs


class Reference:
    """Samples of an unbiased gradient, a row each, which stand in for the true one."""

    def __init__(self, samples: Numbers) -> None:
        self.samples = samples
        squares, self.signal = _own_products(samples)
        self.noise = float(squares[0] - self.signal[0]) / len(samples)

    def gradient_sq(self, batches: int) -> Jackknifed:
        """‖∇J‖², in the form that combines with a figure from that many batches."""
        values = np.concatenate([np.full(batches + 1, self.signal[0]), self.signal[1:]])
        return Jackknifed(values, batches)


class GradientStatistics:
    """The statistics of one batch's gradient g, given samples of it and the reference r."""

    def __init__(self, samples: Numbers, reference: Reference) -> None:
        self._batches = len(samples)
        theirs = reference.samples
        self._square, self._signal = (
            np.append(each, np.full(len(theirs), each[0])) for each in _own_products(samples)
        )
        self._truth = reference.gradient_sq(len(samples)).values
        dots = samples @ theirs.mean(axis=0), theirs @ samples.mean(axis=0)
        without = ((each.sum() - each) / (len(each) - 1) for each in dots)
        self._along = np.concatenate([[dots[0].mean()], *without])  # E g · r

    def _figure(self, values: Numbers) -> Jackknifed:
        return Jackknifed(values, self._batches)

    @property
    def variance(self) -> Jackknifed:
        """E‖g‖² − ‖E g‖²."""
        return self._figure(self._square - self._signal)

    @property
    def bias_sq(self) -> Jackknifed:
        """‖E g − r‖²."""
        return self._figure(self._signal - 2 * self._along + self._truth)

    def mse(self, times_the_batch: float = 1) -> Jackknifed:
        """The mean squared error, at some multiple of the batch size."""
        return self._figure(self.bias_sq.values + self.variance.values / times_the_batch)

    @property
    def snr(self) -> Jackknifed:
        """The signal-to-noise ratio: ‖E g‖² over the variance."""
        with np.errstate(all="ignore"):
            return self._figure(self._signal / self.variance.values)

    @property
    def cosine(self) -> Jackknifed:
        """E g · r, over the root mean square lengths of the two."""
        with np.errstate(all="ignore"):
            return self._figure(self._along / np.sqrt(self._square * self._truth))


def _gradients(trainer: Trainer, key: int, configs: Iterable[RunConfig]) -> Iterator[Floats]:
    """Each config's policy gradient on one new batch of whole episodes, in units of return."""
    batch = trainer.play(key, trainer.config.batch_size, as_in_training=True)
    loaded = {}
    for config in configs:
        kind = config.method.bootstraps  # nothing else changes the values
        if kind not in loaded:
            loaded[kind] = trainer.load(batch, config)
        trajectories, samples = loaded[kind]
        advantages, _ = trainer.estimating.estimate(
            config, trajectories, batch.rollout, trainer.iteration, remember=False
        )
        loss = Loss(losses.POLICY_GRADIENT)
        gradient, _ = trainer.policy.gradient(loss, samples._replace(targets=advantages))
        yield -trainer.reward_scale * gradient


def answer(request: MeasureRequest) -> Iterator[Progress | Measurement]:
    """Yield each estimator's measured bias and variance, and the verdict of a race."""
    with contextlib.closing(Rewinder(SessionLog(request.session), request.permit)) as run:
        run.log.require_update(request.update)
        rewound = yield from run.go_to(request.update)
        trainer = run.trainer
        now = settings_at(run.config, trainer.iteration, trainer.env_steps)
        rows, left_out = rows_for(now, request.gae_lambdas, request.permit, request.estimator_args)
        stream = rng.stream(request.seed, rng.Purpose.MEASURING, trainer.iteration)
        unbiased = "baseline" if "baseline" in rows else "reward-to-go"
        batches, more = request.batches, REFERENCE_TIMES * request.batches
        size = len(trainer.policy.parameters())
        if 8 * size * (len(rows) * batches + 2 * more) > memory_bytes() / 2:
            raise UsageError("that many gradients would not fit in memory: lower --batches")
        ours, theirs = np.empty((len(rows), batches, size)), np.empty((more, size))
        for index in range(batches + more):
            yield Progress("Drawing batches", index, batches + more)
            key = rng.substream(stream, index + 1)
            if index < batches:
                ours[:, index] = list(_gradients(trainer, key, rows.values()))
            else:
                (theirs[index - batches],) = _gradients(trainer, key, [rows[unbiased]])

    reference = Reference(theirs)
    figures = {
        name: GradientStatistics(samples, reference)
        for name, samples in zip(rows, ours, strict=True)
    }
    gradient_sq = reference.gradient_sq(batches)
    # A cosine needs a direction: one well clear of the noise, which the other batches bear out.
    has_direction = (
        gradient_sq.value > 1.5 * gradient_sq.margin and figures[unbiased].cosine.value > 0
    )
    cosines = {
        name: each.cosine
        for name, each in figures.items()
        if has_direction and _is_known(each.cosine)
    }
    seconds = knockout.expected_seconds(request.as_race(), run.log)
    wants_race = seconds <= LONGEST_UNASKED_RACE if request.race is None else request.race
    raced = None
    if seconds and wants_race:
        for news in request.as_race().answer():
            if isinstance(news, Race):
                raced = news
            else:
                yield news
    verdict = raced.verdict if raced else None
    lambdas = {name: x.gae_lambda for name, x in rows.items() if "gae_lambda" in x.method.options}
    yield Measurement(
        recommended=verdict.winner if verdict and verdict.decisive else None,
        race=replace(raced, curves={}) if raced else None,
        race_seconds=seconds,
        update=request.update,
        matches_log=rewound.first_difference is None,
        batch_size=run.config.batch_size,
        batches=batches,
        reference=unbiased,
        reference_batches=more,
        gradient_sq=_measured(gradient_sq),
        reference_noise=reference.noise,
        estimators=[
            Sampled(
                name=name,
                gae_lambda=lambdas.get(name),
                variance=_measured(each.variance),
                bias_sq=_measured(each.bias_sq),
                mse=_measured(each.mse()),
                snr=_measured(each.snr) if _is_known(each.snr) else None,
                cosine=_measured(cosines[name]) if name in cosines else None,
            )
            for name, each in figures.items()
        ],
        left_out=left_out,
        advice=[_advice(figures, run.config.batch_size, factor) for factor in _BATCH_FACTORS],
        best_aimed=_least_and_tied(
            {name: each._replace(values=-each.values) for name, each in cosines.items()}
        ),
    )


def _is_known(figure: Jackknifed) -> bool:
    return bool(np.isfinite(figure.values).all())


def _measured(figure: Jackknifed) -> Measured:
    return Measured(figure.value, figure.value - figure.margin, figure.value + figure.margin)


def _least_and_tied(figures: dict[str, Jackknifed]) -> list[str]:
    """The name of the least figure, and then of any that are within noise of it.

    All saw the same batches and reference, so most of the noise cancels in their differences.
    """
    order = sorted(figures, key=lambda name: figures[name].value)
    tied = []
    for name in order:
        gap = figures[name]._replace(values=figures[name].values - figures[order[0]].values)
        if gap.value <= gap.margin:
            tied.append(name)
    return tied


def _advice(figures: dict[str, GradientStatistics], batch_size: int, factor: float) -> Advice:
    errors = {name: each.mse(factor) for name, each in figures.items()}
    best, *tied = _least_and_tied(errors)
    return Advice(math.ceil(batch_size * factor), best, tied, errors[best].value)
