"""The walkthrough's trainer. It stays in the worker, so that the next update costs only itself."""

import functools
from collections.abc import Iterator

import numpy as np

from pgterm.config import RunConfig, configure
from pgterm.errors import Progress
from pgterm.features.inspector.analysis import Dissection, make_update, trial_return
from pgterm.features.play.scenery import cart_pole
from pgterm.features.variance.tasks import softmax_rows
from pgterm.features.walkthrough.records import SETTINGS, Walk, WalkRequest, Weight
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.adam import BETA_1, BETA_2
from pgterm.runs.run import checked_environment
from pgterm.training.models import Model
from pgterm.training.trainer import Trainer

_DECAYS = np.array([[BETA_1], [BETA_2]])
_SPINS = np.linspace(-2, 2, 41)


def _config(estimator: str) -> RunConfig:
    return configure(estimator=estimator, **SETTINGS)  # type: ignore[arg-type]


def _right_by_spin(policy: Model) -> list[float]:
    """π(right) at each angular velocity of the pole, with the other inputs at 0."""
    observations = np.zeros((len(_SPINS), 4), np.float32)
    observations[:, 3] = _SPINS
    logits = policy.forward(observations, np.arange(len(_SPINS))).astype(np.float64)
    return [float(right) for _, right in softmax_rows(logits)]


class _Walker:
    """A trainer with a critic, which learns in the updates whose estimator uses it."""

    def __init__(self) -> None:
        config = _config("gae")
        self.env = checked_environment(config)
        self.trainer = Trainer(config, self.env, ThreadPool(1))
        self._history: tuple[str, ...] = ()
        self._states = [self.trainer.state()]
        self._returns: list[float] = []

    def go_to(self, history: tuple[str, ...]) -> Iterator[Progress]:
        """Bring the trainer to the state after these updates, reusing those already made."""
        same = 0
        while same < min(len(history), len(self._history)) and history[same] == self._history[same]:
            same += 1
        del self._states[same + 1 :], self._returns[same:]
        self._history = history[:same]
        self.trainer.restore(self._states[same])
        for estimator in history[same:]:
            yield Progress("Training", len(self._history) - same, len(history) - same)
            batch = self.trainer.collect()
            self.trainer.learn(batch, _config(estimator))
            self._history += (estimator,)
            self._states.append(self.trainer.state())
            self._returns.append(float(batch.returns.mean()))

    def walk(self, request: WalkRequest) -> Walk:
        trainer = self.trainer
        config = _config(request.estimator)
        before = trial_return(trainer, self.env)
        batch = trainer.collect()
        update = make_update(trainer, self.env, batch, config)
        parts = Dissection(update, batch, self.env, config)
        samples = update.trace.samples
        rows = parts.rows_of(min(request.episode, len(parts.episodes) - 1))
        steps = parts.steps(rows)
        # Along the bias of the logit of "right", ∇ ln π is what it is along that logit.
        terms = samples.targets * (samples.actions[:, 0] - np.exp(samples.outputs[:, 1]))
        return Walk(
            request=request,
            returns=[*self._returns, float(batch.returns.mean())],
            episodes=parts.episodes,
            bias_terms=np.add.reduceat(terms, np.append(0, batch.ends[:-1] + 1)).tolist(),
            steps=steps,
            scenes=[cart_pole(step.observation, step.action[0]) for step in steps],
            opened=parts.opened(int(rows[min(request.t, len(rows) - 1)])),
            weights=self._weights(update.gradient.astype(np.float64), update.before.parameters()),
            outcome=update.outcome,
            return_before=before,
            policy_digest=update.trace.figures["policy_digest"],
            spins=_SPINS.tolist(),
            right_before=_right_by_spin(update.before),
            right_after=_right_by_spin(update.after),
        )

    def _weights(self, gradient: Doubles, before: np.ndarray) -> list[Weight]:
        """The two output biases, and some weights from the largest gradient to a small one."""
        state = self.trainer.state()
        last = len(gradient) - 1
        mean, square = state["policy_adam"] / (1 - _DECAYS ** state["policy_adam_steps"].item())
        by_size = np.argsort(-abs(gradient[:-2]))
        ranks = np.unique(np.geomspace(1, len(by_size) * 0.9, 24).astype(int)) - 1
        ranks = [ranks[0], ranks[-1], *ranks[1:-1]]
        names = {last: "bias of right", last - 1: "bias of left"}
        names |= {int(by_size[rank]): f"weight {by_size[rank]}" for rank in ranks}
        return [
            Weight(
                name,
                float(gradient[at]),
                -float(mean[at]),  # Adam descends the loss, which is the return negated
                float(np.sqrt(square[at])),
                float(state["policy"][at] - before[at]),
                float(before[at]),
            )
            for at, name in names.items()
        ]


_walker = functools.cache(_Walker)


def answer(request: WalkRequest) -> Iterator[Progress | Walk]:
    """Train as far as the request's history, and yield the next update."""
    yield from _walker().go_to(request.history)
    yield _walker().walk(request)
