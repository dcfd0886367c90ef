import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.stats.curves import collapses, smoothed
from pgterm.store.columns import ColumnLog
from pgterm.ui.notes import notes_on
from running import train, write_log


def noted(folder):
    return [(note.kind, note.iteration) for note in notes_on(ColumnLog(folder))]


def test_a_collapse_is_put_at_the_update_before_its_steepest_drop():
    returns = [10, 10, 10, 50, 90, *[100] * 10, 80, 15, 12, 12, 12, 12]
    kl = np.where(np.arange(21) == 15, 0.5, 0.01)
    write_log("run", solved=95.0, train_return=returns, eval_return=returns, kl=kl)
    assert noted("run") == [("solved", 5), ("collapse", 15)]
    assert "update 15 moved the policy by KL 0.5, 50 times" in notes_on(ColumnLog("run"))[1].text


@pytest.mark.parametrize("trend", [0, 0.02, 1])
def test_noise_alone_is_no_collapse(trend):
    curves = trend * np.arange(300) + np.random.default_rng(0).normal(size=(200, 300))
    assert not any(map(collapses, curves))


def test_equal_returns_under_normalising_are_noted_as_teaching_nothing():
    train("centred", env="MountainCar-v0", normalize_advantages=True, n_iter=3)
    train("raw", env="MountainCar-v0", n_iter=3)
    assert noted("centred") == [("zero advantages", 0)]
    assert noted("raw") == []


@pytest.mark.parametrize(
    ("entropy", "at"), [([0.69, 0.3, 0.03], [2]), ([2.84, 0.01, -2, -3.2], [3]), ([0.69, 0.1], [])]
)
def test_entropy_is_judged_by_the_kind_of_policy(entropy, at):
    assert noted(write_log("run", entropy=entropy)) == [("no entropy", each) for each in at]


def test_a_critic_that_never_learns_is_noted_and_one_that_does_is_not():
    for name, rate in (("frozen", 0), ("learning", 0.01)):
        options = {"env": "Pendulum-v1", "discount": 0.9, "n_iter": 40, "learning_rate": 0}
        train(
            name,
            estimator="baseline",
            baseline_learning_rate=rate,
            normalize_rewards=True,
            **options,
        )
    assert ("blind critic", 39) in noted("frozen")
    assert "blind critic" not in dict(noted("learning"))


def test_a_critic_with_nothing_left_to_explain_is_not_blamed():
    blind = {"explained_variance": [0] * 60, "train_return_std": [30] * 60}
    learning, solved = np.linspace(20, 100, 60), np.linspace(20, 5000, 60).clip(max=480)
    assert noted(write_log("slow", solved=475, train_return=learning, **blind)) != []
    assert "blind critic" not in dict(
        noted(write_log("done", solved=475, train_return=solved, **blind))
    )
    alike = blind | {"train_return_std": [0] * 60}
    assert noted(write_log("alike", train_return=learning, **alike)) == []


def test_a_batch_too_small_for_its_noise_or_to_tell_is_noted():
    ones = np.ones(50)
    assert noted(write_log("a", gradient_signal=ones, gradient_variance=30 * ones)) == [
        ("noise", 39)
    ]
    assert noted(write_log("b", gradient_signal=ones, gradient_variance=3 * ones)) == []
    train("lone", batch_size=1, n_iter=6)
    assert ("unmeasured", 0) in noted("lone")


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=1), st.integers(1, 9))
def test_smoothing_is_the_mean_of_the_last_few(values, window):
    for i, value in enumerate(smoothed(np.array(values), window)):
        expected = (
            np.nan if np.isnan(values[i]) else np.nanmean(values[max(i + 1 - window, 0) : i + 1])
        )
        assert value == pytest.approx(expected, abs=1e-6, nan_ok=True)


def test_columns_are_the_records_however_the_log_arrives():
    returns = np.arange(10_000.0)
    path = write_log("run", train_return=returns) + "/log.jsonl"
    with open(path, "r+b") as file:  # noqa: PTH123
        whole = file.read()
        file.truncate(len(whole) // 3)
        log = ColumnLog("run")
        assert 0 < len(log["train_return"]) < 10_000
        file.seek(0)
        file.write(whole)
    log.refresh()
    assert log["train_return"].tolist() == returns.tolist()
    assert np.isnan(log["kl"]).all()


def test_a_branch_of_a_narrow_gaussian_has_not_lost_its_entropy():
    train("parent", env="Pendulum-v1", log_std_init=-2, n_iter=1, batch_size=10)
    train("branch", start_from="parent", n_iter=3)
    assert "no entropy" not in dict(noted("branch"))


def test_a_branch_can_collapse_from_its_first_iteration():
    returns = np.array([1000, 209, 11, 9, 12, 10, 11, 10.0])
    assert [each.top for each in collapses(returns, untrained=8.0)] == [0]
