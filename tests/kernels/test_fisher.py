import numpy as np
import pytest

import float64_twins
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.sequences import NO_MEMORY, Memory
from pgterm.kernels.nn.shape import Head
from pgterm.training.models import Model
from running import shape_of


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize(("means", "choices"), [(0, [2, 3]), (5, []), (2, [3])])
@pytest.mark.parametrize(
    ("layers", "relu", "rows"),
    [("linear", False, 5), ("4", True, 97), ("4-4-4", False, 600), ("gru2", False, 120)],
)
def test_products_match_the_whole_matrix(layers, relu, rows, means, choices, one_hot):
    random = np.random.default_rng(rows)
    shape = shape_of(layers, 3, 5, relu, head=Head(means, 5 - means), one_hot=one_hot)
    model, choices = Model(shape, ThreadPool(2)), np.array(choices, np.int64)
    model.set_scaler(np.float32([[0.25], [2], [10]]).repeat(3, axis=1))
    model.set_parameters(random.normal(0, 0.5, len(model.parameters())).astype(np.float32))
    seen = np.eye(3)[random.integers(3, size=rows)] if one_hot else random.normal(size=(rows, 3))
    seen, weights = seen.astype(np.float32), model.parameters().astype(np.float64)
    memory = NO_MEMORY
    if shape.remembers:
        memory = Memory(np.zeros((rows, 16), np.float32), np.uint8(np.arange(rows) % 11 > 0))

    def policy_at(parameters):
        return float64_twins.policy(shape, parameters, (seen - 0.25) * 2, choices, memory=memory)

    played = policy_at(weights)
    parts = [getattr(played, "means", np.empty((rows, 0))), *getattr(played, "logs", ())]
    outputs, unused = np.float32(np.hstack(parts)), np.zeros(rows, np.float32)
    stds = model.network.stds
    samples = Samples(seen, outputs, outputs, unused, stds, choices, np.zeros(rows), memory)
    product, matrix = model.fisher(samples), float64_twins.fisher(policy_at, weights)
    for scale in (1.0, 1e-60):
        vector = scale * random.normal(size=len(weights))
        expected = matrix @ vector
        np.testing.assert_allclose(product(vector), expected, atol=1e-5 * abs(expected).max())
