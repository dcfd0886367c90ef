"""The networks' shapes and first weights."""

import itertools
import math

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Spaces
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.network import Shape


def shapes(config: RunConfig, spaces: Spaces) -> dict[str, Shape]:
    """The policy's, and the critic's if the estimator has one."""
    body = spaces.inputs, config.layer_size, config.n_layers
    relu = config.activation == "relu"
    policy = {"policy": Shape(*body, spaces.outputs, relu, spaces.gaussian)}
    return policy | ({"critic": Shape(*body, 1, relu)} if config.method.has_critic else {})


def layer_widths(shape: Shape) -> list[int]:
    """The inputs, then each layer's outputs."""
    return [shape.inputs, *[shape.width] * shape.depth, shape.outputs]


def layer_sizes(shape: Shape) -> list[tuple[int, int]]:
    """Each layer's inputs and outputs."""
    return [*itertools.pairwise(layer_widths(shape))]


def first_parameters(config: RunConfig, role: str, shape: Shape) -> Floats:
    """In the order of `network.positions`."""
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
