"""State that outlives reset goes on in a branch and a resume, and a clock's reading is none."""

import itertools
import shutil
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgterm
import untidy_envs
from pgterm.usercode.plain_data import packed, unpacked
from running import finish, launch, results, train

WAYS = {
    "episodes": {"estimator": "reward-to-go", "batch_size": 80, "eval_batch_size": 30},
    "copies": {"estimator": "ppo", "batch_size": 80, "eval_batch_size": 30, "num_envs": 4},
}
SIX = {"ep_len": 6}
STEPS = 0


class Counted(untidy_envs.Signpost):
    """Its level is in an object that is no plain data, beside a clock's reading."""

    def __init__(self):
        super().__init__()
        self.episodes, self.notes = itertools.count(), {"level": 0}

    def reset(self, **given):
        self.notes = {"level": next(self.episodes) // 5, "at": time.perf_counter()}
        self.wage = 1 + self.notes["level"]
        return super().reset(**given)


class Saving(untidy_envs.Promotion):
    def get_state(self):
        return {"career": self.career}

    def set_state(self, state):
        self.career = state["career"]


class Shared(untidy_envs.Signpost):
    def earned(self, action):
        global STEPS
        STEPS += 1
        return super().earned(action) + STEPS // 50


class Stamped(untidy_envs.Signpost):
    def __init__(self):
        super().__init__()
        self.made_at, self.stats = time.ctime(), {"seconds": 0.0}

    def reset(self, **given):
        self.began, self.day = time.perf_counter(), int(time.time())
        time.sleep(1e-5)  # or two copies might time the very same few nanoseconds
        self.stats["seconds"] += time.perf_counter() - self.began
        return super().reset(**given)


def branch_of(parent, out, env, **options):
    config = pgterm.configure(start_from=parent, env=env, **options)
    return list(pgterm.train(config, out, 1))


def played(records):
    return [(each.train_return, each.eval_return, each.policy_digest) for each in records]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("env", [untidy_envs.Promotion, Counted, Saving, Shared, Stamped])
@pytest.mark.parametrize("at", [6, 7])
def test_a_branch_with_no_change_repeats_its_parents_future(env, way, at, caplog):
    at = 2 * at if env is Shared else at  # only a new process can find an unsaved policy of that
    whole = train("parent", env=env, n_iter=20, **SIX, **WAYS[way])
    assert played(branch_of("parent", "branch", env, at=at, n_iter=3)) == played(whole[at : at + 3])
    assert played(pgterm.resume("branch", 5, env=env)) == played(whole[at + 3 : at + 5])
    assert "differ" not in caplog.text
    if env in (Saving, Stamped):
        assert "again" not in caplog.text
    shutil.rmtree("parent")
    assert len(list(pgterm.resume("branch", 6, env=env))) == 1


def test_another_seed_keeps_the_curriculum_and_what_the_constructor_drew():
    options = {"env": "untidy_envs:Careless-v0", "env_args": {"source": "constructor"}}
    wage = train("drawn", n_iter=1, **options)[0].train_return_max / 6
    other = branch_of("drawn", None, options["env"], seed=5)[0].train_return_max / 6
    assert other == pytest.approx(wage)

    last = train("parent", env=untidy_envs.Promotion, n_iter=9, **SIX, **WAYS["episodes"])[-1]
    (first,) = branch_of("parent", None, untidy_envs.Promotion, seed=5, n_iter=1)
    assert first.train_return > 0.6 * last.train_return > 6


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("env", [Saving, Stamped])
def test_a_resume_goes_on_from_its_checkpoint(env, way, caplog, monkeypatch):
    whole = train(env=env, n_iter=8, **SIX, **WAYS[way])
    train("run", env=env, n_iter=5, **SIX, **WAYS[way])
    monkeypatch.setattr(time, "ctime", lambda: "later")
    assert results(pgterm.resume("run", 8, env=env)) == results(whole[5:])
    assert "again" not in caplog.text and "Recomputing" not in caplog.text


@pytest.mark.slow
def test_a_modules_variable_is_carried_into_another_process():
    task = "--env untidy_envs:Crowded-v0"
    for line in (
        f"train {task} -b 30 -n 6 --out parent",
        f"train {task} --from parent --at 3 -n 3",
    ):
        *records, _ = finish(launch(f"{line} --json")).records
    assert records[1]["train_return"] == pgterm.load("parent").iterations[3].train_return


PLAIN = st.recursive(
    st.none() | st.integers() | st.text() | st.binary() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(PLAIN)
def test_plain_data_comes_back_as_it_was(value):
    assert repr(unpacked(packed(value))) == repr(value)


def test_so_do_arrays_sets_and_a_generators_state():
    value = [np.float32([[1, 2]]), np.int8(3), {1}, np.random.default_rng(0).bit_generator.state]
    assert repr(unpacked(packed(value))) == repr(value)
