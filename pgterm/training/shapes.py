"""Which networks a run has, and their first weights."""

import functools
import math

import numpy as np
from threadpoolctl import ThreadpoolController

from pgterm.config import RunConfig
from pgterm.config.layers import read_layers, spell_layers
from pgterm.envs.environment import Spaces
from pgterm.errors import UsageError
from pgterm.kernels import rng
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.nn.shape import Affine, Hidden, Picture, Shape, affines

# The default convolutions, by the shortest side that they suit: DQN's, a small pair, and MinAtar's.
_CONVOLUTIONS = {64: "conv32k8s4-conv64k4s2-conv64k3", 20: "conv16k3s2-conv16k3s2", 0: "conv16k3"}
_WIDEST_LEFT = 24  # of the last convolution's sides. A larger picture is halved further

_LONGEST_MEMORY = 100  # steps, over which a GRU's slowest unit forgets at first

# The squared gains of orthogonal weights. A GRU's matrices hold three gates each, which share it.
_GAINS = {"dense": 2, "conv": 2, "gates": 6, "recurrence": 3, "output": 1}


def _convolutions_for(picture: Picture) -> list[Hidden]:
    side = min(picture.sides[1:])
    text = next(text for least, text in _CONVOLUTIONS.items() if side >= least)
    layers = [Hidden(*layer) for layer in read_layers(text)]
    for layer in layers:
        side = (side - layer.size) // layer.stride + 1
    while side > _WIDEST_LEFT:
        layers.append(Hidden("conv", layers[-1].units, 3, 2))
        side = (side - 1) // 2
    return layers


def hidden_layers(config: RunConfig, spaces: Spaces) -> tuple[Hidden, ...]:
    """Those of --layers. Or else -l dense ones of -s units, after any picture's convolutions."""
    if config.layers:
        return tuple(Hidden(*layer) for layer in read_layers(config.layers))
    convolutions = _convolutions_for(spaces.picture) if spaces.picture else []
    dense = [Hidden("dense", config.layer_size)] * config.n_layers
    return tuple(convolutions + dense)


def shapes(config: RunConfig, spaces: Spaces) -> dict[str, Shape]:
    """Each network's shape, by role: "policy", and "critic" if the estimator has one."""
    hidden = hidden_layers(config, spaces)
    relu = config.activation == "relu"
    critic = Shape(spaces.inputs, hidden, 1, relu, one_hot=spaces.one_hot, picture=spaces.picture)
    _require_fit(config.env, critic)
    policy = critic._replace(outputs=spaces.outputs, head=spaces.head)
    return {"policy": policy, "critic": critic} if config.method.has_critic else {"policy": policy}


def in_words(sides: tuple[int, ...]) -> str:
    """A picture's shape, as rows x columns x channels."""
    channels, rows, columns = sides
    return f"{rows}x{columns}x{channels}"


def reading_of(spaces: Spaces) -> str:
    """How the observation's picture is taken, in words."""
    assert spaces.picture
    channels, rows, columns = spaces.picture.sides
    others = spaces.inputs - spaces.picture.size
    words = f"a picture of {rows} rows, {columns} columns and {channels} channel"
    words += "" if channels == 1 else "s"
    return f"{words}, beside {others:,} other numbers" if others else words


def _require_fit(env: str, shape: Shape) -> None:
    """Raise UsageError, with each layer's shape, if the convolutions run out of picture."""
    convolutions = [each for each in affines(shape) if each.kind == "conv"]
    if convolutions and not shape.picture:
        raise UsageError(
            f"--layers begins with a convolution, but {env} shows no picture, which is a Box or "
            "MultiBinary of 2 to 4 axes: drop the convolutions, or add a --wrapper that makes one"
        )
    steps = [f"the picture is {in_words(shape.picture.sides)}"] if shape.picture else []
    for layer, each in zip(shape.hidden, convolutions, strict=False):
        name = spell_layers([layer])
        if 0 in each.gives:
            raise UsageError(
                f"--layers does not fit {env}: {', '.join(steps)}, and {name} needs at least "
                f"{layer.size}x{layer.size}. Use smaller filters or strides, or drop a convolution"
            )
        steps.append(f"{name} gives {in_words(each.gives)}")


def first_parameters(config: RunConfig, role: str, shape: Shape) -> Floats:
    """A network's first weights, which depend only on the seed, the role and --init."""
    is_policy = role == "policy"
    purpose = rng.Purpose.ACTOR_WEIGHTS if is_policy else rng.Purpose.CRITIC_WEIGHTS
    parts = []
    for index, each in enumerate(affines(shape)):
        key = rng.stream(config.seed, purpose, index)
        outputs = each.weights[0]
        if config.init == "uniform":  # PyTorch's default, for weights and biases alike
            part = _draw(key, each.size, gaussian=False) / math.sqrt(each.fan_in)
        else:
            # A small last layer starts the policy near uniform, whatever the observation.
            gain = 0.01 if is_policy and each.kind == "output" else math.sqrt(_GAINS[each.kind])
            part = np.append(gain * _orthogonal(key, outputs, each.fan_in), np.zeros(outputs))
        if each.kind == "gates":
            _spread_time_scales(each, part)
        parts.append(part)
    parts.append(np.full(shape.head.means, config.log_std_init))
    return np.concatenate(parts).astype(np.float32)


def _spread_time_scales(gates: Affine, parameters: Doubles) -> None:
    """Bias a GRU's update gates, so that some units start slow (Tallec and Ollivier, 2018).

    Unbiased, each would halve its state at every step, and no gradient would cross a long delay.
    """
    _, biases = gates.split(parameters)
    _, update, _ = np.split(biases, 3)
    update += np.linspace(0, math.log(_LONGEST_MEMORY), len(update))


def _draw(key: int, count: int, gaussian: bool) -> Doubles:
    numbers = np.empty(count)
    rng.fill(key, gaussian, numbers)
    return numbers


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _orthogonal(key: int, rows: int, columns: int) -> Doubles:
    """Uniform over matrices with orthonormal rows or columns (Saxe et al., 2014)."""
    tall = _draw(key, rows * columns, gaussian=True).reshape(max(rows, columns), -1)
    # BLAS's threads would wait on each other, for seconds, wherever other runs hold the cores.
    with _libraries().limit(limits=1, user_api="blas"):
        q, r = np.linalg.qr(tall)
    matrix: Doubles = q * np.sign(np.diag(r))
    return matrix if rows >= columns else matrix.T
