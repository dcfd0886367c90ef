"""Answering for a real run: freeze its networks at one update, and draw many batches."""

import contextlib
import math
import operator
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.errors import UsageError
from pgterm.kernels import losses, rng
from pgterm.kernels.arrays import Floats
from pgterm.kernels.losses import Loss
from pgterm.learn.rewind import Rewinder
from pgterm.machine import memory_bytes
from pgterm.reports.messages import Progress
from pgterm.reports.variance import Advice, Measured, Measurement, MeasureRequest, Sampled
from pgterm.stats.gradients import Figures, Jackknifed, Reference
from pgterm.store.log import SessionLog

REFERENCE_TIMES = 4  # the reference has this many batches for each that is measured
_BATCH_FACTORS = (0.25, 1, 4, 16)


def _rivals(config: RunConfig, lambdas: tuple[float, ...]) -> dict[str, RunConfig]:
    rivals = {name: replace(config, estimator=name) for name in ("reinforce", "reward-to-go")}
    if config.method.has_critic:
        rivals["baseline"] = replace(config, estimator="baseline")
        rivals[f"n-step {config.n_step}"] = replace(config, estimator="n-step")
        rivals |= {
            f"gae {each:g}": replace(config, estimator="gae", gae_lambda=each) for each in lambdas
        }
    return rivals


class _Frozen:
    def __init__(self, run: Rewinder, seed: int) -> None:
        self._run, self._policy = run, run.witness.policy_copy()
        self._stream = rng.stream(seed, rng.Purpose.MEASURING, run.trainer.iteration)
        self._drawn = 0

    def gradients(self, rivals: list[RunConfig]) -> list[Floats]:
        """Each one's ascent direction on one new batch of whole episodes, in units of return."""
        run, trainer = self._run, self._run.trainer
        self._drawn += 1
        batch = trainer.play(rng.substream(self._stream, self._drawn), run.config.batch_size)
        scale, gradients, scans = trainer.reward_scale, [], {}
        for rival in rivals:
            trainer.config, kind = rival, rival.method.bootstraps
            if kind not in scans:
                scans[kind] = run.witness.load(
                    batch.tape,
                    batch.tape.rewards / scale,
                    rival.discount,
                    trainer.bootstrapped(batch),
                )
            samples = run.witness.samples(
                batch.tape, rival.method.credit(scans[kind], rival).advantages
            )
            gradients.append(-scale * self._policy.gradient(Loss(losses.POLICY_GRADIENT), samples))
        return gradients


def answer(request: MeasureRequest) -> Iterator[Progress | Measurement]:
    with contextlib.closing(Rewinder(SessionLog(request.session), request.env)) as run:
        run.log.require_update(request.update)
        standing = yield from run.go_to(request.update)
        rivals, frozen = _rivals(run.config, request.gae_lambdas), _Frozen(run, request.seed)
        unbiased = "baseline" if "baseline" in rivals else "reward-to-go"
        batches, more = request.batches, REFERENCE_TIMES * request.batches
        size = len(run.witness.parameters()["policy"])
        if 8 * size * (len(rivals) * batches + 2 * more) > memory_bytes() / 2:
            raise UsageError("that many gradients would not fit in memory: lower --batches")
        ours, theirs = np.empty((len(rivals), batches, size)), np.empty((more, size))
        for index in range(batches + more):
            yield Progress("Drawing batches", index, batches + more)
            if index < batches:
                ours[:, index] = frozen.gradients([*rivals.values()])
            else:
                (theirs[index - batches],) = frozen.gradients([rivals[unbiased]])

    reference = Reference(theirs)
    figures = {
        name: Figures(samples, reference) for name, samples in zip(rivals, ours, strict=True)
    }
    gradient_sq = reference.gradient_sq(batches)
    # A cosine needs a direction: one well clear of the noise, which the other batches bear out.
    aimable = gradient_sq.value > 1.5 * gradient_sq.margin and figures[unbiased].cosine.value > 0
    cosines = {
        name: each.cosine for name, each in figures.items() if aimable and _is_known(each.cosine)
    }
    yield Measurement(
        update=request.update,
        matches_log=standing.first_difference is None,
        batch_size=run.config.batch_size,
        batches=batches,
        reference=unbiased,
        reference_batches=more,
        gradient_sq=_measured(gradient_sq),
        reference_noise=reference.noise,
        estimators=[
            Sampled(
                name,
                rivals[name].gae_lambda if rivals[name].estimator == "gae" else None,
                _measured(each.variance),
                _measured(each.bias_sq),
                _measured(each.mse()),
                _measured(each.snr) if _is_known(each.snr) else None,
                _measured(cosines[name]) if name in cosines else None,
            )
            for name, each in figures.items()
        ],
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
    """All saw the same batches and reference, so most of the noise cancels in their differences."""
    order = sorted(figures, key=lambda name: figures[name].value)
    gaps = {name: figures[name].combined(figures[order[0]], operator.sub) for name in order}
    return [name for name, gap in gaps.items() if gap.value <= gap.margin]


def _advice(figures: dict[str, Figures], batch_size: int, factor: float) -> Advice:
    errors = {name: each.mse(factor) for name, each in figures.items()}
    best, *tied = _least_and_tied(errors)
    return Advice(math.ceil(batch_size * factor), best, tied, errors[best].value)
