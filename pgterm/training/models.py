"""A network and its optimiser, as the trainer and the update rules use them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels.arrays import Doubles, Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import descent, fisher, losses, one_hot, passes
from pgterm.kernels.nn.adam import new_adam
from pgterm.kernels.nn.building import new_network
from pgterm.kernels.nn.descent import Schedule, Shared
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.network import Network, new_workspace
from pgterm.kernels.nn.sequences import NO_MEMORY, Memory, share_of
from pgterm.kernels.nn.shape import Shape
from pgterm.store.checkpoints import Arrays
from pgterm.training.shapes import first_parameters, shapes


class StepReport(NamedTuple):
    """Means over the samples of one gradient step, measured before it. `losses.py` defines them."""

    loss: float
    entropy: float
    gradient_norm: float
    gradient_variance: float = math.nan  # if the step was told its independent parts
    # These four are measured only on PPO's losses.
    approx_kl: float = 0.0
    clip_fraction: float = 0.0
    surrogate: float = 0.0
    clipped_surrogate: float = 0.0

    @classmethod
    def mean_of(cls, reports: Doubles) -> "StepReport":
        """The mean of some of the rows that `Model.descend` returns."""
        means = (reports.sum(axis=0) / len(reports)).tolist()
        return cls(
            loss=means[losses.LOSS],
            entropy=means[losses.ENTROPY],
            gradient_norm=means[descent.GRADIENT_NORM],
            gradient_variance=means[descent.GRADIENT_VARIANCE],
            approx_kl=means[losses.APPROX_KL],
            clip_fraction=means[losses.CLIP_FRACTION],
            surrogate=means[losses.SURROGATE],
            clipped_surrogate=means[losses.CLIPPED_SURROGATE],
        )


class Model:
    """A network and its Adam state. `descend`, `apply` and `set_parameters` change its weights.

    A gradient, a direction or a step is a vector in the order of `parameters()`.
    """

    def __init__(self, shape: Shape, pool: ThreadPool, epsilon: float = 1e-8) -> None:
        self.shape, self._pool, self.epsilon = shape, pool, epsilon
        self.network, self._positions = new_network(shape)
        self._adam = new_adam(self.network.weights, epsilon)
        self._workspaces = [new_workspace(self.network) for _ in range(pool.size)]
        self._gradients = self._parts = aligned_zeros(0, len(self.network.weights))

    @property
    def steps(self) -> int:
        """How many steps Adam has taken."""
        return int(self._adam.steps[0])

    def parameters(self) -> Floats:
        """The weights as one vector: each layer's weights and biases, then any log-stds."""
        return self.network.weights.take(self._positions)

    def set_parameters(self, parameters: Floats) -> None:
        self.network.weights.put(self._positions, parameters)
        passes.refresh(self.network)

    def set_scaler(self, scaler: Floats) -> None:
        """Change how its inputs are centred, scaled and clipped."""
        self.network.scaler[:] = scaler
        if self.shape.one_hot:
            passes.refresh(self.network)

    def forward(self, observations: Floats, rows: Ints, memory: Memory = NO_MEMORY) -> Floats:
        """The outputs at some steps of a batch: a Gaussian's means and then logits, or values."""
        return self.forward_with_states(observations, rows, memory)[0]

    def forward_with_states(
        self, observations: Floats, rows: Ints, memory: Memory = NO_MEMORY
    ) -> tuple[Floats, Floats]:
        """`forward`'s outputs, and the network's memory after each of the steps."""
        assert memory.states.shape[1] == self.network.memory
        outputs = np.empty((len(rows), self.shape.outputs), np.float32)
        states = np.empty((len(rows), self.network.memory), np.float32)
        network = self.network

        def work(rank: int) -> None:
            own = self._workspaces[rank]
            for share in shares:
                passes.predict(
                    network, own, observations, memory, rows[share], outputs[share], states[share]
                )

        with self._pool.threads_for("forward", len(rows), len(rows) // network.block) as threads:
            shares = iter([share_of(memory, rows, index, threads) for index in range(threads)])
            self._pool.run(threads, work)
        return outputs, states

    def gradient(
        self, loss: Loss, samples: Samples, cuts: Ints = descent.NO_CUTS
    ) -> tuple[Floats, StepReport]:
        """The gradient of the samples' mean loss, and what was measured on the way.

        A loss is to be lowered, so the policy gradient is the negative of this.
        """
        reports = self.descend(loss, samples, Schedule.without_a_step(len(samples.targets), cuts))
        return np.asarray(self._gradients[0].take(self._positions)), StepReport.mean_of(reports)

    def jvp(self, samples: Samples, direction: Floats) -> Doubles:
        """The Jacobian-vector product: each output's rate of change along `direction`."""
        rows = np.arange(len(samples.observations))
        changes = np.empty((len(rows), self.shape.outputs), np.float32)
        work = self._workspaces[0]
        along = self._as_network(direction)
        passes.predict_changes(
            self.network, work, samples.observations, samples.memory, rows, along, changes
        )
        return changes.astype(np.float64)

    def _as_network(self, direction: Floats) -> Network:
        """This network with a direction in place of its weights, as a `jvp` takes it."""
        weights = aligned_zeros(len(self.network.weights))
        weights.put(self._positions, direction)
        along = self.network._replace(weights=weights, when_cold=self.network.when_cold.copy())
        if self.shape.one_hot:
            one_hot.refresh(along)
        return along

    def fisher(self, samples: Samples) -> Callable[[Doubles], Doubles]:
        """The function v ↦ F v, for the Fisher matrix F of the policy that played the samples.

        That must be this one. The function is good until the weights change.
        """
        network = self.network
        count = len(samples.observations)
        chunks = descent.chunk_count(count, 1)
        kept = fisher.new_kept(network, samples)
        fisher.keep(network, samples, np.arange(count), kept, self._workspaces[0])
        sums = aligned_zeros(chunks, len(network.weights))

        def product(vector: Doubles) -> Doubles:
            length = float(abs(vector).max()) or 1.0  # so that float32 suits any scale
            direction = self._as_network((vector / length).astype(np.float32))
            sums[:] = 0
            claimed = np.zeros(1, np.int64)

            def work(rank: int) -> None:
                own = self._workspaces[rank]
                fisher.add_products(network, direction, samples.choices, kept, own, sums, claimed)

            with self._pool.threads_for("Fisher product", count, chunks) as threads:
                self._pool.run(threads, work)
            total = sums.sum(axis=0).take(self._positions)
            result: Doubles = total.astype(np.float64) * length / count
            if means := self.shape.head.means:  # each log σ has a Fisher information of 2
                result[-means:] = 2 * vector[-means:]
            return result

        return product

    def apply(self, step: Floats) -> None:
        """Add `step` to the parameters, as it is. Adam takes no part."""
        self.set_parameters(self.parameters() + step)

    def descend(self, loss: Loss, samples: Samples, schedule: Schedule) -> Doubles:
        """Gradient, Adam and apply, fused, for a whole schedule of steps.

        Returns a row for each step, which `StepReport.mean_of` reads.
        """
        return descend_together([(self, loss, samples, schedule)], self._pool)[0]

    def _begin_descent(self, schedule: Schedule) -> Shared:
        chunks = descent.chunk_count(schedule.order.shape[1], schedule.minibatches)
        if chunks > len(self._gradients):
            self._gradients = aligned_zeros(chunks, len(self.network.weights))
        if len(schedule.cuts) and len(schedule.cuts) >= len(self._parts):
            self._parts = aligned_zeros(len(schedule.cuts) + 1, len(self.network.weights))
        return descent.new_shared(self._gradients[:chunks], self._parts, schedule)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.network.weights).all())

    def copy(self) -> "Model":
        """An independent model with the same weights, Adam state and input scaling."""
        twin = Model(self.shape, self._pool, self.epsilon)
        twin.restore("", self.state(""))
        twin.set_scaler(self.network.scaler)
        return twin

    def state(self, role: str) -> Arrays:
        """The weights and Adam's state, under names that begin with `role`."""
        moments = self._adam.mean.take(self._positions), self._adam.square.take(self._positions)
        return {
            role: self.parameters(),
            f"{role}_adam": np.array(moments),
            f"{role}_adam_steps": self._adam.steps.copy(),
        }

    def restore(self, role: str, saved: Arrays) -> None:
        self.set_parameters(saved[role])
        self._adam.mean.put(self._positions, saved[f"{role}_adam"][0])
        self._adam.square.put(self._positions, saved[f"{role}_adam"][1])
        self._adam.steps[:] = saved[f"{role}_adam_steps"]


def descend_together(
    descents: Sequence[tuple[Model, Loss, Samples, Schedule]], pool: ThreadPool
) -> list[Doubles]:
    """`Model.descend` for each. Threads start on different networks, and then help each other."""
    shared = [model._begin_descent(schedule) for model, _, _, schedule in descents]

    def work(rank: int) -> None:
        for turn in range(len(descents)):
            index = (rank + turn) % len(descents)
            model, loss, samples, schedule = descents[index]
            own = model._workspaces[rank]
            descent.descend(model.network, model._adam, loss, samples, schedule, shared[index], own)

    rows = sum(schedule.order.shape[1] * schedule.epochs for _, _, _, schedule in descents)
    chunks = sum(len(each.gradients) for each in shared)
    with pool.threads_for(f"{len(descents)} descents", rows, chunks) as threads:
        pool.run(threads, work)
    return [descent.reports_made(each) for each in shared]


def new_models(
    config: RunConfig, spaces: Spaces, pool: ThreadPool, adam_epsilon: float = 1e-8
) -> dict[str, Model]:
    """A run's networks at their first weights, by role: "policy", and "critic" if it has one."""
    models = {}
    for role, shape in shapes(config, spaces).items():
        models[role] = Model(shape, pool, adam_epsilon)
        models[role].set_parameters(first_parameters(config, role, shape))
    return models
