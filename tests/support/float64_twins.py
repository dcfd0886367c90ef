"""Slow, plain float64 versions of what the kernels compute, written from the definitions."""

import math
from types import SimpleNamespace

import numpy as np


class Reader:
    """Takes one layer's parameters after another from a checkpoint's flat order."""

    def __init__(self, parameters):
        self.left = parameters

    def affine(self, *shape):
        """The next weights, of this shape, and their biases."""
        count = math.prod(shape)
        weights, biases, self.left = np.split(self.left, [count, count + shape[0]])
        return weights.reshape(shape), biases

    def dense(self, inputs, units):
        weights, biases = self.affine(units, inputs.shape[1])
        return inputs @ weights.T + biases


def _relu(x):
    return np.where(x.real > 0, x, 0)


def _convolution(read, planes, layer):
    weights, biases = read.affine(layer.units, planes.shape[1], layer.size, layer.size)
    windows = np.lib.stride_tricks.sliding_window_view(planes, (layer.size,) * 2, axis=(2, 3))
    windows = windows[:, :, :: layer.stride, :: layer.stride]
    return _relu(np.einsum("ncyxij,fcij->nfyx", windows, weights) + biases[:, None, None])


def _gru(read, inputs, units, first_states, follows):
    of_inputs = read.dense(inputs, 3 * units)
    weights, biases = read.affine(3 * units, units)
    states = []
    for t, sums in enumerate(of_inputs):
        h = states[-1] if follows[t] else first_states[t]
        (x_r, x_z, x_n), (p_r, p_z, p_n) = np.split(sums, 3), np.split(weights @ h + biases, 3)
        r, z = 1 / (1 + np.exp(-x_r - p_r)), 1 / (1 + np.exp(-x_z - p_z))
        states.append((1 - z) * np.tanh(x_n + r * p_n) + z * h)
    return np.array(states)


def outputs(shape, parameters, inputs, memory=None, after=None):
    """`memory` has the state before each row, in which each GRU's is padded to 16 numbers.

    The states after each row are written in `after`, if it is given.
    """
    read = Reader(parameters)
    flow = np.asarray(inputs, np.float64)
    planes = None
    column = 0
    for layer in shape.hidden:
        if layer.kind == "conv":
            if planes is None:
                start, sides, row_axis = shape.picture[:3]
                left, picture, right = np.split(flow, [start, start + math.prod(sides)], axis=1)
                axes = row_axis + 1, row_axis + 2
                planes = np.moveaxis(picture.reshape(-1, *sides), axes, (-2, -1))
                planes = planes.reshape(len(flow), -1, *planes.shape[-2:])
            planes = _convolution(read, planes, layer)
            flow = np.hstack([planes.reshape(len(flow), -1), left, right])
        elif layer.kind == "gru":
            states = memory.states[:, column : column + layer.units]
            flow = _gru(read, flow, layer.units, states, memory.follows)
            if after is not None:
                after[:, column : column + layer.units] = flow
            column += 16 * math.ceil(layer.units / 16)
        else:
            flow = (_relu if shape.relu else np.tanh)(read.dense(flow, layer.units))
    return read.dense(flow, shape.outputs)


def unrolled(shape, parameters, inputs, follows):
    """The memory at each row, and the states after them, where every sequence starts empty."""
    before, after = np.zeros((2, len(inputs), 16 * len(shape.hidden)))
    outputs(shape, parameters, inputs, SimpleNamespace(states=before, follows=follows), after)
    before[follows] = np.roll(after, 1, axis=0)[follows]
    return SimpleNamespace(states=before, follows=follows), after


def along(function, parameters, direction):
    """The derivative along a direction, exact to rounding: a step of i h gives i h f'."""
    return function(parameters + 1e-30j * np.float64(direction)).imag / 1e-30


def backpropagate(shape, parameters, inputs, delta):
    """For a perceptron."""
    read, seen, matrices = Reader(parameters), [np.asarray(inputs, np.float64)], []
    for units in [*(layer.units for layer in shape.hidden), shape.outputs]:
        weights, biases = read.affine(units, seen[-1].shape[1])
        matrices.append(weights)
        seen.append((_relu if shape.relu else np.tanh)(seen[-1] @ weights.T + biases))
    parts = []
    for weights, below in zip(matrices[::-1], seen[-2::-1], strict=True):
        parts = [(delta.T @ below).ravel(), delta.sum(axis=0), *parts]
        delta = delta @ weights * (below > 0 if shape.relu else 1 - below**2)
    return np.concatenate(parts)


def finite_differences(loss, parameters, step=1e-6):
    nudges = step * np.eye(len(parameters))
    rises = [loss(parameters + nudge) - loss(parameters - nudge) for nudge in nudges]
    return np.array(rises) / (2 * step)


class Softmax:
    def __init__(self, logits, choices, legal=None):
        stops = np.cumsum(choices)[:-1]
        self.legal = np.split(np.ones_like(logits) if legal is None else legal, stops, axis=1)
        self.logs = [
            part - np.log((legal * np.exp(part)).sum(axis=1, keepdims=True))
            for part, legal in zip(np.split(logits, stops, axis=1), self.legal, strict=True)
        ]
        self.probabilities = [x * np.exp(log) for x, log in zip(self.legal, self.logs, strict=True)]

    def fisher_terms(self):
        """Numbers whose gradients give the Fisher matrix as Σ weight ∇x ∇xᵀ, and those weights."""
        return np.hstack(self.logs), np.hstack(self.probabilities)

    def log_probability(self, actions):
        rows = np.arange(len(actions))
        return sum(log[rows, actions[:, i].astype(int)] for i, log in enumerate(self.logs))

    def entropy(self):
        return -(np.hstack(self.probabilities) * np.hstack(self.logs)).sum(axis=1)

    def divergence_to(self, other):
        gaps = np.hstack(self.logs) - np.hstack(other.logs)
        return (np.hstack(self.probabilities) * gaps).sum(axis=1)


class Gaussian:
    def __init__(self, means, log_stds):
        self.means, self.variance = means, np.exp(2 * log_stds)

    def fisher_terms(self):
        variances = np.broadcast_to(self.variance, self.means.shape)
        return np.hstack([self.means, variances]), np.hstack([1 / variances, 0.5 / variances**2])

    def log_probability(self, actions):
        terms = (actions - self.means) ** 2 / self.variance + np.log(2 * np.pi * self.variance)
        return -terms.sum(axis=1) / 2

    def entropy(self):
        return np.full(len(self.means), np.log(2 * np.pi * np.e * self.variance).sum() / 2)

    def divergence_to(self, other):
        spread = (self.variance + (self.means - other.means) ** 2) / other.variance
        return (np.log(other.variance / self.variance) + spread - 1).sum(axis=1) / 2


class Mixed:
    """A Gaussian's parts of an action, and then a softmax's."""

    def __init__(self, gaussian, softmax):
        self.parts, self.count = (gaussian, softmax), gaussian.means.shape[1]
        self.means, self.logs = gaussian.means, softmax.logs

    def fisher_terms(self):
        return [*map(np.hstack, zip(*(x.fisher_terms() for x in self.parts), strict=True))]

    def log_probability(self, actions):
        own = np.split(actions, [self.count], axis=1)
        return sum(x.log_probability(part) for x, part in zip(self.parts, own, strict=True))

    def entropy(self):
        return sum(each.entropy() for each in self.parts)

    def divergence_to(self, other):
        return sum(x.divergence_to(y) for x, y in zip(self.parts, other.parts, strict=True))


def policy(shape, parameters, inputs, choices, legal=None, memory=None):
    count = shape.head.means
    means, logits = np.split(outputs(shape, parameters, inputs, memory), [count], axis=1)
    if not count:
        return Softmax(logits, choices, legal)
    gaussian = Gaussian(means, parameters[-count:])
    return Mixed(gaussian, Softmax(logits, choices, legal)) if logits.size else gaussian


def fisher(policy_at, parameters):
    """The whole matrix, as a mean over states."""
    weights = policy_at(parameters).fisher_terms()[1]
    jacobian = finite_differences(lambda p: policy_at(p).fisher_terms()[0].ravel(), parameters)
    return jacobian * weights.ravel() @ jacobian.T / len(weights)


class Adam:
    def __init__(self, epsilon):
        self.epsilon, self.mean, self.square, self.steps = epsilon, 0.0, 0.0, 0

    def step(self, parameters, gradient, rate):
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        mean, square = self.mean / (1 - 0.9**self.steps), self.square / (1 - 0.999**self.steps)
        return parameters - rate * mean / (np.sqrt(square) + self.epsilon)


def _episodes(endings):
    stops = np.flatnonzero(endings) + 1
    return zip([0, *stops[:-1]], stops, strict=True)


def n_step_return(rewards, values, endings, bootstrap_values, discount, n):
    out = np.zeros(len(rewards))
    for start, stop in _episodes(endings):
        for t in range(start, stop):
            end = min(t + n, stop)
            out[t] = sum(discount ** (u - t) * rewards[u] for u in range(t, end))
            out[t] += discount ** (end - t) * (
                values[end] if end < stop else bootstrap_values[stop - 1]
            )
    return out


def reward_to_go(rewards, endings, bootstrap_values, discount):
    return n_step_return(rewards, None, endings, bootstrap_values, discount, len(rewards))


def whole_return(rewards, endings, bootstrap_values, discount):
    returns = reward_to_go(rewards, endings, bootstrap_values, discount)
    return np.concatenate([np.full(b - a, returns[a]) for a, b in _episodes(endings)])


def gae(rewards, values, endings, bootstrap_values, discount, trace_decay):
    errors = n_step_return(rewards, values, endings, bootstrap_values, discount, 1) - values
    return reward_to_go(errors, endings, np.zeros(len(rewards)), discount * trace_decay)


def group_advantages(method, whole_returns, endings, size):
    episodes = list(_episodes(endings))
    out = np.zeros(len(endings))
    for index, (start, stop) in enumerate(episodes):
        group = [whole_returns[first] for first, _ in episodes[index - index % size :][:size]]
        own = whole_returns[start]
        if method == "rloo":
            out[start:stop] = own - np.mean(np.delete(group, index % size))
        elif np.ptp(group) > 1e-9:
            out[start:stop] = (own - np.mean(group)) / np.std(group)
    return out
