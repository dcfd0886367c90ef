"""Slow, plain float64 versions of what the kernels compute, written from the definitions."""

import itertools

import numpy as np


def layers(shape, parameters):
    """Each layer's weights and biases, then the log-stds, from a checkpoint's flat order."""
    sizes, found, at = [shape.inputs, *[shape.width] * shape.depth, shape.outputs], [], 0
    for inputs, outputs in itertools.pairwise(sizes):
        weights = parameters[at : at + inputs * outputs].reshape(outputs, inputs)
        at += (inputs + 1) * outputs
        found.append((weights, parameters[at - outputs : at]))
    return found, parameters[at:]


def activations(shape, parameters, inputs):
    """The inputs, each hidden layer, and the outputs."""
    seen = [np.asarray(inputs, np.float64)]
    for depth, (weights, biases) in enumerate(layers(shape, parameters)[0]):
        total = seen[-1] @ weights.T + biases
        hidden = np.maximum(total, 0) if shape.relu else np.tanh(total)
        seen.append(hidden if depth < shape.depth else total)
    return seen


def outputs(shape, parameters, inputs):
    return activations(shape, parameters, inputs)[-1]


def backpropagate(shape, parameters, inputs, delta):
    seen, parts = activations(shape, parameters, inputs)[:-1], []
    for (weights, _), below in zip(layers(shape, parameters)[0][::-1], seen[::-1], strict=True):
        parts = [(delta.T @ below).ravel(), delta.sum(axis=0), *parts]
        delta = delta @ weights * (below > 0 if shape.relu else 1 - below**2)
    return np.concatenate(parts)


def finite_differences(loss, parameters, step=1e-6):
    nudges = step * np.eye(len(parameters))
    return np.array([loss(parameters + nudge) - loss(parameters - nudge) for nudge in nudges]) / (
        2 * step
    )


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


def policy(shape, parameters, inputs, choices, legal=None):
    head = outputs(shape, parameters, inputs)
    return (
        Gaussian(head, layers(shape, parameters)[1])
        if shape.gaussian
        else Softmax(head, choices, legal)
    )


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
    episodes, out = [*_episodes(endings)], np.zeros(len(endings))
    for index, (start, stop) in enumerate(episodes):
        group = [whole_returns[first] for first, _ in episodes[index - index % size :][:size]]
        own = whole_returns[start]
        if method == "rloo":
            out[start:stop] = own - np.mean(np.delete(group, index % size))
        elif np.ptp(group) > 1e-9:
            out[start:stop] = (own - np.mean(group)) / np.std(group)
    return out
