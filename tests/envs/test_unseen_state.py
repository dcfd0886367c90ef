"""Global generators, and state that outlives reset."""

import itertools
import random
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

import pgterm
import untidy_envs
from pgterm.config.permits import Permit
from pgterm.runs.resume import resume
from pgterm.usercode.fingerprints import fingerprint
from pgterm.usercode.variables import UserCode
from running import finish, launch, results, train

# With 20 steps for each copy, and episodes of 6, PPO's batches end in mid-episode.
WAYS = {
    "episodes": {"estimator": "reward-to-go", "batch_size": 80, "eval_batch_size": 30},
    "copies": {"estimator": "ppo", "batch_size": 80, "eval_batch_size": 30, "num_envs": 4},
}
SOURCES = ("python", "numpy", "reseeded", "space", "dropped", "constructor")
TASKS = {name: {"env": f"untidy_envs:{name}-v0"} for name in ("Signpost", "Promotion", "Milestone")}
TASKS |= {x: {"env": "untidy_envs:Careless-v0", "env_args": {"source": x}} for x in SOURCES}
TASKS["wrapper"] = {"env": "untidy_envs:Wrapped-v0", "env_args": {"how": "recorded"}}
TASKS["checked"] = {"env": "untidy_envs:Wrapped-v0", "env_args": {"how": "checked"}}
STATEFUL = ("Promotion", "Milestone", "wrapper")


def trained(records):
    return [(each.train_return, each.policy_digest) for each in records]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("task", TASKS)
def test_a_run_repeats_resumes_and_rewinds_whatever_is_evaluated(task, way, cli, caplog):
    options = TASKS[task] | WAYS[way] | {"learning_rate": 0.02}
    whole = train(n_iter=14, **options)
    assert trained(train(n_iter=14, **options | {"eval_batch_size": 0})) == trained(whole)

    train("run", n_iter=11, **options)
    list(pgterm.resume("run", n_iter=14, env=options["env"]))
    assert results(pgterm.load("run").iterations) == results(whole)
    assert ("Training again from the start" in caplog.text) == (task in STATEFUL)
    assert "differ" not in caplog.text
    assert cli(f"inspect run --env {options['env']} --update 12 --json").records[0]["matches_log"]


def test_the_callers_generators_are_left_alone():
    def draws(between):
        random.seed(5), np.random.seed(5)
        return [(random.random(), np.random.random()) for _ in between]

    run = pgterm.train(pgterm.configure(n_iter=3, **TASKS["numpy"], **WAYS["copies"]))
    assert draws(run) == draws(range(3))


def test_other_seeds_draw_other_numbers():
    options = TASKS["python"] | WAYS["episodes"] | {"n_iter": 3, "learning_rate": 0}
    assert len({str(trained(train(seed=seed, **options))) for seed in range(3)}) == 3


def test_separate_copies_of_state_are_told(caplog):
    train(n_iter=1, **TASKS["Promotion"], **WAYS["copies"])
    assert "Promotion.career" in caplog.text
    assert "each of PPO's 4 parallel environments and for evaluation" in caplog.text


def test_shared_state_is_not_called_a_separate_copy(caplog):
    train(env="untidy_envs:Crowded-v0", n_iter=1, **WAYS["copies"])
    assert "separate" not in caplog.text and "each of PPO's" not in caplog.text


def test_the_inspectors_trials_start_from_the_same_stage(cli):
    train("run", n_iter=2, learning_rate=0, **TASKS["Promotion"], **WAYS["episodes"], ep_len=600)
    report = cli("inspect run --env untidy_envs:Promotion-v0 --json").records[0]
    assert report["return_before"] == report["outcome"]["return_after"]


def test_training_again_shows_progress_and_can_be_stopped_with_nothing_changed():
    train("run", n_iter=5, **TASKS["Promotion"], **WAYS["copies"])
    before = {path: path.read_bytes() for path in Path("run").rglob("*.[jn]*")}
    run, heard = resume("run", n_iter=9, permit=Permit("untidy_envs:Promotion-v0")), []
    run.on_progress = heard.append
    list(run.records(lambda: len(heard) == 3))
    assert [(each.done, each.of) for each in heard] == [(0, 5), (1, 5), (2, 5)]
    assert {path: path.read_bytes() for path in Path("run").rglob("*.[jn]*")} == before


def test_a_run_that_was_abandoned_in_mid_iteration_resumes_exactly():
    options = TASKS["Promotion"] | WAYS["copies"] | {"n_iter": 60}
    for record in pgterm.train(pgterm.configure(**options), "run"):
        if record.iteration == 8:
            break
    resumed = itertools.islice(pgterm.resume("run", env=options["env"]), 3)
    assert results(resumed) == results(train(**options | {"n_iter": 12}))[9:]


def test_a_run_that_cannot_be_repeated_goes_on_from_its_last_checkpoint(cli):
    cli("train --env small_envs:Unseeded-v0 -n 4 -b 9 -eb 0 --out run")
    before = pgterm.load("run").iterations
    said = cli("resume run -n 6 --env small_envs:Unseeded-v0").err
    assert "will differ from an unbroken one" in said
    assert pgterm.load("run").iterations[:4] == before and pgterm.load("run").length == 6


@pytest.mark.slow
def test_module_state_is_the_same_in_train_a_resume_and_a_sweep():
    task = "--env untidy_envs:Crowded-v0"
    for line in (
        f"train {task} -b 30 -n 4 -eb 0 --seed 2 --out plain",
        f"train {task} -b 30 -n 2 --seed 2 --out halves",
        f"resume halves {task} -n 4",
        f"sweep {task} -b 30 -n 4 --seeds 2 --threads 1 --out sweep",
    ):
        assert finish(launch(line)).status == 0
    plain, *others = (pgterm.load(x).iterations for x in ("plain", "halves", "sweep/seed=2"))
    assert all(trained(each) == trained(plain) for each in others)


def test_module_state_that_is_already_in_place_is_resumed_from(caplog):
    options = {"env": "untidy_envs:Crowded-v0", "batch_size": 30}
    before = untidy_envs.VISITS
    train("run", n_iter=2, **options)
    list(pgterm.resume("run", n_iter=3, env=options["env"]))
    assert before + 90 == untidy_envs.VISITS


def test_plain_data_is_put_back_and_everything_else_is_left_alone():
    module = {"__name__": "__main__"}
    exec(
        "import collections, dataclasses, random, types, numpy\n"
        "@dataclasses.dataclass\n"
        "class Stage: turns: object; level: int = 0\n"
        "stage, lazy = Stage(x for x in 'ab'), (x for x in 'ab')\n"
        "class Tally: total = 0\n"
        "counts, own, visits = collections.Counter(a=1), Tally(), 0\n"
        "nested, grid, dice = types.SimpleNamespace(rows=[{1}]), numpy.zeros(2), random.Random(1)\n"
        "def step(calls=[]):\n"
        "    global visits\n"
        "    calls.append(1)\n"
        "    stage.level = next(stage.turns), next(lazy)\n"
        "    visits = Tally.total = own.seen = grid[0] = dice.random()\n"
        "    counts['a'] += 1; nested.rows[0].add(2)\n",
        module,
    )
    code, objects = UserCode([], [module["step"]]), dict(module)
    before = code.fingerprints()
    with code.preserved():
        module["step"]()
        assert len(before.items() - code.fingerprints().items()) == 11
    moved = {label for label, _ in before.items() ^ code.fingerprints().items()}
    assert moved == {"__main__.lazy", "__main__.stage.turns"}
    assert all(module[name] is each for name, each in objects.items())


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3) | st.floats(1, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_fingerprints_are_equal_just_when_the_contents_are(one, other):
    def of(value):
        return fingerprint(types.SimpleNamespace(held=eval(repr(value)), lock=Path.open))

    assert of(one) == of(one)
    assert (of(one) == of(other)) == (repr(one) == repr(other))


def test_printing_or_sampling_a_space_leaves_its_fingerprint():
    space = Box(0, 1, (2,))
    before = fingerprint(space)
    repr(space), space.sample()
    assert fingerprint(space) == before != fingerprint(Box(0, 2, (2,)))


def test_a_fingerprint_sees_past_cycles_and_what_cannot_be_pickled():
    with Path(shutil.copy(__file__, "open")).open() as file:
        holder = types.SimpleNamespace(file=file, steps=(each for each in range(9)))
        holder.itself, before = holder, fingerprint(holder)
        seen = {before, fingerprint(holder), next(holder.steps), fingerprint(holder)}
    assert len(seen) == 4
