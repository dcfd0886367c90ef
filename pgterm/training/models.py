"""The networks: a model of one, and their first weights."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats, Ints, aligned_zeros
from pgterm.kernels.compiler.thread_pool import SECONDS_PER_WEIGHT, ThreadPool
from pgterm.kernels.nn import descent, fisher, losses, mlp
from pgterm.kernels.nn.adam import new_adam
from pgterm.kernels.nn.descent import Schedule, Shared
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.network import Shape, new_network, positions
from pgterm.store.checkpoints import Arrays

_ROWS_AT_ONCE = 4096


class StepReport(NamedTuple):
    """Means over the samples of one gradient step, measured before it. `losses.py` defines them."""

    loss: float
    entropy: float
    gradient_norm: float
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
        self.network = new_network(shape)
        self._pool, self.epsilon = pool, epsilon
        self._positions = positions(self.network)
        self._adam = new_adam(self.network.weights, epsilon)
        self._scratch = [
            (mlp.new_activations(self.network), mlp.new_deltas(self.network))
            for _ in range(pool.size)
        ]
        self._gradients = aligned_zeros(0, *self.network.weights.shape)

    @property
    def steps(self) -> int:
        """How many steps Adam has taken."""
        return int(self._adam.steps[0])

    def parameters(self) -> Floats:
        """The weights as one vector: each layer's weights and biases, then any log-stds."""
        return self.network.weights.take(self._positions)

    def set_parameters(self, parameters: Floats) -> None:
        """Replace the weights."""
        self.network.weights.put(self._positions, parameters)
        mlp.refresh(self.network)

    def set_scaler(self, scaler: Floats) -> None:
        """Change how its inputs are centred, scaled and clipped."""
        self.network.scaler[:] = scaler
        if self.network.shape.one_hot:
            mlp.refresh(self.network)

    def seconds_for(self, passes: int) -> float:
        """Roughly what this many one-sample forward passes cost."""
        return passes * self.network.weights.size * SECONDS_PER_WEIGHT

    def forward(self, observations: Floats, rows: Ints) -> Floats:
        """The outputs for some rows of `observations`: logits, a Gaussian's means, or values."""
        outputs = np.empty((len(rows), self.network.shape.outputs), np.float32)
        threads = self._pool.worth(self.seconds_for(len(rows)), len(rows))
        parts = iter(range(threads))

        def work(rank: int) -> None:
            for part in parts:
                span = slice(len(rows) * part // threads, len(rows) * (part + 1) // threads)
                activations, _ = self._scratch[rank]
                mlp.predict(self.network, activations, observations, rows[span], outputs[span])

        self._pool.run(threads, work)
        return outputs

    def gradient(self, loss: Loss, samples: Samples) -> tuple[Floats, StepReport]:
        """The gradient of the samples' mean loss, and what was measured on the way.

        A loss is to be lowered, so the policy gradient is the negative of this.
        """
        # Every KL is past this limit, so the descent ends before its first step is taken.
        order = np.arange(len(samples.targets))[np.newaxis]
        reports = self.descend(loss, samples, Schedule(order, 1, 1, 0.0, max_kl=-math.inf))
        return np.asarray(self._gradients[0].take(self._positions)), StepReport.mean_of(reports)

    def jvp(self, observations: Floats, direction: Floats) -> Doubles:
        """The Jacobian-vector product: each output's rate of change along `direction`."""
        blocks = np.array_split(observations, math.ceil(len(observations) / _ROWS_AT_ONCE))
        return np.concatenate([self._jvp_of_block(block, direction) for block in blocks])

    def _jvp_of_block(self, observations: Floats, direction: Floats) -> Doubles:
        """Forward-mode differentiation: each layer's change is carried beside its values."""
        shape = self.network.shape
        layers, tangents = by_layer(shape, self.parameters()), by_layer(shape, direction)
        centre, scale, limit = self.network.scaler.astype(np.float64)
        values = ((observations - centre) * scale).clip(-limit, limit)
        change: Doubles = np.zeros_like(values)
        for index, (inputs, outputs) in enumerate(layer_sizes(shape)):
            weights, tangent = (
                flat[index][:-outputs].reshape(outputs, inputs).T for flat in (layers, tangents)
            )
            change = change @ weights + values @ tangent + tangents[index][-outputs:]
            values = values @ weights + layers[index][-outputs:]
            if index < shape.depth:
                values = values.clip(0) if shape.relu else np.tanh(values)
                change *= values > 0 if shape.relu else 1 - values * values
        return change

    def fisher(self, samples: Samples) -> Callable[[Doubles], Doubles]:
        """The function v ↦ F v, for the Fisher matrix F of the policy that played the samples.

        That must be this one. The function is good until the weights change.
        """
        network, count, direction = self.network, len(samples.observations), self.copy()
        kept, chunks = fisher.new_kept(network, count), descent.chunk_count(count, 1)
        fisher.keep(network, samples, kept, self._scratch[0][0].outputs)
        sums = aligned_zeros(chunks, *network.weights.shape)
        threads = self._pool.worth(self.seconds_for(4 * count), chunks)

        def product(vector: Doubles) -> Doubles:
            length = float(abs(vector).max()) or 1.0  # so that float32 suits any scale
            direction.set_parameters((vector / length).astype(np.float32))
            sums[:], claimed = 0, np.zeros(1, np.int64)
            given = network, direction.network, samples.choices, kept
            self._pool.run(
                threads,
                lambda rank: fisher.add_products(*given, self._scratch[rank][1], sums, claimed),
            )
            result: Doubles = (
                sums.sum(axis=0).take(self._positions).astype(np.float64) * length / count
            )
            if network.shape.gaussian:  # each log σ has a Fisher information of 2
                result[-network.shape.outputs :] = 2 * vector[-network.shape.outputs :]
            return result

        return product

    def apply(self, step: Floats) -> None:
        """Add `step` to the parameters, as it is. Adam takes no part."""
        self.set_parameters(self.parameters() + step)

    def descend(self, loss: Loss, samples: Samples, schedule: Schedule) -> Doubles:
        """Gradient, Adam and apply, fused, for a whole schedule of steps.

        Returns a row for each step, which `StepReport.mean_of` reads.
        """
        shared = self.begin_descent(schedule)
        threads = self._pool.worth(self.seconds_for(3 * schedule.order.size), len(shared.gradients))
        self._pool.run(
            threads, lambda rank: self.join_descent(rank, loss, samples, schedule, shared)
        )
        return descent.reports_made(shared)

    def begin_descent(self, schedule: Schedule) -> Shared:
        """Set up a descent, for any number of threads to join."""
        chunks = descent.chunk_count(schedule.order.shape[1], schedule.minibatches)
        if chunks > len(self._gradients):
            self._gradients = aligned_zeros(chunks, *self.network.weights.shape)
        return descent.new_shared(self._gradients[:chunks], schedule)

    def join_descent(
        self, rank: int, loss: Loss, samples: Samples, schedule: Schedule, shared: Shared
    ) -> None:
        """Work on a descent as thread number `rank`, until none of it is left."""
        descent.descend(
            self.network, self._adam, loss, samples, schedule, shared, *self._scratch[rank]
        )

    def is_finite(self) -> bool:
        """Whether every weight is finite."""
        return bool(np.isfinite(self.network.weights).all())

    def copy(self) -> "Model":
        """An independent model with the same weights, Adam state and input scaling."""
        twin = Model(self.network.shape, self._pool, self.epsilon)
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
        """Go back to what `state` gave."""
        self.set_parameters(saved[role])
        self._adam.mean.put(self._positions, saved[f"{role}_adam"][0])
        self._adam.square.put(self._positions, saved[f"{role}_adam"][1])
        self._adam.steps[:] = saved[f"{role}_adam_steps"]


def new_models(
    config: RunConfig, spaces: Spaces, pool: ThreadPool, adam_epsilon: float = 1e-8
) -> dict[str, Model]:
    """A run's networks at their first weights, by role: "policy", and "critic" if it has one."""
    models = {}
    for role, shape in shapes(config, spaces).items():
        models[role] = Model(shape, pool, adam_epsilon)
        models[role].set_parameters(first_parameters(config, role, shape))
    return models


def shapes(config: RunConfig, spaces: Spaces) -> dict[str, Shape]:
    """Each network's shape, by role: "policy", and "critic" if the estimator has one."""
    relu = config.activation == "relu"
    critic = Shape(
        spaces.inputs, config.layer_size, config.n_layers, 1, relu, one_hot=spaces.one_hot
    )
    policy = critic._replace(outputs=spaces.outputs, gaussian=spaces.gaussian, masked=spaces.masked)
    return {"policy": policy} | ({"critic": critic} if config.method.has_critic else {})


def layer_widths(shape: Shape) -> list[int]:
    """The inputs, then each layer's outputs."""
    return [shape.inputs, *[shape.width] * shape.depth, shape.outputs]


def layer_sizes(shape: Shape) -> list[tuple[int, int]]:
    """Each layer's inputs and outputs."""
    return [*itertools.pairwise(layer_widths(shape))]


def by_layer(shape: Shape, flat: Floats | Doubles) -> list[Doubles]:
    """Parameters split into each layer's weights then biases, and last a Gaussian's log-stds."""
    stops = np.cumsum([outputs * (inputs + 1) for inputs, outputs in layer_sizes(shape)])
    return np.split(flat.astype(np.float64), stops if shape.gaussian else stops[:-1])


def first_parameters(config: RunConfig, role: str, shape: Shape) -> Floats:
    """A network's first weights, which depend only on the seed, the role and --init."""
    is_policy = role == "policy"
    purpose = rng.Purpose.ACTOR_WEIGHTS if is_policy else rng.Purpose.CRITIC_WEIGHTS
    parts = []
    for layer, (inputs, outputs) in enumerate(layer_sizes(shape)):
        key = rng.stream(config.seed, purpose, layer)
        if config.init == "uniform":  # PyTorch's default, for weights and biases alike
            parts.append(_draw(key, outputs * (inputs + 1), gaussian=False) / math.sqrt(inputs))
        else:
            # A small last layer starts the policy near uniform, whatever the observation.
            gain = math.sqrt(2) if layer < shape.depth else 0.01 if is_policy else 1.0
            parts += [gain * _orthogonal(key, outputs, inputs).ravel(), np.zeros(outputs)]
    if shape.gaussian:
        parts.append(np.full(shape.outputs, config.log_std_init))
    return np.concatenate(parts).astype(np.float32)


def _draw(key: int, count: int, gaussian: bool) -> Doubles:
    numbers = np.empty(count)
    rng.fill(key, gaussian, numbers)
    return numbers


def _orthogonal(key: int, rows: int, columns: int) -> Doubles:
    """Uniform over matrices with orthonormal rows or columns (Saxe et al., 2014)."""
    tall = _draw(key, rows * columns, gaussian=True).reshape(max(rows, columns), -1)
    q, r = np.linalg.qr(tall)
    matrix: Doubles = q * np.sign(np.diag(r))
    return matrix if rows >= columns else matrix.T
