import os
import subprocess
import sys

import numpy as np
import pytest
import twins
from hypothesis import example, given
from hypothesis import strategies as st
from running import TESTS

from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler import cpu
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import mlp, peak
from pgterm.kernels.nn.network import Shape, matrix_shape, positions
from pgterm.training.models import Model

SHAPES = st.tuples(
    st.integers(1, 70), st.integers(1, 150), st.integers(0, 3), st.integers(1, 20), st.booleans()
).map(lambda sizes: Shape(*sizes))


def random_case(shape, rows):
    random = np.random.default_rng([*shape, rows])
    model = Model(shape, ThreadPool(1))
    scale = 1 / np.sqrt(max(shape.inputs, shape.width))
    model.set_parameters(random.normal(0, scale, len(model.parameters())))
    return model, random.standard_normal((rows, shape.inputs), np.float32)


def padded_gradient(model, inputs):
    """Of half the summed squares of the outputs."""
    network, gradient = model.network, aligned_zeros(*model.network.weights.shape)
    scratch = mlp.new_activations(network), mlp.new_deltas(network)
    peak.forward_and_backward(network, *scratch, inputs, gradient)
    return gradient


@given(SHAPES, st.integers(1, 250))
@example(Shape(4, 64, 2, 2), 2 * mlp.BLOCK)
@example(Shape(1, 1, 0, 1), 1)
@example(Shape(3, 2, 3, 70), 7)
@example(Shape(3, 20, 1, 1000, True), 7)
def test_both_passes_match_the_twin(shape, rows):
    model, inputs = random_case(shape, rows)
    parameters = model.parameters().astype(np.float64)
    outputs = twins.outputs(shape, parameters, inputs)
    np.testing.assert_allclose(model.forward(inputs, np.arange(rows)), outputs, atol=2e-5)

    expected = twins.backpropagate(shape, parameters, inputs, outputs)
    gradient, where = padded_gradient(model, inputs), positions(model.network)
    np.testing.assert_allclose(gradient.take(where), expected, atol=2e-5 * np.abs(expected).max())
    assert not np.delete(gradient, where).any(), "the padding must get no gradient"


@pytest.mark.parametrize("shape", [Shape(3, 5, 2, 2), Shape(2, 7, 3, 3, True), Shape(4, 1, 0, 2)])
def test_gradient_matches_finite_differences(shape):
    model, inputs = random_case(shape, 11)
    expected = twins.finite_differences(
        lambda parameters: (twins.outputs(shape, parameters, inputs) ** 2).sum() / 2,
        model.parameters().astype(np.float64),
    )
    gradient = padded_gradient(model, inputs).take(positions(model.network))
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())


@given(SHAPES)
def test_a_row_gives_the_same_bits_alone_as_in_a_block(shape):
    model, inputs = random_case(shape, 13)
    alone = [model.forward(inputs, np.array([row]))[0] for row in range(13)]
    assert np.array_equal(alone, model.forward(inputs, np.arange(13)))


def test_tanh_is_within_a_millionth_and_passes_nan_on():
    model = Model(Shape(1, 1, 1, 1), ThreadPool(1))
    model.set_parameters(np.array([1, 0, 1, 0]))
    far = np.geomspace(1e-30, 1e30, 2000)
    x = np.concatenate([np.linspace(-10, 10, 400_001), far, -far, [np.nan]]).astype(np.float32)
    found = model.forward(x[:, np.newaxis].copy(), np.arange(len(x)))[:, 0]
    np.testing.assert_allclose(found, np.tanh(x.astype(np.float64)), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("machine", "features", "tiling"),
    [
        ("x86_64", "+avx2,+fma,+avx512f", "avx512"),
        ("AMD64", "+avx2,+fma,-avx512f", "avx2"),
        ("x86_64", "+sse2,-avx2", "generic"),
        ("arm64", "", "neon"),
        ("riscv64", "", "generic"),
    ],
)
def test_the_tiling_follows_the_cpu(machine, features, tiling):
    assert cpu.choose_tiling(machine, features).name == tiling


def fingerprint():
    cases = [random_case(shape, 101) for shape in (Shape(5, 150, 2, 3), Shape(17, 20, 1, 6, True))]
    return b"".join(padded_gradient(*case).tobytes() for case in cases).hex()


@pytest.mark.slow
@pytest.mark.parametrize("tiling", [name for name in cpu.TILINGS if name != cpu.TILING.name])
def test_every_tiling_gives_the_same_bits(tiling):
    program = f"import runpy; print(runpy.run_path({__file__!r})['fingerprint']())"
    variables = os.environ | {"PGTERM_TILING": tiling, "PYTHONPATH": str(TESTS)}
    theirs = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    same = theirs.strip() == fingerprint()
    assert same


def test_the_weights_grow_in_line_with_the_outputs():
    few, many = (np.prod(matrix_shape(Shape(4, 64, 2, outputs))) for outputs in (1000, 10_000))
    assert many < 10 * few
