import json
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.features.tune import view
from pgterm.features.tune.candidates import DEFAULTS, Candidates
from pgterm.features.tune.commands import request_for
from pgterm.features.tune.judging import judged
from pgterm.features.tune.ranges import default_ranges, read_range
from pgterm.features.tune.records import Tuning
from pgterm.features.tune.sampler import Sampler
from pgterm.jobs.search import Trial
from pgterm.runs.origins import Origin
from pgterm.stats.outcomes import POINTS, Outcome
from running import finish, launch, train, wait_until
from tui_driver import piloted, tui

QUICK = "-n 8 -b 200 -rtg"


def lines_of(folder, kind):
    text = Path(folder, "trials.jsonl").read_text() if Path(folder, "trials.jsonl").exists() else ""
    lines = map(json.loads, text[: text.rfind("\n") + 1].splitlines())
    return [each for each in lines if each["type"] == kind]


def candidates_for(**options):
    return Candidates(request_for(options, Origin(), [], 10, None))


def test_it_mends_a_bad_default_and_a_sweep_repeats_what_it_reports(cli):
    Path("slow.toml").write_text(
        'estimator = "reward-to-go"\nlr = 1e-6\nn_iter = 15\nbatch_size = 300'
    )
    *_, found = cli(
        "tune --config slow.toml --vary lr=0.005..0.03 --budget 3 --out t --json"
    ).records
    best, default = found["best"], found["default"]
    assert found["verdict"] == "better" and best["low"] <= best["iqm"] <= best["high"]
    assert 0.005 <= pgterm.configure("t/best.toml").learning_rate <= 0.03
    for config, reported in (("t/best.toml", best), ("slow.toml", default)):
        sessions = pgterm.sweep(config, seeds=reported["seeds"], eval_batch_size=0)
        (variant,) = pgterm.compare(sessions).variants
        assert variant.finals == pytest.approx(reported["finals"], rel=1e-12)


def test_the_tests_seeds_take_no_part_and_poor_trials_stop_early(cli):
    outcome = cli(f"tune {QUICK} --seed 7 --budget 2 --out t")
    assert "took no part in the choice" in " ".join(outcome.out.split())
    assert "learning-rate" in outcome.out and "batch-size" not in outcome.out
    assert "pgterm train --config t/best.toml" in outcome.err
    lines = [json.loads(each) for each in Path("t/trials.jsonl").read_text().splitlines()]
    chosen = next(index for index, line in enumerate(lines) if line["type"] == "choice")
    before, after = (
        [Trial(*x["trial"]) for x in part if "trial" in x]
        for part in (lines[:chosen], lines[chosen:])
    )
    assert min(each.seed for each in before) > 10**6
    assert {each.seed for each in after} == {*range(7, 7 + lines[chosen]["seeds"])}
    began, whole = ({x.candidate for x in before if x.share == share} for share in (0.25, 1))
    assert len(began) == 3 * len(whole - {DEFAULTS})
    assert sorted(each.name for each in Path("t").iterdir() if each.name[0] != ".") == [
        "best.toml",
        "trials.jsonl",
    ]


def test_the_same_command_goes_on_after_a_kill_and_then_only_repeats_itself(cli):
    line = f"tune {QUICK} --out t --json --budget "
    process = launch(line + "1000")
    wait_until(lambda: len(lines_of("t", "result")) >= 4)
    assert "another process is tuning" in cli(line + "2").err
    process.send_signal(signal.SIGKILL)
    finish(process)
    earlier = lines_of("t", "result")
    with Path("t/trials.jsonl").open("a") as file:
        file.write('{"type":"resu')
    (first,) = cli(line + "2").records
    results = lines_of("t", "result")
    assert results[: len(earlier)] == earlier
    assert len({str(each["trial"]) for each in results}) == len(results)
    (again,) = cli(line + "2").records
    assert again["best"] == first["best"] and lines_of("t", "result") == results
    (longer,) = cli(line + str(first["seconds"] + 3)).records
    assert longer["runs"] > first["runs"]

    assert "holds a tuning with another --discount" in cli(line + "2 --gamma 0.5").err
    Path("t/best.toml").write_text("# mine")
    assert "not as pgterm wrote it" in cli(line + "2").err
    assert Path("t/best.toml").read_text() == "# mine"


def test_ctrl_c_says_how_to_go_on():
    process = launch(f"tune {QUICK} --out t --budget 1000")
    wait_until(lambda: lines_of("t", "result"))
    process.send_signal(signal.SIGINT)
    outcome = finish(process)
    assert outcome.status == 130 and "The same command goes on" in outcome.err


def test_python_tunes_an_estimators_own_options_and_a_crash_only_loses():
    @pgterm.estimator
    def aimed(batch, sign=0.0, count=1):
        if count == 3:
            raise ValueError("not three")
        return sign * (batch.reward_to_go() - batch.reward_to_go().mean())

    options = {"estimator": aimed, "n_iter": 10, "batch_size": 300, "learning_rate": 0.02}
    tuning = pgterm.tune(**options, vary={"sign": [-1.0, 1.0], "count": (1, 3)}, budget=4)
    assert tuning.config.estimator_args["count"] in (1, 2) and tuning.config.learning_rate == 0.02
    assert (tuning.config.estimator_args["sign"], tuning.verdict) == (1, "better")
    assert Path(tuning.file).parent.parent == Path("sessions").absolute()


def test_a_task_that_keeps_state_in_its_module_starts_each_trial_afresh(cli):
    Path("rising.py").write_text(
        "import gymnasium\nEPISODES = [0]\n"
        "class Rising(gymnasium.Env):\n"
        "    observation_space = action_space = gymnasium.spaces.Discrete(2)\n"
        "    def reset(self, seed=None, options=None):\n"
        "        EPISODES[0] += 1\n"
        "        return 0, {}\n"
        "    def step(self, action):\n"
        "        return 0, EPISODES[0], True, False, {}\n"
    )
    from pgterm.jobs.messages import Job
    from pgterm.jobs.scheduler import LocalScheduler
    from pgterm.jobs.search import Searches

    scheduler = LocalScheduler(1, keeps_workers=True)
    options = {"env": "rising:Rising", "n_iter": 2, "batch_size": 5}
    searches = Searches(
        scheduler, lambda _, seed: Job(pgterm.configure(**options, seed=seed), Path())
    )
    searches.start(iter([[Trial(0, 1), Trial(0, 2)]]))
    while searches.under_way:
        list(searches.poll())
    scheduler.close()
    first, second = searches.outcomes.values()
    assert first.curve == second.curve and first.curve[0] < first.curve[-1]


def test_a_branch_is_tuned_in_what_a_branch_may_change():
    train(
        "parent",
        env="Pendulum-v1",
        estimator="gae",
        n_iter=2,
        batch_size=200,
        schedule="lr=..0.001",
    )
    tuning = pgterm.tune(start_from="parent", budget=1)
    assert tuning.config.parent.updates == 2
    assert not {"log_std_init", "normalize_observations", "anneal_lr"} & {
        x.name for x in tuning.ranges
    }


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--budget 0", "from 1 to"),
        ("--budget nan", "from 1 to"),
        ("--budget 5 --vary lr=..1", "both its ends"),
        ("--budget 5 --vary lr=a..b", "two numbers"),
        ("--budget 5 --vary discount=0.5..2", "from 0 to 1"),
        ("--budget 5 --vary activation=1..2", "list its values"),
        ("--budget 5 --vary clip=0.1..0.3", "would ignore --clip"),
        ("--budget 5 --vary estimator=ppo,gae", "tune each of its values"),
        ("--budget 5 --vary seed=1..5", "cannot vary --seed"),
        ("--budget 5 --vary lrr=1..2", "did you mean"),
        ("--budget 5 --vary lr=1..2 -lr 1", "both set and varied"),
        ("--budget 5 --vary lr=1..2 --vary learning-rate=2..3", "varied twice"),
        ("--budget 5 --env Nope-v0", "Nope"),
        ("--budget 5 --total-steps 1e12", "--budget is too small"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, flags, said):
    outcome = cli(f"tune {flags} --out t")
    assert outcome.status == 2 and said in outcome.err
    assert not Path("t").exists()


@pytest.mark.parametrize(
    ("text", "scale", "middle"),
    [
        ("lr=1e-4..1e-2", "log", 0.001),
        ("lr=1e-2..1e-4", "log", 0.001),
        ("ent-coef=0..0.1", "linear", 0.05),
        ("gamma=0.9..0.999", "gap", 0.99),
        ("s=16..256", "log", 64),
    ],
)
def test_a_range_has_the_scale_that_fits_it(text, scale, middle):
    span = read_range(text, pgterm.configure())
    centre = (span.place_of(span.low) + span.place_of(span.high)) / 2
    assert (span.scale, span.value_at(centre)) == (scale, middle)


@given(st.sampled_from([*ESTIMATORS]), st.integers(1, 400), st.lists(st.floats(0, 1), min_size=20))
def test_every_default_range_gives_runs_of_the_same_steps(estimator, iterations, shares):
    candidates = candidates_for(estimator=estimator, n_iter=iterations)
    ranges, values = default_ranges(candidates.default, gaussian=True, in_groups=False), []
    for span, share in zip(ranges, shares, strict=False):
        ends = (
            (0, len(span.choices) - 1)
            if span.choices
            else map(span.place_of, (span.low, span.high))
        )
        values.append(span.value_at(np.interp(share, [0, 1], [*ends])))
    config = candidates.config_with(ranges, values)
    assert config.total_steps == iterations * candidates.default.batch_size
    assert [getattr(config, span.name) for span in ranges] == values


def test_the_sampler_learns_where_the_scores_are_high():
    sampler, distances = Sampler([read_range("lr=1e-6..1", pgterm.configure())], seed=0), []
    for _ in range(60):
        distances.append(abs(np.log10((values := sampler.propose())[0]) + 1))
        sampler.learn(values, -distances[-1], stopped_early=distances[-1] > 2)
    assert np.median(distances[30:]) < 0.5 < np.median(distances[:12])


@pytest.mark.parametrize(
    ("finals", "areas", "said"),
    [
        (10, 10, "is better than"),
        (-10, 10, "is worse than"),
        (
            0.5,
            10,
            "can tell: 4 against 3.5. It does learn sooner",
        ),
        (0.5, 0.5, "is no better than"),
    ],
)
def test_the_verdict_says_plainly_how_the_winner_did(finals, areas, said):
    candidates = candidates_for()
    (winner,) = candidates.add([[]])
    outcomes = {
        DEFAULTS: [Outcome(final=x, curve=[x] * POINTS) for x in range(8)],
        winner: [Outcome(final=x + finals, curve=[x + areas] * POINTS) for x in range(8)],
    }
    blank = {"doing": "", "seconds": 0, "budget": 0, "runs": 0, "ranges": [], "tried": []}
    tuning = judged(
        Tuning(**blank, default_config=candidates.default), candidates, winner, outcomes
    )
    assert said in view.verdict(tuning)


@piloted
async def test_the_lab_tunes_the_train_tabs_run_and_hands_the_winner_back():
    async with tui() as t:
        t.app.draft.typed |= {"n_iter": "8", "batch_size": "200"}
        await t.press("5", "down", "down", "enter")
        await t.sees("pgterm tune --budget 20 --env CartPole-v1 --estimator reward-to-go")
        await t.press("left", "left", "enter")
        await t.sees("Final return, against each setting", "learning-rate")
        await t.sees("final return", "defaults", "Use the winner")
        await t.press("c")
        await t.until(lambda: t.app.current_mode == "train")
        (file,) = Path("sessions").glob("tune_*/best.toml")
        assert t.app.draft.configs() == [pgterm.configure(file)]
