"""One update as the trainer made it, and each step's part in it."""

import functools
import math
from typing import Any

import numpy as np

from pgterm.envs.players import Batch
from pgterm.kernels import losses, rng, tape
from pgterm.kernels.arrays import Doubles, Floats, Ints
from pgterm.kernels.losses import Loss
from pgterm.learn.rewind import Rewinder
from pgterm.reports.inspection import Episode, Epoch, Layer, Outcome, Step
from pgterm.studies.inspector import slopes

_ENDINGS: dict[int, Any] = {
    tape.TERMINATED: "terminated",
    tape.TIME_LIMIT: "time limit",
    tape.CUT: "cut",
}
_EPISODES_SCORED, _MOST_STEPS_SCORED = 2, 5000  # that many at the time limit, and more if shorter


def angle_between(one: Floats, other: Floats) -> float | None:
    """In degrees. A vector of zeros has no direction."""
    a, b = one.astype(np.float64), other.astype(np.float64)
    lengths = float(np.linalg.norm(a) * np.linalg.norm(b))
    return math.degrees(math.acos(np.clip(a @ b / lengths, -1, 1))) if lengths else None


def score(run: Rewinder) -> float:
    """The trainer's policy as it stands, always from the same starts and with the same dice."""
    steps = min(_EPISODES_SCORED * run.env.time_limit, _MOST_STEPS_SCORED)
    key = rng.substream(rng.stream(run.config.seed, rng.Purpose.EVALUATION), -1)
    run.env.renew_evaluation()
    return float(run.trainer.play(key, steps).returns.mean())


class Dissection:
    """Making one has the rewound trainer learn from the batch."""

    def __init__(self, run: Rewinder, batch: Batch) -> None:
        seen, self._spaces, self._batch = run.witness, run.env.spaces, batch
        self._origin = 0 if run.env.origin is None else run.env.origin
        seen.watching = True
        figures = run.trainer.learn(batch)
        seen.watching = False
        self.digest: str = figures["policy_digest"]
        self._job, self._after = seen.job, seen.policy_after
        self._trajectories, self._advantages = seen.trajectories, seen.credit.advantages
        self._scale = run.trainer.reward_scale
        self._has_critic = run.trainer.config.method.has_critic

        before, samples = self._job.model, self._job.samples
        # At the policy that played the batch every ratio is 1, so PPO's gradient is this one too.
        self.gradient = -before.copy().gradient(Loss(losses.POLICY_GRADIENT), samples)
        self._step = self._after.parameters() - before.parameters()
        self.outcome = Outcome(
            run.trainer.config.estimator,
            figures["learning_rate"],
            float(np.linalg.norm(self.gradient.astype(np.float64))),
            float(np.linalg.norm(self._step.astype(np.float64))),
            angle_between(self._step, self.gradient),
            figures["kl"],
            score(run),
        )

    @functools.cached_property
    def pushes(self) -> Doubles:
        """Each step's share of the gradient, measured along the gradient. They add up to 1."""
        samples, norm = self._job.samples, self.outcome.grad_norm
        if not norm:
            return np.zeros(len(samples.targets))
        along = slopes.slopes_along(self._job.model, self._spaces, samples, self.gradient / norm)
        return samples.targets * along / (len(along) * norm)

    def layers(self) -> list[Layer]:
        shape = self._after.network.shape
        names = [*(f"hidden {n + 1}" for n in range(shape.depth)), "output", "log std"]
        parts = zip(
            names,
            slopes.by_layer(shape, self.gradient),
            slopes.by_layer(shape, self._step),
            strict=False,
        )
        return [
            Layer(name, *(float(np.linalg.norm(each)) for each in pair)) for name, *pair in parts
        ]

    def spread(self) -> dict[str, Any]:
        """How a Gaussian policy moved."""
        samples = self._job.samples
        if not self._spaces.gaussian:
            return dict.fromkeys(("std_before", "std_after", "mean_shift"))
        means = slopes.outputs_of(self._after, self._spaces, samples.observations)
        return {
            "std_before": (samples.spread[1] * self._spaces.unit).tolist(),
            "std_after": (self._after.network.spread[1] * self._spaces.unit).tolist(),
            "mean_shift": math.sqrt(np.mean(((means - samples.outputs) / samples.spread[1]) ** 2)),
        }

    def epochs(self) -> list[Epoch]:
        """PPO's descent again, on a copy, pausing after each pass."""
        before, loss, samples, schedule = self._job
        model, epochs = before.copy(), list[Epoch]()
        for index in range(schedule.epochs if loss.kind != losses.POLICY_GRADIENT else 0):
            order, steps_before = schedule.order[[index % len(schedule.order)]], model.steps
            model.descend_alone(loss, samples, schedule._replace(order=order, epochs=1))
            logs = (
                slopes.log_probabilities(model, self._spaces, samples) - samples.log_probabilities
            )
            ratios = np.exp(logs.clip(max=50))
            outside = abs(ratios - 1) > loss.clip
            silenced = (
                outside & ((ratios - 1) * samples.targets > 0) & (loss.kind == losses.CLIPPED)
            )
            quantiles = np.quantile(ratios, [0, 0.05, 0.5, 0.95, 1]).tolist()
            kl = float(np.mean(ratios - 1 - logs))
            epochs.append(
                Epoch(
                    model.steps - steps_before,
                    quantiles,
                    float(outside.mean()),
                    float(silenced.mean()),
                    kl,
                )
            )
            if epochs[-1].steps < schedule.minibatches:  # --target-kl ended it
                break
        return epochs

    def episodes(self) -> list[Episode]:
        recorded, ends = self._batch.tape, self._batch.ends
        starts, lengths = np.append(0, ends[:-1] + 1), np.diff(ends, prepend=-1)
        columns = (
            lengths.tolist(),
            recorded.returns[ends].tolist(),
            [_ENDINGS[each] for each in recorded.endings[ends].tolist()],
            (np.add.reduceat(self._job.samples.targets, starts) / lengths).tolist(),
            np.add.reduceat(self.pushes, starts).tolist(),
        )
        return [Episode(index, *row) for index, row in enumerate(zip(*columns, strict=True))]

    def rows_of(self, episode: int) -> Ints:
        ends = self._batch.ends
        return np.arange(ends[episode - 1] + 1 if episode else 0, ends[episode] + 1)

    def steps(self, rows: Ints) -> list[Step]:
        recorded = self._batch.tape
        ends = self._batch.ends
        scans = self._trajectories
        samples = self._job.samples
        episodes = ends.searchsorted(rows)
        chosen = samples._replace(
            observations=samples.observations[rows], actions=samples.actions[rows]
        )
        after = slopes.log_probabilities(self._after, self._spaces, chosen)

        def of_critic(values: Doubles) -> list[float | None]:
            return (values[rows] * self._scale).tolist() if self._has_critic else [None] * len(rows)

        columns = (
            episodes.tolist(),
            (recorded.lengths[ends[episodes]] - 1 - (ends[episodes] - rows)).tolist(),
            (chosen.observations + self._origin).tolist(),
            self._spaces.in_env_units(chosen.actions).tolist(),
            *(
                np.exp(logs.clip(max=700), dtype=np.float64).tolist()
                for logs in (samples.log_probabilities[rows], after)
            ),
            recorded.rewards[rows].tolist(),
            (scans.reward_to_go()[rows] * self._scale).tolist(),
            of_critic(scans.values),
            of_critic(scans.gae(0.0)),
            (self._advantages[rows] * self._scale).tolist(),
            samples.targets[rows].tolist(),
            self.pushes[rows].tolist(),
        )
        return [Step(*row) for row in zip(*columns, strict=True)]
