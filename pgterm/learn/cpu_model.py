"""One network on the CPU, with its optimiser and each thread's scratch space."""

import numpy as np

from pgterm.kernels import descent, mlp
from pgterm.kernels.adam import new_adam
from pgterm.kernels.arrays import Doubles, Floats, Ints, aligned_zeros
from pgterm.kernels.descent import Schedule, Shared
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.network import Shape, new_network, positions
from pgterm.kernels.team import SECONDS_PER_WEIGHT, Team
from pgterm.store.checkpoints import Arrays


class CpuModel:
    def __init__(self, shape: Shape, team: Team, epsilon: float = 1e-8) -> None:
        self.network = new_network(shape)
        self._team, self.epsilon = team, epsilon
        self._positions = positions(self.network)
        self._adam = new_adam(self.network.weights, epsilon)
        self._scratch = [
            (mlp.new_activations(self.network), mlp.new_deltas(self.network))
            for _ in range(team.size)
        ]
        self._gradients = aligned_zeros(0, *self.network.weights.shape)

    @property
    def steps(self) -> int:
        """Gradient steps taken so far."""
        return int(self._adam.steps[0])

    def parameters(self) -> Floats:
        return self.network.weights.take(self._positions)

    def set_parameters(self, parameters: Floats) -> None:
        self.network.weights.put(self._positions, parameters)
        mlp.refresh(self.network)

    def seconds_for(self, passes: int) -> float:
        """Roughly what this many one-sample forward passes cost."""
        return passes * self.network.weights.size * SECONDS_PER_WEIGHT

    def predict(self, observations: Floats, rows: Ints) -> Floats:
        """The raw outputs for some rows of `observations`."""
        outputs = np.empty((len(rows), self.network.shape.outputs), np.float32)
        threads = self._team.worth(self.seconds_for(len(rows)), len(rows))
        parts = iter(range(threads))

        def work(rank: int) -> None:
            for part in parts:
                span = slice(len(rows) * part // threads, len(rows) * (part + 1) // threads)
                activations, _ = self._scratch[rank]
                mlp.predict(self.network, activations, observations, rows[span], outputs[span])

        self._team.run(threads, work)
        return outputs

    def prepare(self, schedule: Schedule) -> Shared:
        """Set up a descent, for any number of threads to `descend` on."""
        chunks = descent.chunk_count(schedule.order.shape[1], schedule.minibatches)
        if chunks > len(self._gradients):
            self._gradients = aligned_zeros(chunks, *self.network.weights.shape)
        return descent.new_shared(self._gradients[:chunks], schedule)

    def descend(
        self, rank: int, loss: Loss, samples: Samples, schedule: Schedule, shared: Shared
    ) -> None:
        descent.descend(
            self.network, self._adam, loss, samples, schedule, shared, *self._scratch[rank]
        )

    def descend_alone(self, loss: Loss, samples: Samples, schedule: Schedule) -> Doubles:
        """A whole descent on this model's own threads. Returns each step's report."""
        shared = self.prepare(schedule)
        threads = self._team.worth(self.seconds_for(3 * schedule.order.size), len(shared.gradients))
        self._team.run(threads, lambda rank: self.descend(rank, loss, samples, schedule, shared))
        return descent.reports_made(shared)

    def gradient(self, loss: Loss, samples: Samples) -> Floats:
        """Of the mean loss, in the order of `parameters`. No weight moves, but Adam does."""
        rows = np.arange(len(samples.targets))
        self.descend_alone(loss, samples, Schedule(rows[np.newaxis], 1, 1, 0.0))
        return np.asarray(self._gradients[0].take(self._positions))

    def copy(self) -> "CpuModel":
        twin = CpuModel(self.network.shape, self._team, self.epsilon)
        twin.restore("", self.state(""))
        twin.network.scaler[:] = self.network.scaler
        return twin

    def state(self, role: str) -> Arrays:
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
