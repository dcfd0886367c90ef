"""Each kernel against its float64 twin, on shapes that cross the edges of tiles and blocks."""

import hashlib

import numpy as np
import pytest
from msgspec.structs import replace

import float64_twins
import pgterm
from pgterm.config.layers import spell_layers
from pgterm.envs.environment import continuous_spaces, discrete_spaces
from pgterm.envs.opening import open_environment
from pgterm.kernels import rng
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.cuda import descent, digests, layout, statistics
from pgterm.kernels.cuda.compiling import Kernel
from pgterm.kernels.cuda.driver import SIMULATED, gpu, uploaded, zeros
from pgterm.kernels.cuda.intrinsics import THREADS
from pgterm.kernels.cuda.layout import ROWS
from pgterm.kernels.cuda.product import Arithmetic
from pgterm.kernels.cuda.state import REQUEST
from pgterm.kernels.nn import losses
from pgterm.kernels.nn.descent import GRADIENT_NORM, Schedule
from pgterm.kernels.nn.losses import Loss, Samples
from pgterm.kernels.nn.sequences import NO_MEMORY
from pgterm.kernels.nn.shape import Head
from pgterm.kernels.rollout.buffer import CUT, GOING
from pgterm.training.cuda import networks
from pgterm.training.cuda.device import CudaDevice, KeyedOrder
from pgterm.training.cuda.group import Group
from pgterm.training.devices import Descent
from pgterm.training.models import Model, StepReport
from pgterm.training.trainer import Trainer
from running import shape_of

dice = np.random.RandomState()


@pytest.fixture(autouse=True)
def seeded():
    dice.seed(0)


@pytest.fixture
def stream():
    owner = Model(shape_of("linear", 1, 1), ThreadPool(1))
    yield gpu().new_stream(owner)


@pytest.fixture(params=["in shared memory", "with the weights in main memory", "in main memory"])
def anywhere(request, monkeypatch):
    """Each of the places where a block may keep a network, whatever its size."""
    laid_out = layout.layout_of

    def forced(shape, arithmetic, **how):
        if request.param == "in shared memory":
            return laid_out(shape, arithmetic, **how)
        found = layout._laid_out(shape, arithmetic, ROWS, True, THREADS // 32, copied=False)
        return found._replace(values_are_shared=request.param != "in main memory")

    monkeypatch.setattr(networks, "layout_of", forced)


def problem(shape, rows, choices):
    """A model, its parameters, and a batch that a nearby policy played."""
    model = Model(shape, ThreadPool(1))
    parameters = dice.normal(
        0, 0.7 / np.sqrt(shape.hidden[0].units if shape.hidden else 1), len(model.parameters())
    ).astype(np.float32)
    model.set_parameters(parameters)
    seen, near = (
        dice.normal(size=(rows, shape.inputs)),
        parameters + dice.normal(0, 0.2, len(parameters)),
    )
    old = float64_twins.policy(shape, near, seen, choices)
    if shape.head.means:
        outputs, actions = old.means, dice.normal(old.means, np.sqrt(old.variance))
    else:
        outputs, actions = np.hstack(old.logs), dice.randint(choices, size=(rows, len(choices)))
    log_stds = near[-shape.outputs :]
    columns = seen, actions, outputs, old.log_probability(actions), [log_stds, np.exp(log_stds)]
    samples = Samples(
        *(np.float32(each) for each in columns),
        np.array(choices, np.int64),
        dice.normal(size=rows),
        NO_MEMORY,
    )
    return model, np.float64(parameters), samples, old


def descend(model, loss, samples, schedule, tf32=False):
    """The rows of the reports. The model is left as the GPU leaves it."""
    shape, rows = model.shape, len(samples.targets)
    config = replace(
        pgterm.configure(estimator="ppo"),
        layers=spell_layers(shape.hidden),
        activation="relu" if shape.relu else "tanh",
        batch_size=rows,
        epochs=schedule.epochs,
        minibatches=schedule.minibatches,
        tf32=tf32,
    )
    spaces = discrete_spaces(shape.inputs, samples.choices)
    if shape.head.means:
        spaces = continuous_spaces(shape.inputs, *np.ones((2, shape.outputs)))
    return CudaDevice(config, spaces).descend([Descent(model, loss, samples, schedule)])[0]


def gradient_of(model, loss, samples, tf32=False):
    """After one step, Adam's first moment holds a tenth of it."""
    reports = descend(model, loss, samples, Schedule(None, 1, 1, 0.0), tf32)
    return 10 * model.state("")["_adam"][0], StepReport.mean_of(reports)


def squared_error(shape, parameters, samples):
    """The gradient, and the loss."""
    errors = (
        float64_twins.outputs(shape, parameters, samples.observations) - samples.targets[:, None]
    )
    deltas = 2 * errors / len(errors)
    return float64_twins.backpropagate(shape, parameters, samples.observations, deltas), (
        errors**2
    ).mean()


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        (shape_of("linear", 1, 1), 1),
        (shape_of("5-5-5", 3, 1, True), 2),
        (shape_of("17-9", 9, 1), ROWS + 1),
    ],
)
def test_the_passes_and_the_value_loss(shape, rows, anywhere):
    model, parameters, samples, _ = problem(shape, rows, [1])
    gradient, report = gradient_of(model, Loss(losses.SQUARED_ERROR), samples)
    expected, loss = squared_error(shape, parameters, samples)
    assert [*gradient, report.loss] == pytest.approx([*expected, loss], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("arithmetic", "width", "most"),
    [
        (Arithmetic.PLAIN, 80, 2e-6),
        (Arithmetic.SPLIT, 64, 5e-6),
        (Arithmetic.SPLIT, 256, 1e-5),
        (Arithmetic.TF32, 64, 5e-3),
    ],
)
def test_each_arithmetic_is_as_exact_as_it_says(arithmetic, width, most, monkeypatch):
    if arithmetic is not Arithmetic.PLAIN and gpu().facts.compute_capability < (8, 0):
        pytest.skip("it needs tensor cores")
    monkeypatch.setattr(networks, "arithmetic_for", lambda _: arithmetic)
    shape = shape_of(f"{width}-{width}", 4, 1)
    model, parameters, samples, _ = problem(shape, ROWS, [1])
    gradient, _ = gradient_of(model, Loss(losses.SQUARED_ERROR), samples)
    expected, _ = squared_error(shape, parameters, samples)
    error = np.linalg.norm(gradient - expected) / np.linalg.norm(expected)
    print(f"{arithmetic.name} at 2x{width}: {error:.1e}")
    assert error < most


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize(
    "loss",
    [
        Loss(losses.POLICY_GRADIENT, 0.2, 0, 0.1),
        Loss(losses.CLIPPED, 0.2),
        Loss(losses.KL_PENALTY, 0.2, 1.5, 0.1),
    ],
    ids=["plain", "clipped", "penalised"],
)
def test_each_head_and_policy_loss_against_finite_differences(loss, gaussian):
    head, choices = (Head(means=5), []) if gaussian else (Head(logits=5), [2, 3])
    shape = shape_of("linear", 2, 5, head=head)
    model, parameters, samples, old = problem(shape, 13, choices)

    def mean_loss(parameters):
        new = float64_twins.policy(shape, parameters, samples.observations, choices)
        logs = new.log_probability(samples.actions)
        ratios, advantages = np.exp(logs - samples.log_probabilities), samples.targets
        gain = {
            losses.POLICY_GRADIENT: logs * advantages,
            losses.CLIPPED: np.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages),
            losses.KL_PENALTY: ratios * advantages - loss.kl_penalty * old.divergence_to(new),
        }[loss.kind]
        return -np.mean(gain + loss.entropy_bonus * new.entropy())

    gradient, report = gradient_of(model, loss, samples)
    expected = [*float64_twins.finite_differences(mean_loss, parameters), mean_loss(parameters)]
    assert [*gradient, report.loss] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_adam_with_a_clipped_gradient_and_clipped_values():
    shape = shape_of("linear", THREADS + 1, 1)
    model, parameters, samples, _ = problem(shape, 2, [1])
    old = np.float32(float64_twins.outputs(shape, parameters, samples.observations))
    samples = samples._replace(outputs=old, targets=np.float64([90, -70]))
    adam, norms = float64_twins.Adam(1e-8), []
    for _ in range(2):
        values = float64_twins.outputs(shape, parameters, samples.observations)
        errors = values - samples.targets[:, np.newaxis]
        held = values.clip(old - 0.1, old + 0.1) - samples.targets[:, np.newaxis]
        deltas = errors * (abs(held) <= abs(errors))
        gradient = float64_twins.backpropagate(shape, parameters, samples.observations, deltas)
        norms.append(np.linalg.norm(gradient))
        parameters = adam.step(parameters, gradient * 0.5 / max(norms[-1], 0.5), 0.01)
    schedule = Schedule(None, 2, 1, 0.01, 0.5)
    reports = descend(model, Loss(losses.SQUARED_ERROR, 0.1), samples, schedule)
    assert reports[:, GRADIENT_NORM] == pytest.approx(norms, rel=1e-4)
    assert model.parameters() == pytest.approx(parameters, abs=1e-5)


@pytest.mark.parametrize("chunks", [3, 35])
def test_shuffled_minibatches_in_chunks_give_the_same_bits_on_any_blocks(chunks, monkeypatch):
    monkeypatch.setattr(descent, "chunk_count", lambda *_: chunks)
    shape, rows, found = shape_of("linear", THREADS + 1, 1), 4 * ROWS + 1, []
    model, parameters, samples, _ = problem(shape, rows, [1])
    for blocks in (1, 2):
        monkeypatch.setattr(descent, "_blocks_each", lambda *_, blocks=blocks: blocks)
        twin = model.copy()
        descend(twin, Loss(losses.SQUARED_ERROR), samples, Schedule(KeyedOrder(7), 1, 2, 0.01))
        found.append(twin.parameters().tolist())
    assert found[0] == found[1]

    rng.fill_shuffled(rng.substream(7, 0), order := np.empty(rows, np.int64))
    adam = float64_twins.Adam(1e-8)
    for minibatch in np.split(order, [rows // 2]):
        own = samples._replace(
            observations=samples.observations[minibatch], targets=samples.targets[minibatch]
        )
        parameters = adam.step(parameters, squared_error(shape, parameters, own)[0], 0.01)
    assert found[0] == pytest.approx(parameters, abs=2e-5)


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_descent_ends_past_its_kl_and_an_overflow_shows(blocks, monkeypatch):
    monkeypatch.setattr(descent, "_blocks_each", lambda *_: blocks)
    model, parameters, samples, _ = problem(shape_of("linear", 2, head=Head(logits=2)), 4, [2])
    schedule = Schedule(KeyedOrder(1), 2, 2, 0.1, max_kl=1e-9)
    reports = descend(model, Loss(losses.CLIPPED, 0.2), samples, schedule)
    assert (len(reports), model.steps) == (1, 0)
    assert model.parameters().tolist() == parameters.tolist()
    with np.errstate(all="ignore"):
        descend(model, Loss(losses.POLICY_GRADIENT), samples, Schedule(None, 1, 1, 1e40))
    assert not model.is_finite()


@pytest.mark.parametrize("length", [1, 13, 14, 15, 16, 45])
def test_the_digest_is_sha_256(length, stream):
    words = dice.randint(2**32, size=(3, 48), dtype=np.uint32)
    requests, found = np.zeros(3, REQUEST), zeros(3, 2, dtype=np.uint32)
    requests["policy"] = 2, -1, 0
    given = uploaded(requests, stream), uploaded(words, stream), length, found
    digests.digest.on((1,), *given)(stream)
    expected = [hashlib.sha256(words[row, :length]).digest()[:8] for row in (2, 0)]
    assert [x.astype(">u4").tobytes() for x in found.read(stream)] == [
        expected[0],
        bytes(8),
        expected[1],
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "reinforce"},
        {"estimator": "n-step", "n_step": 3, "baseline_gradient_steps": 1},
        {"estimator": "gae", "gae_lambda": 0.8, "baseline_gradient_steps": 1},
        {"estimator": "ppo", "gae_lambda": 0.8, "num_envs": 2, "epochs": 1, "minibatches": 1},
        {"estimator": "rloo", "group_size": 3},
        {"estimator": "grpo", "group_size": 3, "epochs": 1, "minibatches": 1},
    ],
    ids=lambda options: options["estimator"],
)
def test_the_scans_and_the_moments(options, monkeypatch):
    monkeypatch.setattr(statistics, "PART_ROWS", 9)
    small = {"n_layers": 0} if SIMULATED else {}
    small |= {"n_iter": 1, "batch_size": 22, "eval_batch_size": 0, "ep_len": 7, "discount": 0.9}
    raw = {"normalize_advantages": False, "normalize_rewards": False}
    config = pgterm.configure(env="Pendulum-v1", device="cuda", **small | raw | options)
    group = Group([config], env := open_environment(config))
    record = group.admit(Trainer(config, env, ThreadPool(1))).iterate()

    batch, steps = group._spare[0]._buffers.batch, record.env_steps
    arrays = batch.rollout.rewards, batch.values, batch.rollout.endings, batch.bootstrap_values
    rewards, values, endings, finals = (x.read(group.stream)[:steps] for x in arrays)
    advantages, targets = batch.samples.targets.read(group.stream)[:, :steps]
    returns = float64_twins.whole_return(rewards, endings, finals, 0.9)
    if config.estimator in ("gae", "ppo"):
        expected = float64_twins.gae(rewards, values, endings, finals, 0.9, 0.8)
        aimed_at = float64_twins.reward_to_go(rewards, endings, finals, 0.9)
        assert targets == pytest.approx(
            aimed_at if config.estimator == "gae" else expected + values
        )
    elif config.estimator == "n-step":
        expected = float64_twins.n_step_return(rewards, values, endings, finals, 0.9, 3) - values
    elif config.group > 1:
        expected = float64_twins.group_advantages(config.estimator, returns, endings, 3)
    else:
        expected = returns
    assert advantages == pytest.approx(expected, abs=1e-10)

    finished = (endings > GOING) & (endings < CUT)
    totals = batch.rollout.returns.read(group.stream)[:steps][finished]
    found = (
        record.advantage_std,
        record.train_return,
        record.train_return_std,
        record.train_return_max,
    )
    assert found == pytest.approx((expected.std(), totals.mean(), totals.std(), totals.max()))


def test_a_closure_cannot_share_another_sizes_place_in_the_cache():
    def clearing(size):
        def clear(array):
            array[size] = 0

        return clear

    with pytest.raises(TypeError, match="constants"):
        Kernel(clearing(3))
