"""The softmax policy head.

An action is one index for each entry of `choices`, which gives the number of alternatives: a
Discrete space has one entry, a MultiDiscrete space several. Their logits lie end to end, from
the output numbered `first` on. The indices lie from there on in an action, too.

An action mask gives each illegal alternative the logit ILLEGAL. Its probability is then exactly 0,
so it drops out of the entropy, the KL and the gradient with no further case.
"""

import math

import numpy as np

from pgterm.kernels import rng
from pgterm.kernels.arrays import ONE, ZERO, Bytes, Floats, Ints, Single
from pgterm.kernels.compiler.jit import inline

ILLEGAL = np.float32(-1e30)  # not −∞, whose product with a probability of 0 is NaN


@inline
def mask(first: int, legal: Bytes, logits: Floats) -> None:
    for j in range(first, len(logits)):
        logits[j] = logits[j] if legal[j - first] else ILLEGAL


@inline
def mask_as_played(first: int, old: Floats, logits: Floats) -> None:
    """Rule out what was illegal when a step was played. Its log-probabilities record that."""
    for j in range(first, len(logits)):
        logits[j] = logits[j] if old[j] > ILLEGAL else ILLEGAL


@inline
def normalise(first: int, choices: Ints, logits: Floats, probabilities: Floats) -> None:
    """Turn logits into log-probabilities in place, and write the probabilities."""
    start = first
    for choice in range(len(choices)):
        stop = start + choices[choice]
        highest = logits[start]
        total = ZERO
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
def sample(
    first: int, choices: Ints, probabilities: Floats, key: int, step: int, action: Floats
) -> None:
    """Draw the action of an episode's `step`."""
    start = first
    for choice in range(len(choices)):
        draw = rng.uniform(key, step * len(choices) + choice, 0.0, 1.0)
        below = 0.0
        index = 0
        for j in range(start, start + choices[choice] - 1):
            below += probabilities[j]
            index += draw >= below  # counted, as a branch here could not be predicted
        while index and not probabilities[start + index]:  # the sum fell short of 1 by rounding
            index -= 1
        action[first + choice] = index
        start += choices[choice]


@inline
def likeliest(first: int, choices: Ints, probabilities: Floats, action: Floats) -> None:
    start = first
    for choice in range(len(choices)):
        best = 0
        for index in range(1, choices[choice]):
            if probabilities[start + index] > probabilities[start + best]:
                best = index
        action[first + choice] = best
        start += choices[choice]


@inline
def log_probability(first: int, choices: Ints, log_probabilities: Floats, action: Floats) -> Single:
    """log π(a|s), summed over the action's parts."""
    start = first
    total = ZERO
    for choice in range(len(choices)):
        total += log_probabilities[start + int(action[first + choice])]
        start += choices[choice]
    return total


@inline
def entropy(first: int, log_probabilities: Floats, probabilities: Floats) -> Single:
    """The entropy, in nats, summed over the action's parts."""
    total = ZERO
    for j in range(first, len(probabilities)):
        total -= probabilities[j] * log_probabilities[j]
    return total


@inline
def divergence(first: int, old: Floats, new: Floats) -> Single:
    """KL(old ‖ new), from log-probabilities."""
    total = ZERO
    for j in range(first, len(old)):
        total += math.exp(old[j]) * (old[j] - new[j])
    return total


@inline
def grads(
    first: int,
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
    start = first
    for choice in range(len(choices)):
        stop = start + choices[choice]
        taken = start + int(action[first + choice])
        uncertainty = entropy(start, new, probabilities[:stop]) if of_entropy else ZERO
        for j in range(start, stop):
            p = probabilities[j]
            grad = of_log_probability * ((ONE if j == taken else ZERO) - p)
            grad -= of_entropy * p * (new[j] + uncertainty)
            if of_divergence:
                grad += of_divergence * (p - math.exp(old[j]))
            probabilities[j] = grad
        start = stop
