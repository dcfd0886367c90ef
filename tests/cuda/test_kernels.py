"""Each kernel against its float64 twin, on shapes that cross the edges of tiles and blocks."""

import numpy as np
import pytest
import twins

from pgterm.kernels import losses, rng
from pgterm.kernels import scans as cpu_scans
from pgterm.kernels.cuda import device, fused, scans, shuffle, sums
from pgterm.kernels.cuda.device import THREADS, WIDE, Scratch, download, upload
from pgterm.kernels.cuda.fused import ROWS
from pgterm.kernels.cuda.tiles import DEPTH, TILE
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.network import Shape
from pgterm.kernels.tape import CUT
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.training.cuda import layered
from pgterm.training.cuda import model as cuda_model
from pgterm.training.cuda.device import CudaDevice, CudaTrajectories, PerStep
from pgterm.training.models import CpuModel

dice = np.random.RandomState()


@pytest.fixture(autouse=True)
def seeded():
    dice.seed(0)


@pytest.fixture(params=["fused", "layered"])
def either_path(request, monkeypatch):
    monkeypatch.setattr(cuda_model, "MOST_BLOCKS", 2)
    monkeypatch.setattr(layered, "_CHUNK_ROWS", 40)
    if request.param == "layered":
        monkeypatch.setattr(fused, "SHARED_FLOATS", 0)


def problem(shape, rows, choices):
    """A model, its parameters, and a batch that a nearby policy played."""
    host = CpuModel(shape, ThreadPool(1))
    parameters = dice.normal(0, 0.7 / np.sqrt(shape.width), len(host.parameters())).astype(
        np.float32
    )
    host.set_parameters(parameters)
    seen, near = (
        dice.normal(size=(rows, shape.inputs)),
        parameters + dice.normal(0, 0.2, len(parameters)),
    )
    old = twins.policy(shape, near, seen, choices)
    if shape.gaussian:
        outputs, actions = old.means, dice.normal(old.means, np.sqrt(old.variance))
    else:
        outputs, actions = np.hstack(old.logs), dice.randint(choices, size=(rows, len(choices)))
    log_stds = near[-shape.outputs :]
    columns = seen, actions, outputs, old.log_probability(actions), [log_stds, np.exp(log_stds)]
    samples = Samples(
        *(np.float32(each) for each in columns),
        np.array(choices),
        np.float32(dice.normal(size=rows)),
    )
    return CudaDevice().model(host), np.float64(parameters), samples, old


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        (Shape(1, 1, 0, 1), 1),
        (Shape(3, 5, 3, 1, relu=True), 2),
        (Shape(DEPTH + 1, 2, 1, 1), max(TILE, 2 * ROWS) + 1),
        (Shape(2, TILE + 1, 2, 1), 3),
    ],
)
def test_the_passes_and_the_value_loss(shape, rows, either_path):
    model, parameters, samples, _ = problem(shape, rows, [1])
    gradient, report = model.gradient(Loss(losses.SQUARED_ERROR), device.upload_all(samples))
    errors = twins.outputs(shape, parameters, samples.observations) - samples.targets[:, None]
    expected = twins.backpropagate(shape, parameters, samples.observations, 2 * errors / rows)
    assert [*gradient, report.loss] == pytest.approx(
        [*expected, (errors**2).mean()], rel=1e-4, abs=1e-5
    )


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
def test_each_head_and_policy_loss_against_finite_differences(loss, gaussian, either_path):
    shape, choices = Shape(2, 1, 0, 5, gaussian=gaussian), [2, 3]
    model, parameters, samples, old = problem(shape, 13, choices)

    def mean_loss(parameters):
        new = twins.policy(shape, parameters, samples.observations, choices)
        logs = new.log_probability(samples.actions)
        ratios, advantages = np.exp(logs - samples.log_probabilities), samples.targets
        gain = {
            losses.POLICY_GRADIENT: logs * advantages,
            losses.CLIPPED: np.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages),
            losses.KL_PENALTY: ratios * advantages - loss.kl_penalty * old.divergence_to(new),
        }[loss.kind]
        return -np.mean(gain + loss.entropy_bonus * new.entropy())

    gradient, report = model.gradient(loss, device.upload_all(samples))
    expected = [*twins.finite_differences(mean_loss, parameters), mean_loss(parameters)]
    assert [*gradient, report.loss] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_adam_with_a_clipped_gradient_and_clipped_values():
    shape = Shape(WIDE + 1, 1, 0, 1)
    model, parameters, samples, _ = problem(shape, 2, [1])
    old = np.float32(twins.outputs(shape, parameters, samples.observations))
    samples, adam, norms = (
        samples._replace(outputs=old, targets=np.float32([90, -70])),
        twins.Adam(1e-8),
        [],
    )
    for _ in range(2):
        values = twins.outputs(shape, parameters, samples.observations)
        errors, held = (
            each - samples.targets[:, np.newaxis]
            for each in (values, values.clip(old - 0.1, old + 0.1))
        )
        gradient = twins.backpropagate(
            shape, parameters, samples.observations, errors * (abs(held) <= abs(errors))
        )
        norms.append(np.linalg.norm(gradient))
        parameters = adam.step(parameters, gradient * 0.5 / max(norms[-1], 0.5), 0.01)
    schedule = Schedule(upload(np.array([[0, 1]])), 2, 1, 0.01, 0.5)
    reports = model.descend(Loss(losses.SQUARED_ERROR, 0.1), device.upload_all(samples), schedule)
    assert reports[:, -1] == pytest.approx(norms, rel=1e-4)
    assert model.host.parameters() == pytest.approx(parameters, abs=1e-5)


def test_a_descent_ends_past_its_kl_and_says_if_it_overflowed(either_path):
    model, parameters, samples, _ = problem(Shape(2, 1, 0, 2), 4, [2])
    there, order = device.upload_all(samples), upload(np.array([[2, 0, 3, 1]]))
    reports = model.descend(
        Loss(losses.CLIPPED, 0.2), there, Schedule(order, 2, 2, 0.1, max_kl=1e-9)
    )
    assert (len(reports), model.steps) == (1, 0)
    assert model.host.parameters().tolist() == parameters.tolist()
    with np.errstate(all="ignore"):
        reports = model.descend(Loss(losses.POLICY_GRADIENT), there, Schedule(order, 1, 1, 1e40))
    assert np.isnan(reports[0, -1])


@pytest.mark.parametrize("count", [1, 5, WIDE + 3 if THREADS > 16 else 3 * WIDE + 1])
def test_the_shuffle_is_the_cpus(count):
    rng.fill_permutations(7, expected := np.empty((1 + (count < 200), count), np.int64))
    found = shuffle.permutations(7, *expected.shape, Scratch())
    assert download(found).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "lengths",
    [[1], [2 * THREADS + 3], [THREADS - 1, 2, 1, 1, 5], [THREADS, 1]],
    ids=["one", "long", "across", "edge"],
)
def test_the_scans(lengths):
    endings = np.zeros(sum(lengths), np.uint8)
    endings[np.cumsum(lengths) - 1] = 1
    rewards, values, bootstrap_values = dice.normal(size=(3, len(endings)))
    batch = CudaTrajectories(
        upload(2 * rewards),
        2.0,
        upload(endings),
        PerStep(upload(values), Scratch()),
        upload(bootstrap_values),
        0.97,
    )
    for found, expected in (
        (batch.whole_return(), twins.whole_return(rewards, endings, bootstrap_values, 0.97)),
        (
            batch.n_step_return(3) - batch.values,
            twins.n_step_return(rewards, values, endings, bootstrap_values, 0.97, 3) - values,
        ),
        (
            batch.gae(0.9) + batch.values,
            twins.gae(rewards, values, endings, bootstrap_values, 0.97, 0.9) + values,
        ),
    ):
        assert download(found.array) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_scan_of_several_tiles_to_a_block(blocks, monkeypatch):
    monkeypatch.setattr(scans, "MOST_BLOCKS", blocks)
    a, b = dice.uniform(0.99, 1, size=(2, 3 * THREADS + 5))
    expected = [0.0]
    for t in reversed(range(len(a))):
        expected.insert(0, b[t] + a[t] * expected[0])
    assert download(scans.solve(upload(a), upload(b), Scratch())) == pytest.approx(expected[:-1])


def test_the_return_so_far_is_carried_over_a_cut():
    rewards, carried = dice.normal(size=8), dice.normal(size=2)
    endings, there = np.uint8([0, 1, 0, CUT, 0, 0, 0, 2]), upload(carried)
    cpu_scans.return_so_far(rewards, endings, CUT, 0.9, carried, expected := np.empty(8))
    scans.return_so_far(upload(rewards), upload(endings), 0.9, there, out := upload(np.empty(8)))
    assert [*download(out), *download(there)] == pytest.approx([*expected, *carried])


@pytest.mark.parametrize("count", [1, 7, 4 * THREADS + 5])
def test_normalising(count):
    if sums.BLOCKS > 4 and device.SIMULATED:
        pytest.skip("it is slow to simulate so many blocks")
    values, gpu = dice.normal(1000, 1, count), CudaDevice()
    found, equal = gpu.moments(gpu.per_step(values), gpu.per_step(np.full(count, 0.1)))
    assert found == pytest.approx((values.mean(), values.std()), rel=1e-12)
    assert equal == (0.1, 0)
    targets = gpu.as_targets(gpu.per_step(values), found[0], 2.0)
    assert download(targets) == pytest.approx((values - found[0]) / 2)

    rows, (means, squares) = dice.normal(5, 2, (count + 3, 2)).astype(np.float32), np.zeros((2, 2))
    gpu.absorb(rows[:3], 0, means, squares)
    gpu.absorb(upload(rows[3:]), 3, means, squares)
    wide = rows.astype(np.float64)
    assert [*means, *squares] == pytest.approx([*wide.mean(0), *len(rows) * wide.var(0)])
