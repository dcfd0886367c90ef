import numpy as np
import pytest
import twins

from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.network import Shape
from pgterm.training.models import Model


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize(("depth", "relu", "rows"), [(0, False, 5), (1, True, 97), (3, False, 600)])
def test_products_match_the_whole_matrix(depth, relu, rows, gaussian, one_hot):
    shape, random = Shape(3, 4, depth, 5, relu, gaussian, one_hot), np.random.default_rng(depth)
    model, choices = Model(shape, ThreadPool(2)), np.array([] if gaussian else [2, 3], np.int64)
    model.set_scaler(np.float32([[0.25], [2], [10]]).repeat(3, axis=1))
    model.set_parameters(random.normal(0, 0.5, len(model.parameters())).astype(np.float32))
    seen = np.eye(3)[random.integers(3, size=rows)] if one_hot else random.normal(size=(rows, 3))
    seen, weights = seen.astype(np.float32), model.parameters().astype(np.float64)

    def policy_at(parameters):
        return twins.policy(shape, parameters, (seen - 0.25) * 2, choices)

    played = policy_at(weights)
    outputs = np.float32(played.means if gaussian else np.hstack(played.logs))
    unused = np.zeros(rows, np.float32)
    samples = Samples(seen, outputs, outputs, unused, model.network.stds, choices, np.zeros(rows))
    product, matrix = model.fisher(samples), twins.fisher(policy_at, weights)
    for scale in (1.0, 1e-60):
        vector = scale * random.normal(size=len(weights))
        expected = matrix @ vector
        np.testing.assert_allclose(product(vector), expected, atol=1e-5 * abs(expected).max())
