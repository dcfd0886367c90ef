"""The walkthrough's trainer. It stays in the worker, so that the next update costs only itself."""

from collections.abc import Iterator

import numpy as np

from pgterm.config import RunConfig, configure
from pgterm.errors import Progress
from pgterm.features.inspector.analysis import Dissection, make_update, trial_return
from pgterm.features.play.scenery import cart_pole
from pgterm.features.walkthrough.records import SETTINGS, Walk, WalkRequest, Weight
from pgterm.kernels.arrays import Doubles
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.runs.run import checked_environment
from pgterm.training.models import Model
from pgterm.training.trainer import Trainer

_DECAYS = np.array([[0.9], [0.999]])  # Adam's β₁ and β₂
_SPINS = np.linspace(-2, 2, 41)


def _config(estimator: str) -> RunConfig:
    return configure(estimator=estimator, **SETTINGS)  # type: ignore[arg-type]


def _right_by_spin(policy: Model) -> list[float]:
    observations = np.zeros((len(_SPINS), 4), np.float32)
    observations[:, 3] = _SPINS
    left, right = policy.forward(observations, np.arange(len(_SPINS))).astype(np.float64).T
    return [*((1 + np.tanh((right - left) / 2)) / 2).tolist()]


class _Walker:
    """A trainer with a critic, which learns in the updates whose estimator uses it."""

    def __init__(self) -> None:
        self.env = checked_environment(config := _config("gae"))
        self.trainer = Trainer(config, self.env, ThreadPool(1))
        self._history: tuple[str, ...] = ()
        self._states, self._returns = [self.trainer.state()], list[float]()

    def go_to(self, history: tuple[str, ...]) -> Iterator[Progress]:
        """Stand after these updates, keeping those that were already made the same way."""
        pairs = enumerate(zip(history, self._history, strict=False))
        same = next((at for at, (a, b) in pairs if a != b), min(len(history), len(self._history)))
        del self._states[same + 1 :], self._returns[same:]
        self._history = history[:same]
        self.trainer.restore(self._states[same])
        for estimator in history[same:]:
            yield Progress("Training", len(self._history) - same, len(history) - same)
            self.trainer.learn(batch := self.trainer.collect(), _config(estimator))
            self._history += (estimator,)
            self._states.append(self.trainer.state())
            self._returns.append(float(batch.returns.mean()))

    def walk(self, request: WalkRequest) -> Walk:
        trainer, config = self.trainer, _config(request.estimator)
        before, batch = trial_return(trainer, self.env), trainer.collect()
        update = make_update(trainer, self.env, batch, config)
        parts, samples = Dissection(update, batch, self.env, config), update.trace.samples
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
        state, last = self.trainer.state(), len(gradient) - 1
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


_walker: _Walker | None = None


def answer(request: WalkRequest) -> Iterator[Progress | Walk]:
    """Train as far as the request's history, and yield the next update."""
    global _walker
    _walker = _walker or _Walker()
    yield from _walker.go_to(request.history)
    yield _walker.walk(request)
