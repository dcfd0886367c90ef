"""The gradient's variance, as each run logs it from its own batch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.kernels.nn.descent import MOST_PARTS
from pgterm.store.columns import SIGNAL_WINDOW, signal_share
from pgterm.training.noise import cuts_among, independent_stops, measured_share
from running import gradients_of_parts, train, trainer_for

SMALL = {"layers": "8", "eval_batch_size": 0}


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "reinforce", "batch_size": 60},
        {"estimator": "gae", "batch_size": 3000},  # whose parts span the threads' chunks
        {"estimator": "rloo", "batch_size": 600, "group_size": 4},
        {"estimator": "trpo", "batch_size": 512, "num_envs": 4},
        {"estimator": "ppo", "batch_size": 1024, "num_envs": 8, "env": "Pendulum-v1"},
        {"estimator": "gae", "batch_size": 900, "layers": "8-gru8"},
    ],
    ids=lambda options: options["estimator"],
)
def test_it_follows_its_formula_in_float64(options):
    trainer = trainer_for(**SMALL | options)

    def measured_stops(batch):
        stops = independent_stops(batch, trainer.config)
        if not trainer.rule.measures_noise:
            stops = stops[: max(round(measured_share(trainer.config) * len(stops)), 2)]
        return [*cuts_among(stops), stops[-1]]

    figures, parts, sizes, steps = gradients_of_parts(trainer, measured_stops)
    shares = sizes / sizes.sum()
    whole = shares @ parts
    variance = (shares**2 / (1 - shares)) @ ((parts - whole) ** 2).sum(axis=1)
    assert len(parts) > 1
    assert figures["gradient_variance"] == pytest.approx(variance * sizes.sum() / steps, rel=1e-3)
    assert figures["gradient_signal"] == pytest.approx(whole @ whole - variance, abs=variance / 1e3)


@pytest.mark.parametrize("estimator", ["reinforce", "reward-to-go", "gae"])
def test_its_mean_is_the_variance_between_batches(estimator):
    trainer = trainer_for(estimator=estimator, batch_size=300, **SMALL)
    start, logged, gradients = trainer.state(), [], []
    for index in range(400):
        trainer.restore(start)
        trainer.iteration = index  # another batch, from the same networks
        figures, (whole,), *_ = gradients_of_parts(trainer, lambda batch: [batch.ends[-1] + 1])
        logged.append(figures["gradient_variance"])
        gradients.append(whole)
    assert np.mean(logged) == pytest.approx(np.var(gradients, axis=0, ddof=1).sum(), rel=0.15)


def test_one_episode_or_a_part_of_one_tells_nothing():
    (episode,) = train(estimator="gae", batch_size=1, n_iter=1, **SMALL)
    (copy,) = train(
        estimator="ppo", env="Pendulum-v1", num_envs=1, batch_size=160, n_iter=1, **SMALL
    )
    for record in (episode, copy):
        assert record.gradient_variance is None and record.gradient_signal is None


def test_each_reduction_of_variance_raises_the_signals_share():
    def first_share(estimator):
        """The policy stands still, so all three estimate the same gradient."""
        options = {"learning_rate": 0, "batch_size": 300, "normalize_rewards": True}
        records = train(estimator=estimator, n_iter=3 * SIGNAL_WINDOW, **options)
        signal, variance = np.array([[x.gradient_signal, x.gradient_variance] for x in records]).T
        return signal_share(signal, variance)[-1]

    assert first_share("baseline") > first_share("reward-to-go") > first_share("reinforce")


def test_python_gets_the_share_beside_the_logged_figures():
    train("run", n_iter=3, **SMALL)
    columns = pgterm.load("run").columns()
    signal, variance = columns["gradient_signal"], columns["gradient_variance"]
    assert columns["signal_share"][-1] == pytest.approx(signal.sum() / (signal + variance).sum())


def test_the_share_has_a_gap_where_batches_could_not_tell():
    signal = np.array([1.0, np.nan, np.nan, np.nan, 1.0, 3.0, 1.0])
    shares = signal_share(signal, np.where(np.isnan(signal), np.nan, 1.0))
    np.testing.assert_allclose(shares, [0.5, *[np.nan] * 4, 5 / 8, 6 / 10])


@given(st.lists(st.integers(1, 50), min_size=1, max_size=40))
def test_cuts_fall_between_parts_and_leave_none_empty(lengths):
    stops = np.cumsum(lengths)
    cuts = cuts_among(stops)
    assert set(cuts) <= set(stops[:-1]) and (np.diff(cuts) > 0).all()
    assert len(cuts) == min(len(stops), MOST_PARTS) - 1
