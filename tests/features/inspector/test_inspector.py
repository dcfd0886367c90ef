from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.features.inspector.answer import answer
from pgterm.features.inspector.records import Change, InspectRequest
from pgterm.store.checkpoints import saved_in
from running import train

STEPPERS = ("CartPole-v1", "InvertedPendulum-v4", "LunarLander-v3")


def inspect(update, session="run", **more):
    return [*answer(InspectRequest(str(Path(session, "log.jsonl").absolute()), update, **more))][-1]


def trained_without_middle_checkpoints(**options):
    records = train("run", **{"n_iter": 6, "batch_size": 160, "eval_batch_size": 20} | options)
    for iteration, path in saved_in(Path("run")).items():
        if iteration not in (2, 6):
            path.unlink()
    return records


@pytest.mark.parametrize("env", STEPPERS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_recomputed_update_is_the_logged_one(estimator, env):
    records = trained_without_middle_checkpoints(
        env=env, estimator=estimator, ep_len=50, discount=0.9
    )
    for update in (4, 5, 3, 1):
        seen, logged = inspect(update, steps_of="all"), records[update]
        assert (seen.policy_digest, seen.matches_log) == (logged.policy_digest, True)
        assert seen.outcome.kl == logged.kl
        assert np.std([step.advantage for step in seen.steps]) == pytest.approx(
            logged.advantage_std
        )
        whole = int(any(step.advantage for step in seen.steps))  # a group's returns may be equal
        # The shares come from float64 NumPy, and the gradient that they share out from the kernel.
        assert sum(step.gradient_share for step in seen.steps) == pytest.approx(whole, abs=2e-3)
        assert sum(each.gradient_share for each in seen.episodes) == pytest.approx(whole, abs=2e-3)
        assert np.hypot.reduce([layer.gradient_norm for layer in seen.layers]) == pytest.approx(
            seen.outcome.grad_norm
        )
        if not seen.epochs:
            assert seen.outcome.grad_norm == pytest.approx(logged.grad_norm)


def test_each_steps_figures_follow_their_definitions():
    train(
        "run",
        estimator="gae",
        gae_lambda=0.5,
        discount=0.9,
        n_iter=3,
        normalize_rewards=True,
        activation="relu",
    )
    seen = inspect(2, steps_of=1)
    assert [step.t for step in seen.steps] == list(range(seen.episodes[1].length))
    for step, following in zip(seen.steps, seen.steps[1:], strict=False):
        assert step.td_error == pytest.approx(step.reward + 0.9 * following.value - step.value)
        assert step.advantage == pytest.approx(step.td_error + 0.45 * following.advantage)
        assert step.reward_to_go == pytest.approx(step.reward + 0.9 * following.reward_to_go)
    after = pgterm.load("run").policy().distribution([step.observation for step in seen.steps])
    taken = [row[int(step.action[0])] for row, step in zip(after, seen.steps, strict=True)]
    assert [step.probability_after for step in seen.steps] == pytest.approx(taken)


def test_ppos_last_epoch_ends_at_the_updated_policy():
    train("run", env="Pendulum-v1", estimator="ppo", n_iter=2, learning_rate=0.003, epochs=4)
    seen = inspect(1, steps_of="all")
    ratios = np.array([step.probability_after / step.probability for step in seen.steps])
    assert [epoch.steps for epoch in seen.epochs] == [8] * 4
    assert seen.epochs[-1].ratios == pytest.approx(
        np.quantile(ratios, [0, 0.05, 0.5, 0.95, 1]), rel=1e-5
    )
    assert (
        seen.epochs[-1].outside_clip == (abs(ratios - 1) > 0.2).mean() > seen.epochs[-1].clipped > 0
    )


def test_what_if_is_what_that_run_would_have_done_with_the_batch():
    train("run", estimator="baseline", n_iter=2)
    (other,) = train(estimator="gae", gae_lambda=0.3, learning_rate=0.02, n_iter=1)
    tried = inspect(0, what_if=Change("gae", gae_lambda=0.3, learning_rate=0.02)).what_if
    assert (tried.outcome.kl, tried.outcome.grad_norm) == (other.kl, pytest.approx(other.grad_norm))
    assert 1 < tried.angle < 179
    assert inspect(0, what_if=Change("gae", gae_lambda=1.0)).what_if.angle == pytest.approx(
        0, abs=0.01
    )
    same = inspect(1, what_if=Change("baseline"))
    assert (same.what_if.outcome, same.matches_log) == (same.outcome, True)


def test_a_different_result_is_never_shown_as_the_recorded_one(cli, every_checkpoint):
    trained_without_middle_checkpoints()
    log = Path("run/log.jsonl")
    log.write_text(log.read_text().replace('"learning_rate":0.005', '"learning_rate":0.006', 1))
    (seen,) = cli("inspect run --update 4 --json").records
    assert (seen["matches_log"], seen["first_difference"]) == (False, 2)
    words = cli("inspect run --update 4 -lr 0.1").out
    assert words.startswith("This is NOT the recorded update 4.")
    assert "as trained" not in words


def test_inspecting_writes_nothing_and_defaults_to_the_worst_collapse(cli):
    train("run", n_iter=3)
    before = {file: file.stat().st_mtime_ns for file in Path().rglob("*")}
    assert cli("inspect run --episode 0 --estimator reward-to-go --ascii").out.isascii()
    assert {file: file.stat().st_mtime_ns for file in Path().rglob("*")} == before
    assert cli("inspect examples/pendulum-collapse --json").records[0]["update"] == 68


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--update 3", "this session has 0 to 2"),
        ("--episode 999", "this batch's are 0 to"),
        ("--estimator gae", "trained no critic"),
        ("--gae-lambda 0.5", "would ignore --gae-lambda"),
        ("-lr -1", "must be from 0"),
    ],
)
def test_bad_input_is_explained(cli, line, words):
    train("run", n_iter=3)
    outcome = cli(f"inspect run {line}")
    assert outcome.status == 2
    assert words in outcome.err
