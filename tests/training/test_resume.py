import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.kernels.envs import lander
from pgterm.store import checkpoints
from running import results, train, trainer_for

STEPPERS = {"compiled": "Pendulum-v1", "mujoco": "Ant-v5", "gymnasium": "Acrobot-v1"}
SMALL = {"batch_size": 56, "eval_batch_size": 10, "layer_size": 16}


def same_state(one, other):
    first, second = (checkpoints.load(max(Path(x).glob("checkpoints/*"))) for x in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


@pytest.mark.parametrize("stepper", STEPPERS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_five_and_five_more_are_the_bits_of_ten(estimator, stepper):
    """Copies of 7 steps in episodes of 13 leave PPO in mid-episode."""
    options = {"env": STEPPERS[stepper], "estimator": estimator, "ep_len": 13, "discount": 0.9}
    options |= {"normalize_observations": True, "normalize_rewards": True, **SMALL}
    options |= {"env_args": {"render_mode": None}} if stepper == "gymnasium" else {}
    whole = train("whole", n_iter=10, **options)
    train("halves", n_iter=5, **options)
    assert len(list(pgterm.resume("halves", n_iter=10))) == 5

    session = pgterm.load("halves")
    assert session.header.environment.stepper == stepper
    assert results(session.iterations) == results(whole)
    assert (session.status(), session.header.config.n_iter) == ("finished", 10)
    assert sorted(times := [record.wall_s for record in session.iterations]) == times
    assert same_state("whole", "halves")


def test_box2d_resumes_in_mid_episode():
    pytest.importorskip("Box2D")
    options = {"env": "LunarLander-v3", "estimator": "ppo", "num_envs": 2, **SMALL}
    train("halves", n_iter=6, **options)
    assert results(pgterm.resume("halves", n_iter=12)) == results(train(n_iter=12, **options))[6:]


def test_leaving_the_loop_stops_and_an_annealed_run_keeps_its_schedule():
    options = {"estimator": "ppo", "anneal_lr": True, "total_steps": 560, **SMALL}
    for record in pgterm.train(pgterm.configure(**options), "run"):
        if record.iteration == 3:
            break
    assert pgterm.load("run").status() == "stopped"
    assert results(pgterm.resume("run")) == results(train(**options))[4:]


def test_extending_an_annealed_run_says_what_rate_follows(cli):
    cli("train -n 4 -b 20 --anneal-lr -lr 0.01 --out run")
    outcome = cli("resume run -n 6 --json")
    assert "stays at 0.001" in outcome.err
    assert [record["learning_rate"] for record in outcome.records[1:-1]] == [0.001] * 2
    assert outcome.records[0]["config"]["anneal_horizon"] == 4


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 3] ^= 1
    path.write_bytes(content)


def pickled(path):
    np.savez(path, **checkpoints.load(path) | {"policy": np.array([Trap()])})


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def wild_copies(path):
    np.savez(path, **checkpoints.load(path) | {"lane_ages": np.full(8, 10**9)})


def from_another_run(path):
    train("other", estimator="ppo", n_iter=6, seed=9, **SMALL)
    shutil.copy(Path("other/checkpoints", path.name), path)


@pytest.mark.parametrize(
    "damage", [cut_short, flip_a_weight, pickled, wild_copies, from_another_run]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, caplog, every_checkpoint):
    train("run", estimator="ppo", n_iter=6, **SMALL)
    damage(max(Path("run/checkpoints").iterdir()))
    list(pgterm.resume("run", n_iter=8))
    assert "Skipping the damaged" in caplog.text
    assert "Recomputing from iteration 5" in caplog.text
    assert results(pgterm.load("run").iterations) == results(
        train(estimator="ppo", n_iter=8, **SMALL)
    )
    assert not Path("unpickled").exists()


def test_the_log_alone_is_enough_even_torn():
    whole = train("run", estimator="gae", n_iter=8, **SMALL)
    shutil.rmtree("run/checkpoints")
    log = Path("run/log.jsonl")
    log.write_bytes(b"".join(log.read_bytes().splitlines(True)[:6])[:-50])
    assert pgterm.load("run").status() == "cut off"
    assert len(list(pgterm.resume("run"))) == 4
    assert results(pgterm.load("run").iterations) == results(whole)


def test_an_environment_that_ignores_its_seed_loses_no_log(cli):
    cli("train --env small_envs:Unseeded-v0 -n 4 -b 9 -eb 0 --out run")
    before = Path("run/log.jsonl").read_bytes()
    shutil.rmtree("run/checkpoints")
    assert "came out differently" in cli("resume run --env small_envs:Unseeded-v0").err
    assert [path.read_bytes() for path in Path("run").glob("log-*.jsonl")] == [before]
    assert len(pgterm.load("run").iterations) == 4


def test_copies_that_do_not_replay_are_told(cli):
    cli("train --env small_envs:Unseeded-v0 --estimator ppo -n 1 -b 16 -eb 0 --out run")
    assert "differ from an unbroken one" in cli("resume run -n 2 --env small_envs:Unseeded-v0").err


def test_checkpoints_past_a_shortened_log_are_kept(cli):
    cli("train -n 4 -b 10 --out run")
    last, log = Path("run/checkpoints/000000004.npz").read_bytes(), Path("run/log.jsonl")
    log.write_text("".join(log.read_text().splitlines(True)[:2]))
    assert "are kept in" in cli("resume run -n 2").err
    assert max(Path("run").glob("checkpoints-*/*")).read_bytes() == last


def test_a_policy_that_is_behind_the_log_says_so(caplog):
    train("run", n_iter=2)
    Path("run/checkpoints/000000002.npz").unlink()
    assert pgterm.load("run").policy().iterations == 1
    assert "1 of the log's 2 iterations" in caplog.text


def test_a_module_is_imported_only_if_the_user_names_it(cli):
    Path("planted.py").write_text("open('imported', 'w')")
    cli("train -n 1 --out run")
    log = Path("run/log.jsonl")
    log.write_text(log.read_text().replace('"CartPole-v1"', '"planted:CartPole-v1"'))
    before = log.read_bytes()
    for line in ("resume run -n 2", "resume run -n 2 --env CartPole-v1"):
        assert cli(line).status == 2
    assert cli("replay run").status == cli("sessions").status == 0
    with pytest.raises(pgterm.UsageError, match="--env"):
        pgterm.load("run").policy()
    assert not Path("imported").exists()
    assert log.read_bytes() == before


@pytest.mark.parametrize("change", [{"layer_size": -1}, {"batch_size": 0}, {"estimator": "x"}])
def test_a_logs_config_is_checked_like_any_other(cli, change):
    cli("train -n 1 --out run")
    header, *rest = Path("run/log.jsonl").read_text().splitlines()
    header = json.loads(header)
    header["config"] |= change
    Path("run/log.jsonl").write_text("\n".join([json.dumps(header), *rest]))
    outcome = cli("resume run -n 2")
    assert outcome.status == 2
    assert "line 1" in outcome.err


def test_a_shorter_length_is_refused(cli):
    cli("train -n 5 -b 10 --out run")
    outcome = cli("resume run -n 3")
    assert outcome.status == 2
    assert "already at 5" in outcome.err
    assert "is complete" in cli("resume run").err
    assert len(pgterm.load("run").iterations) == 5


@pytest.mark.parametrize("env", ["Lander", "compiled_envs:Dock"])
def test_a_compiled_tasks_checkpoint_holds_its_states_and_resumes_exactly(env):
    options = {"env": env.replace("Lander", "LunarLander-v3"), "estimator": "ppo"}
    options |= {"batch_size": 400, "epochs": 1}
    whole = train(n_iter=5, **options)
    train("run", n_iter=2, **options)
    saved = checkpoints.load(checkpoints.path_of(Path("run"), 2))
    assert "lane_states" in saved and "lane_actions" not in saved
    assert results(pgterm.resume("run", 5, env=options["env"])) == results(whole[2:])


@pytest.mark.parametrize("field", ["sides", "near", "touching", "order"])
def test_a_landers_state_that_would_index_out_of_bounds_is_refused(field):
    trainer = trainer_for(env="LunarLander-v3", estimator="ppo")
    trainer.collect()
    state = trainer.state()
    state["lane_states"].view(lander.new_states(1).dtype)["world"]["bodies"][field] = 99
    with pytest.raises(checkpoints.DamagedCheckpoint, match="lane_states"):
        trainer.restore(state)
