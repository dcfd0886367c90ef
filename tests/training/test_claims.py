"""Reached, solved and best are true of the policy."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.runs import evaluation
from pgterm.stats.claims import Returns, confirmed_lately, solved_line
from pgterm.stats.shortlist import Shortlist
from pgterm.store import checkpoints
from pgterm.store.checkpoints import saved_in
from pgterm.store.columns import ColumnLog
from pgterm.store.records import Header, Iteration
from pgterm.ui.notes import notes_on
from running import results, train, trainer_for, write_log

RETURNS = st.lists(st.floats(-1e3, 1e3), min_size=1, max_size=20).map(np.array)


def worth(folder, at, episodes=200):
    """A CartPole-v1 policy's mean return, on a stream that no run uses."""
    log = pgterm.load(folder)
    trainer = trainer_for(seed=log.header.config.seed)
    updates = log.policy(at=at).iterations
    trainer.restore(checkpoints.load(checkpoints.path_of(log.folder, updates)))
    return trainer.play(12345, 500 * episodes).returns.mean()


@given(RETURNS, RETURNS)
def test_joined_returns_are_those_of_all_the_episodes(one, other):
    both = np.concatenate([one, other])
    expected = len(both), both.mean(), both.std(), both.max()
    assert Returns.of(one).joined(Returns.of(other)) == pytest.approx(expected, abs=1e-6)


@given(st.lists(RETURNS, min_size=1, max_size=15), st.floats(-1e3, 0))
def test_the_latest_episodes_are_judged_as_one_test_would_judge_them(batches, level):
    figures = np.array([Returns.of(each)[:3] for each in batches]).T
    for stop, found in enumerate(confirmed_lately([tuple(figures)], level), 1):
        windows = (Returns.of(np.concatenate(batches[start:stop])) for start in range(stop)[::-1])
        window = next((each for each in windows if each.episodes >= 50), Returns())
        assert found in (window.confirm(level - 1e-3), window.confirm(level + 1e-3))


@pytest.mark.parametrize("seed", range(1, 11))
def test_a_run_stops_at_its_target_only_when_the_policy_is_worth_it(seed):
    records = train("run", target=475, seed=seed, estimator="reward-to-go", n_iter=1000)
    assert len(records) < 1000 and records[-1].test_episodes >= 50
    assert worth("run", None) >= 465
    (note,) = (each for each in notes_on(ColumnLog("run")) if each.kind == "solved")
    assert note.iteration == len(records) - 1 and "fresh episodes" in note.text


def test_a_lucky_episode_is_not_a_target_reached(cli):
    options = {"env": "untidy_envs:Lottery-v0", "batch_size": 6, "eval_batch_size": 30}
    records = train("run", target=15, n_iter=150, learning_rate=0, **options)
    assert len(records) == 150 and max(each.eval_return for each in records) > 15
    assert cli("compare run --json").records[0]["variants"][0]["reached"] == 0


def test_tests_change_neither_training_nor_evaluation_and_resume_exactly():
    options = {"env": "CartPole-v0", "estimator": "reward-to-go", "n_iter": 40}
    plain, tested = train(**options), train(target=200, **options)
    assert [each.test_steps for each in plain] != [each.test_steps for each in tested]
    for one, other in zip(plain, tested, strict=False):
        assert (one.policy_digest, one.eval_return) == (other.policy_digest, other.eval_return)
    first = next(each.iteration for each in plain if each.test_episodes)
    train("run", **options | {"n_iter": first + 1})
    assert results(pgterm.resume("run", n_iter=40)) == results(plain[first + 1 :])


def test_compare_counts_a_level_only_where_enough_episodes_confirm_it(cli):
    returns = [100] * 5 + [500] + [100] * 4 + [480] * 10
    columns = {"train_return": returns, "train_return_std": [1] * 20, "train_episodes": [10] * 20}
    write_log("run", solved=475, **columns)
    assert cli("compare run --json").records[0]["variants"][0]["to_target"] == 15_000
    assert [each.iteration for each in notes_on(ColumnLog("run")) if each.kind == "solved"] == [14]


@pytest.mark.parametrize("episodes", [1, 2, 10])
def test_a_lucky_episode_does_not_make_the_best_policy(episodes):
    shortlist = Shortlist(Header(config=pgterm.configure(), versions={}))
    for iteration, usual in enumerate([1] * 20 + [5] * 20 + [1] * 20):
        found = Returns.of(np.array([usual + 1000 * (iteration == 9), *[usual] * (episodes - 1)]))
        names = "train_episodes", "train_return", "train_return_std", "train_return_max"
        totals = {"env_steps": 0, "eval_steps": 0, "wall_s": 0, "policy_digest": ""}
        shortlist.note(
            Iteration(iteration=iteration, **totals, **dict(zip(names, found, strict=True)))
        )
    best = shortlist.best()
    assert (best.mean_return, best.last_return) == (5, 1)
    assert best.last_is_much_worse


@pytest.mark.slow
def test_the_best_policy_is_saved_and_on_average_as_good_as_any_checkpoint():
    """One run's choice rests on about thirty episodes, so it may miss by a tenth or more."""
    shares = []
    for run in map(str, range(1, 11)):
        train(run, seed=int(run))
        worths = {at: worth(run, at, 40) for at in checkpoints.saved_in(Path(run))}
        shares.append(worths[pgterm.load(run).end.best.updates] / max(worths.values()))
    assert np.mean(shares) > 0.95


def test_train_names_the_best_only_after_a_collapse(cli):
    collapsing = "--env CartPole-v0 -n 150 -rtg -lr 0.02"
    told = [cli(f"train {collapsing} --seed {seed} --out {seed}").err for seed in range(1, 7)]
    for seed, said in enumerate(told, 1):
        last, best = (
            cli(f"play {seed} --episodes 20 --json {at}").records[-1]["mean_return"]
            for at in ("", "--at best")
        )
        assert best > 0.9 * last
        assert last > best / 2 or f"pgterm play {seed} --at best" in said
    assert any("--at best" in each for each in told)
    assert "best" not in cli("train --tuned").err


@pytest.mark.parametrize("env", ["Promotion", "Austerity"])
def test_a_task_that_changes_is_not_taken_for_a_policy_that_got_worse(env):
    options = {"estimator": "ppo", "batch_size": 384, "num_envs": 1, "eval_batch_size": 12}
    train("run", env=f"untidy_envs:{env}-v0", n_iter=30, **options)
    session = pgterm.load("run")
    assert not session.end.best.last_is_much_worse
    policy = session.policy(f"untidy_envs:{env}-v0", at="best")
    assert policy.distribution([[0], [1]]).diagonal().min() > 0.9


@pytest.mark.parametrize("ending", ["stopped", "cut off"])
def test_a_run_that_did_not_finish_has_a_best_too(ending):
    for record in pgterm.train(pgterm.configure(n_iter=1000), "run"):
        if record.iteration == 90:
            break
    log, best = Path("run/log.jsonl"), pgterm.load("run").end.best.updates
    assert best in checkpoints.saved_in(Path("run"))
    if ending == "cut off":
        log.write_text("".join(log.read_text().splitlines(True)[:-1]))
        shutil.rmtree("run/checkpoints")
    assert pgterm.load("run").policy(at="best").iterations == best


@pytest.mark.parametrize("env", ["CartPole-v1", "untidy_envs:Promotion-v0"])
def test_at_gives_exactly_that_update(env, cli):
    options = {"env": env, "estimator": "ppo", "batch_size": 64, "eval_batch_size": 6}
    train("long", n_iter=40, **options)
    train("short", n_iter=17, **options)
    Path("long/checkpoints/000000016.npz").unlink(missing_ok=True)
    Path("long/checkpoints/000000017.npz").unlink(missing_ok=True)
    assert (
        cli(f"play long --env {env} --at 17 --json").out
        == cli(f"play short --env {env} --json").out
    )
    assert pgterm.load("long").policy(env, at=17).iterations == 17


@pytest.mark.parametrize("at", ["4", "-1", "worst", "1.5"])
def test_a_policy_that_the_run_never_had_is_refused(cli, at):
    train("run", n_iter=3, batch_size=1)
    outcome = cli(f"play run --at={at}")
    assert outcome.status == 2 and "--at" in outcome.err


def test_an_update_that_cannot_be_made_again_is_not_passed_off(cli):
    train("run", env="small_envs:Unseeded-v0", n_iter=3, batch_size=9)
    Path("run/checkpoints/000000002.npz").unlink()
    outcome = cli("play run --env small_envs:Unseeded-v0 --at 2")
    assert outcome.status == 2 and "try --at 1 or 3" in outcome.err


@pytest.mark.parametrize("room", [1, 2, 7])
def test_capped_checkpoints_keep_the_newest_and_the_best(monkeypatch, room, every_checkpoint):
    train("first", n_iter=1)
    size = Path("first/checkpoints/000000001.npz").stat().st_size
    monkeypatch.setattr(checkpoints, "MOST_BYTES_KEPT", room * size)
    train("run")
    saved = checkpoints.saved_in(Path("run"))
    assert len(saved) == max(room, 2)
    assert {200, pgterm.load("run").end.best.updates} <= saved.keys()


def test_a_beaten_candidate_does_not_stay_on_disk(monkeypatch):
    """The clock calls for a save at every tenth iteration, and the candidates lie between those."""
    run, ticks = pgterm.train(pgterm.configure(use_reward_to_go=True, n_iter=100), "run"), [0.0]
    monkeypatch.setattr("pgterm.runs.run.time", SimpleNamespace(monotonic=lambda: ticks[0]))
    ever = set()
    for record in run:
        ticks[0] += 4 * (record.iteration % 10 == 8)
        ever |= {each for each in saved_in(run.folder) if each % 10}
    kept = {each for each in saved_in(run.folder) if each % 10}
    assert len(kept) <= 6 < len(ever)
    assert pgterm.load("run").end.best.updates in saved_in(run.folder)


def solved_at(folder):
    return next((x.iteration for x in notes_on(ColumnLog(folder)) if x.kind == "solved"), None)


@pytest.mark.parametrize("seed", range(1, 6))
def test_a_short_run_that_ends_at_the_line_has_reached_it(seed):
    options = {"env": "InvertedPendulum-v5", "estimator": "ppo", "total_steps": 40_000}
    train("run", seed=seed, **options)
    assert pgterm.evaluate("run", 20, at=solved_at("run") + 1).mean_return > 900


def test_the_end_is_tested_even_if_no_evaluation_called_for_it(monkeypatch):
    monkeypatch.setattr(evaluation.Tester, "_seems_solved", lambda *_: False)
    records = train("run", estimator="ppo", env="InvertedPendulum-v5", n_iter=20)
    assert not any(each.test_episodes for each in records)
    (test,) = pgterm.load("run").end.tests
    assert test.episodes >= 50 and test.mean_return >= 950 and solved_at("run") == test.updates - 1


def test_failed_tests_do_not_bar_a_later_one():
    def logged(iteration, **more):
        totals = {"env_steps": 1, "eval_steps": 1, "wall_s": 0, "policy_digest": ""}
        return Iteration(iteration=iteration, eval_return=500, eval_episodes=1, **totals, **more)

    tester = evaluation.Tester(pgterm.configure(), 475)
    for iteration in range(40):
        tester.note(logged(iteration, test_episodes=50, test_return=400, test_steps=20_000))
    assert not tester._seems_solved(logged(40), 475)
    for iteration in (40, 41):
        tester.note(logged(iteration))
    assert tester._seems_solved(logged(42), 475)


@pytest.mark.parametrize(("last", "std", "at"), [(1000, 0, 19), (955, 100, None)])
def test_a_log_with_no_tests_is_judged_by_its_last_episodes(last, std, at):
    returns = [100] * 15 + [last] * 5
    columns = {"train_return": returns, "train_return_std": [std] * 20, "train_episodes": [2] * 20}
    assert solved_at(write_log("run", solved=950, **columns)) == at


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_kill_and_a_resume_end_as_an_unbroken_run_does(seed, monkeypatch):
    """A copy of the folder is what a kill at that moment would leave."""
    options = {"use_reward_to_go": True, "normalize_advantages": True, "learning_rate": 0.03}
    run, ticks = pgterm.train(pgterm.configure(n_iter=100, seed=seed, **options), "whole"), [0.0]
    monkeypatch.setattr("pgterm.runs.run.time", SimpleNamespace(monotonic=lambda: ticks[0]))
    kills = (37, 75, 99)
    for record in run:
        ticks[0] += 0.1
        if record.iteration in kills:
            shutil.copytree("whole", str(record.iteration))
    for folder in map(str, kills):
        list(pgterm.resume(folder))
        end = pgterm.load(folder).end
        assert end == pgterm.load("whole").end and end.best.updates in saved_in(Path(folder))


class Negated(gymnasium.RewardWrapper):
    def reward(self, reward):
        return -reward


class Taxed(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 2, *rest


class RunningScale(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward / self.steps


def normalised(env):
    return gymnasium.wrappers.NormalizeReward(env)


def recorded(env):
    return gymnasium.wrappers.RecordEpisodeStatistics(env)


def tenfold(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 10 * reward)


@pytest.mark.parametrize("wrappers", [[Negated], [Negated, normalised], [recorded, Taxed]])
def test_the_best_follows_the_reward_that_was_optimised(wrappers):
    records = train("run", estimator="ppo", n_iter=12, batch_size=512, wrappers=wrappers)
    best = pgterm.load("run").end.best
    assert best.wrapped and best.updates > 5 and -15 < best.mean_return < -8
    for each in records:  # both pay −1 a step, and an episode may span two batches
        assert each.wrapped["train_return"] == pytest.approx(-each.train_return)


def test_a_penalty_that_no_first_look_meets_counts_too():
    class Fenced(gymnasium.RewardWrapper):
        def reward(self, reward):
            return reward - 100 * (abs(self.unwrapped.state[0]) > 0.3)

    train("run", n_iter=5, wrappers=[Fenced])
    assert pgterm.load("run").end.best.wrapped


@pytest.mark.parametrize("wrapper", [normalised, tenfold, RunningScale])
def test_a_wrapper_that_only_rescales_leaves_the_best_to_the_tasks_own_reward(wrapper):
    (record,) = train("run", n_iter=1, wrappers=[wrapper])
    session = pgterm.load("run")
    assert not session.end.best.wrapped
    assert session.end.best.last_return == pytest.approx(record.eval_return)
    assert session.header.environment.solved == 475


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"env": "FrozenLake-v1", "env_args": {"reward_schedule": [1, 1, 0]}}, None),
        ({"env": "FrozenLake-v1", "env_args": {"reward_schedule": [1, 0, 0]}}, 0.7),
        ({"env": "FrozenLake8x8-v1", "env_args": {"map_name": "4x4"}}, None),
        ({"env_args": {"sutton_barto_reward": True}}, None),
        ({"wrappers": [Taxed]}, None),
        ({"wrappers": ["gymnasium.wrappers:TimeLimit(50)"]}, None),
        ({"wrappers": ["gymnasium.wrappers:FrameStackObservation(2)"]}, 475),
        ({"env": "Taxi-v4", "stepper": "gymnasium"}, None),
    ],
)
def test_a_solved_line_belongs_to_one_task(options, line):
    train("run", n_iter=1, batch_size=1, **options)
    assert solved_line(pgterm.load("run").header) == line


@pytest.mark.parametrize("options", [{"env": "Taxi-v4"}, {"env_args": {"a": 1}}])
def test_a_line_that_an_older_release_recorded_for_another_task_is_dropped(options):
    write_log("run", solved=8.0, options=options, train_return=[9])
    assert solved_line(pgterm.load("run").header) is None


def test_a_branchs_note_counts_steps_as_its_chart_does():
    columns = {"train_return": [9], "train_return_std": [0], "train_episodes": [50]}
    log = ColumnLog(write_log("run", solved=5.0, **columns))
    log.shift = {"env_steps": 73_000.0}
    assert "after 74k steps" in notes_on(log)[0].text


@pytest.mark.parametrize("seed", range(1, 7))
def test_an_extended_run_finds_the_candidates_that_it_had_dropped(seed):
    train("whole", seed=seed, n_iter=64, learning_rate=0.03)
    train("parts", seed=seed, n_iter=60, learning_rate=0.03)
    assert len(checkpoints.saved_in(Path("parts"))) <= 2
    list(pgterm.resume("parts", 64))
    best = pgterm.load("parts").end.best
    assert best == pgterm.load("whole").end.best
    assert best.updates in checkpoints.saved_in(Path("parts"))


def test_a_policy_from_another_machine_is_run_again_and_said_to_be(cli):
    train("run", n_iter=9, eval_batch_size=0)
    exact = cli("play run --at 3 --episodes 1")
    assert (exact.status, "re-run" in exact.err) == (0, False)
    log = Path("run/log.jsonl")  # as if its steps had rounded otherwise
    log.write_text(log.read_text().replace('"learning_rate":0.005', '"learning_rate":0.0051', 1))
    for path in Path("run/checkpoints").iterdir():
        path.unlink()
    near = cli("play run --at 3 --episodes 1")
    assert (near.status, "re-run from update 0" in near.err) == (0, True)
