"""A policy's log-probabilities, and how fast each changes as the weights move in one direction."""

import math

import numpy as np

from pgterm.envs.environment import Spaces
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.losses import Samples
from pgterm.kernels.network import Network, Shape
from pgterm.learn.cpu_model import CpuModel
from pgterm.learn.initial import layer_sizes

_ROWS_AT_ONCE = 4096


def by_layer(shape: Shape, flat: Floats | Doubles) -> list[Doubles]:
    """Each layer's weights then biases, and last a Gaussian's log standard deviations."""
    stops = np.cumsum([outputs * (inputs + 1) for inputs, outputs in layer_sizes(shape)])
    return np.split(flat.astype(np.float64), stops if shape.gaussian else stops[:-1])


def outputs_of(model: CpuModel, spaces: Spaces, observations: Floats) -> Doubles:
    """A Gaussian's means, or each action's log-probability."""
    outputs = model.predict(observations, np.arange(len(observations))).astype(np.float64)
    for scores in spaces.by_choice(outputs):
        scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return outputs


def _taken(spaces: Spaces, actions: Floats, per_output: Doubles) -> Doubles:
    """The sum, over an action's discrete parts, of the entries for the alternatives taken."""
    columns = actions.astype(np.intp) + spaces.choices.cumsum() - spaces.choices
    total: Doubles = np.take_along_axis(per_output, columns, axis=1).sum(axis=1)
    return total


def log_probabilities(model: CpuModel, spaces: Spaces, samples: Samples) -> Doubles:
    outputs = outputs_of(model, spaces, samples.observations)
    if not spaces.gaussian:
        return _taken(spaces, samples.actions, outputs)
    log_std, std = model.network.spread.astype(np.float64)
    z = (samples.actions - outputs) / std
    total: Doubles = -(z * z / 2 + log_std + math.log(2 * math.pi) / 2).sum(axis=1)
    return total


def slopes_along(model: CpuModel, spaces: Spaces, samples: Samples, direction: Floats) -> Doubles:
    """∇log π(a_t|s_t) · direction for every step, from the policy that collected them.

    Carrying the change forwards through the layers gives all of these in one pass, where the
    steps' own gradients would take a backward pass each.
    """
    network = model.network
    layers, turns = (by_layer(network.shape, flat) for flat in (model.parameters(), direction))
    blocks = np.array_split(samples.observations, math.ceil(len(samples.actions) / _ROWS_AT_ONCE))
    change = np.concatenate([_output_change(network, layers, turns, block) for block in blocks])
    if spaces.gaussian:
        z = (samples.actions - samples.outputs).astype(np.float64) / samples.spread[1]
        slopes: Doubles = (z * change / samples.spread[1] + (z * z - 1) * turns[-1]).sum(axis=1)
        return slopes
    expected: Doubles = (np.exp(samples.outputs) * change).sum(axis=1)
    return _taken(spaces, samples.actions, change) - expected


def _output_change(
    network: Network, layers: list[Doubles], turns: list[Doubles], observations: Floats
) -> Doubles:
    centre, scale, limit = network.scaler.astype(np.float64)
    values = ((observations - centre) * scale).clip(-limit, limit)
    change: Doubles = np.zeros_like(values)
    for index, (inputs, outputs) in enumerate(layer_sizes(network.shape)):
        weights, turn = (
            flat[:-outputs].reshape(outputs, inputs).T for flat in (layers[index], turns[index])
        )
        change = change @ weights + values @ turn + turns[index][-outputs:]
        values = values @ weights + layers[index][-outputs:]
        if index < network.shape.depth:
            values = values.clip(0) if network.shape.relu else np.tanh(values)
            change *= values > 0 if network.shape.relu else 1 - values * values
    return change
