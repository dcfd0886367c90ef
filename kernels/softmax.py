"""The softmax policy head.

An action is one index for each entry of `choices`, which gives the number of alternatives: a
Discrete space has one entry, a MultiDiscrete space several. Their logits lie end to end.
"""

import math

from pgterm.kernels import rng
from pgterm.kernels.arrays import ONE, ZERO, Floats, Ints, Single
from pgterm.kernels.jit import inline


@inline
def normalise(choices: Ints, logits: Floats, probabilities: Floats) -> None:
    """Turn logits into log-probabilities in place, and write the probabilities."""
    start = 0
    for choice in range(len(choices)):
        stop = start + choices[choice]
        highest, total = logits[start], ZERO
        for j in range(start + 1, stop):
            highest = max(highest, logits[j])
        for j in range(start, stop):
            logits[j] -= highest
            probabilities[j] = math.exp(logits[j])
            total += probabilities[j]
        log_total = math.log(total)
        for j in range(start, stop):
            logits[j] -= log_total
            probabilities[j] /= total
        start = stop


@inline
def sample(choices: Ints, probabilities: Floats, key: int, step: int, action: Floats) -> None:
    """Draw the action of an episode's `step`."""
    start = 0
    for choice in range(len(choices)):
        draw = rng.uniform(key, step * len(choices) + choice, 0.0, 1.0)
        below, index = 0.0, 0
        for j in range(start, start + choices[choice] - 1):
            below += probabilities[j]
            index += draw >= below  # counted, as a branch here could not be predicted
        action[choice] = index
        start += choices[choice]


@inline
def log_probability(choices: Ints, log_probabilities: Floats, action: Floats) -> Single:
    """log π(a|s), summed over the action's parts."""
    start, total = 0, ZERO
    for choice in range(len(choices)):
        total += log_probabilities[start + int(action[choice])]
        start += choices[choice]
    return total


@inline
def entropy(log_probabilities: Floats, probabilities: Floats) -> Single:
    """The entropy, in nats, summed over the action's parts."""
    total = ZERO
    for j in range(len(probabilities)):
        total -= probabilities[j] * log_probabilities[j]
    return total


@inline
def divergence(old: Floats, new: Floats) -> Single:
    """KL(old ‖ new), from log-probabilities."""
    total = ZERO
    for j in range(len(old)):
        total += math.exp(old[j]) * (old[j] - new[j])
    return total


@inline
def grads(
    choices: Ints,
    new: Floats,
    old: Floats,
    action: Floats,
    weights: tuple[Single, Single, Single],
    probabilities: Floats,
) -> None:
    """Replace `probabilities` by the logits' gradients of a weighted sum of three terms.

    log π(a)        1[j = a] − p_j
    entropy         −p_j (log p_j + H)
    KL(old ‖ new)   p_j − old p_j
    """
    of_log_probability, of_entropy, of_divergence = weights
    start = 0
    for choice in range(len(choices)):
        stop, taken = start + choices[choice], start + int(action[choice])
        uncertainty = entropy(new[start:stop], probabilities[start:stop]) if of_entropy else ZERO
        for j in range(start, stop):
            p = probabilities[j]
            grad = of_log_probability * ((ONE if j == taken else ZERO) - p)
            grad -= of_entropy * p * (new[j] + uncertainty)
            if of_divergence:
                grad += of_divergence * (p - math.exp(old[j]))
            probabilities[j] = grad
        start = stop
