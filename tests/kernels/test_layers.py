import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import float64_twins
from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler import cpu
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn import peak
from pgterm.kernels.nn.building import new_network
from pgterm.kernels.nn.losses import Samples
from pgterm.kernels.nn.network import new_workspace
from pgterm.kernels.nn.sequences import NO_MEMORY, Memory, rows_in_order
from pgterm.kernels.nn.shape import Picture, affines
from pgterm.training.models import Model
from running import SUPPORT, shape_of

PERCEPTRONS = st.builds(
    lambda inputs, widths, outputs, relu: shape_of(str(widths or "linear"), inputs, outputs, relu),
    st.integers(1, 70),
    st.lists(st.integers(1, 150), max_size=3),
    st.integers(1, 20),
    st.booleans(),
)


@st.composite
def networks(draw):
    """Any layers in any order that fits, on a picture in any layout, among other numbers."""
    rows, columns, channels = draw(
        st.tuples(st.integers(7, 13), st.integers(7, 13), st.integers(1, 3))
    )
    layouts = [((rows, columns, channels), 0), ((channels, rows, columns), 1), ((rows, columns), 0)]
    sides, row_axis = draw(st.sampled_from([*layouts, ((2, rows, columns, channels), 1)]))
    before, after = draw(st.integers(0, 2)), draw(st.sampled_from([0, 0, 19]))
    picture = Picture(before, sides, row_axis)
    filters = st.builds(
        "conv{}k{}s{}".format, st.integers(1, 70), st.integers(1, 3), st.integers(1, 2)
    )
    others = st.builds("{}{}".format, st.sampled_from(["", "gru"]), st.integers(1, 40))
    words = draw(st.lists(filters, max_size=2)) + draw(st.lists(others, max_size=3))
    inputs = before + picture.size + after
    return shape_of("-".join(words) or "linear", inputs, draw(st.integers(1, 5)), picture=picture)


EVERY_KIND = shape_of("conv3k3s2-conv2k2-gru3-4-gru2", 101, picture=Picture(1, (7, 7, 2), 0))


def random_case(shape, rows):
    """A model, some inputs, and a memory whose sequences are 7 steps long on average."""
    random = np.random.default_rng([shape.inputs, rows])
    model = Model(shape, ThreadPool(1))
    parts = [random.normal(0, 1 / np.sqrt(x.fan_in + 3), x.size) for x in affines(shape)]
    model.set_parameters(np.concatenate(parts))
    inputs = random.standard_normal((rows, shape.inputs), np.float32)
    if not shape.remembers:
        return model, inputs, NO_MEMORY
    follows = np.append(False, random.random(rows - 1) > 1 / 7).astype(np.uint8)
    blank = Memory(np.zeros((rows, model.network.memory), np.float32), NO_MEMORY.follows)
    _, states = model.forward_with_states(inputs[::-1].copy(), np.arange(rows), blank)
    return model, inputs, Memory(states, follows)


def gradient_of(model, inputs, memory):
    """Of half the summed squares of the outputs."""
    network, gradient = model.network, aligned_zeros(len(model.network.weights))
    work = new_workspace(network)
    peak.forward_and_backward(network, work, inputs, memory, np.arange(len(inputs)), gradient)
    _, positions = new_network(model.shape)
    assert not np.delete(gradient, positions).any(), "the padding must get no gradient"
    return gradient[positions]


@given(PERCEPTRONS, st.integers(1, 250))
@example(shape_of("64-64", 4), 192)
@example(shape_of("linear", 1, 1), 1)
@example(shape_of("2-2-2", 3, 70), 7)
@example(shape_of("20", 3, 1000, True), 7)
@example(shape_of("300-48", 600), 100)
def test_a_perceptrons_passes_match_the_twin(shape, rows):
    model, inputs, memory = random_case(shape, rows)
    parameters = model.parameters().astype(np.float64)
    outputs = float64_twins.outputs(shape, parameters, inputs)
    np.testing.assert_allclose(model.forward(inputs, np.arange(rows)), outputs, atol=2e-5)

    expected = float64_twins.backpropagate(shape, parameters, inputs, outputs)
    gradient = gradient_of(model, inputs, memory)
    np.testing.assert_allclose(gradient, expected, atol=2e-5 * np.abs(expected).max())


@given(networks(), st.integers(1, 120))
@example(EVERY_KIND, 600)
def test_any_networks_passes_match_the_twin(shape, rows):
    model, inputs, memory = random_case(shape, rows)
    parameters = model.parameters().astype(np.float64)
    outputs = float64_twins.outputs(shape, parameters, inputs, memory)
    np.testing.assert_allclose(model.forward(inputs, np.arange(rows), memory), outputs, atol=2e-5)

    direction = np.random.default_rng(0).standard_normal(len(parameters), np.float32)
    changes = float64_twins.along(
        lambda x: float64_twins.outputs(shape, x, inputs, memory), parameters, direction
    )
    samples = Samples(inputs, *[None] * 6, memory)
    np.testing.assert_allclose(
        model.jvp(samples, direction), changes, atol=2e-5 * abs(changes).max()
    )

    terms = outputs * changes  # of the loss's derivative along that direction
    found = gradient_of(model, inputs, memory) @ np.float64(direction)
    assert found == pytest.approx(terms.sum(), abs=2e-5 * abs(terms).sum())


@pytest.mark.parametrize(
    "shape",
    [
        shape_of("5-5", 3),
        shape_of("7-6-5", 2, 3, True),
        shape_of("linear", 4),
        shape_of("gru5", 3),
        shape_of("conv2k3", 50, picture=Picture(0, (2, 5, 5), 1)),
        EVERY_KIND,
    ],
)
def test_gradient_matches_finite_differences(shape):
    model, inputs, memory = random_case(shape, 11)
    expected = float64_twins.finite_differences(
        lambda parameters: (
            (float64_twins.outputs(shape, parameters, inputs, memory) ** 2).sum() / 2
        ),
        model.parameters().astype(np.float64),
    )
    gradient = gradient_of(model, inputs, memory)
    np.testing.assert_allclose(gradient, expected, atol=1e-5 * np.abs(expected).max())


@given(PERCEPTRONS | networks())
def test_a_row_gives_the_same_bits_alone_as_in_a_block(shape):
    model, inputs, memory = random_case(shape, 13)
    together = model.forward(inputs, np.arange(13), memory)
    for row in range(13):
        alone, after = model.forward_with_states(inputs, np.array([row]), memory)
        assert np.array_equal(alone[0], together[row])
        if memory.follows[row + 1 : row + 2].any():
            memory.states[row + 1] = after[0]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=8), st.randoms())
def test_shuffled_sequences_keep_their_steps_together(lengths, random):
    follows = np.concatenate([np.arange(length) > 0 for length in lengths]).astype(np.uint8)
    sequences = np.split(np.arange(len(follows)), np.cumsum(lengths)[:-1])
    orders = [random.sample(range(len(lengths)), len(lengths)) for _ in range(2)]
    expected = [np.concatenate([sequences[index] for index in order]) for order in orders]
    assert np.array_equal(rows_in_order(Memory(None, follows), np.array(orders)), expected)


def test_tanh_is_within_a_millionth_and_passes_nan_on():
    model = Model(shape_of("1", 1, 1), ThreadPool(1))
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
    shapes = shape_of("150-150", 5, 3), shape_of("20", 17, 6, True), EVERY_KIND
    return b"".join(gradient_of(*random_case(shape, 101)).tobytes() for shape in shapes).hex()


@pytest.mark.slow
@pytest.mark.parametrize("tiling", [name for name in cpu.TILINGS if name != cpu.TILING.name])
def test_every_tiling_gives_the_same_bits(tiling):
    program = f"import runpy; print(runpy.run_path({__file__!r})['fingerprint']())"
    variables = os.environ | {"PGTERM_TILING": tiling, "PYTHONPATH": str(SUPPORT)}
    theirs = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    same = theirs.strip() == fingerprint()
    assert same


def test_the_weights_grow_in_line_with_the_outputs():
    few, many = (new_network(shape_of("64-64", 4, x))[0].weights.size for x in (1000, 10_000))
    assert many < 10 * few
