"""Each kernel against its float64 twin, on shapes that cross the edges of tiles and blocks."""

import numpy as np
import pytest
import twins

from pgterm.kernels import losses
from pgterm.kernels.cuda import device, scans, sums
from pgterm.kernels.cuda.device import THREADS, download, upload
from pgterm.kernels.cuda.tiles import DEPTH, TILE
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.network import Shape
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.training.cuda import model as cuda_model
from pgterm.training.cuda.device import CudaTrajectories, PerStep
from pgterm.training.cuda.model import CudaModel
from pgterm.training.models import CpuModel

dice = np.random.RandomState()


@pytest.fixture(autouse=True)
def seeded():
    dice.seed(0)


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
    return CudaModel(host), np.float64(parameters), samples, old


@pytest.mark.parametrize(
    ("shape", "rows"),
    [
        (Shape(1, 1, 0, 1), 1),
        (Shape(3, 5, 3, 1, relu=True), 2),
        (Shape(DEPTH + 1, 2, 1, 1), TILE + 1),
        (Shape(2, TILE + 1, 2, 1), 3),
    ],
)
def test_the_passes_and_the_value_loss(shape, rows, monkeypatch):
    monkeypatch.setattr(cuda_model, "_CHUNK_ROWS", 40)
    model, parameters, samples, _ = problem(shape, rows + 1, [1])
    order = dice.permutation(rows + 1)[:rows]
    values = twins.outputs(shape, parameters, samples.observations[order])
    there = device.upload_all(samples)
    assert download(model.forward(there.observations, upload(order)))[:rows] == pytest.approx(
        values, abs=1e-5
    )

    model.accumulate_gradient(Loss(losses.SQUARED_ERROR), there, upload(order))
    errors = values - samples.targets[order, np.newaxis]
    expected = twins.backpropagate(
        shape, parameters, samples.observations[order], 2 * errors / rows
    )
    assert download(model.totals)[: model.size + 1] == pytest.approx(
        [*expected, (errors**2).sum()], rel=1e-4, abs=1e-5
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
def test_each_head_and_policy_loss_against_finite_differences(loss, gaussian):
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

    model.accumulate_gradient(loss, device.upload_all(samples), upload(np.arange(13)))
    expected = [*twins.finite_differences(mean_loss, parameters), 13 * mean_loss(parameters)]
    assert download(model.totals)[: model.size + 1] == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_adam_with_a_clipped_gradient_and_clipped_values():
    shape = Shape(THREADS + 1, 1, 0, 1)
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
    assert download(model.weights) == pytest.approx(parameters, abs=1e-5)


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
        upload(rewards), upload(endings), PerStep(upload(values)), upload(bootstrap_values), 0.97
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


def test_a_scan_of_many_levels():
    a, b = dice.uniform(size=(2, 70))
    expected = [sum(b[u] * a[t:u].prod() for u in range(t, 70)) for t in range(70)]
    assert download(scans.solve(upload(a), upload(b), threads=3)) == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 7, THREADS + 1])
def test_normalising(count):
    values = dice.normal(1000, 1, count)
    mean, spread = sums.summarise(upload(values))
    assert (mean, spread) == pytest.approx((values.mean(), values.std()), rel=1e-12)
    assert download(PerStep(upload(values)).singles(mean, 2.0)) == pytest.approx(
        (values - mean) / 2
    )
    assert sums.summarise(upload(np.full(count, 0.1))) == (0.1, 0)
