import numpy as np
import pytest
from msgspec.structs import replace

from pgterm.config.permits import NO_IMPORTS
from pgterm.features.inspector import one_step
from pgterm.features.inspector.records import InspectRequest, StepRequest
from pgterm.features.walkthrough import view
from pgterm.features.walkthrough.records import ESTIMATORS, SETTINGS, WalkRequest
from pgterm.ui.render import RenderContext
from pgterm.ui.worksheet import draw_worksheet
from running import train
from tui_driver import piloted, tui


def answered(request):
    *_, last = request.answer()
    return last


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_it_is_the_trainer_that_train_runs_and_its_sums_are_the_trainers(estimator):
    records = train(estimator=estimator, n_iter=4, **SETTINGS)
    answered(WalkRequest(("gae",) * 5))  # it can go back, and take another way
    walk = answered(WalkRequest((estimator,) * 3, estimator, episode=1, t=2))
    assert walk.policy_digest == records[3].policy_digest
    assert walk.returns == pytest.approx([each.train_return for each in records])
    assert sum(walk.bias_terms) / walk.opened.batch_steps == pytest.approx(
        walk.weights[0].gradient, abs=1e-5
    )
    for each in walk.weights:
        assert each.change == pytest.approx(0.002 * each.mean / each.root_mean_square, abs=1e-6)
    assert walk.opened.step == walk.steps[2]


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Taxi-v4"])
def test_an_opened_step_has_its_gradient_and_what_pushed_it(env):
    """A linear policy's score is known in closed form, so the pushes can be summed by hand."""
    train("run", env=env, estimator="baseline", n_iter=1, n_layers=0, batch_size=60, ep_len=12)
    steps = answered(InspectRequest("run", 0, steps_of="all")).steps
    opened = [answered(StepRequest("run", 0, NO_IMPORTS, x.episode, x.t)) for x in steps]
    assert [each.step for each in opened] == steps

    def log_probability(each, outputs):
        if each.means:
            z = (each.action - outputs) / each.distribution
            return (-z * z / 2 - np.log(each.distribution) - np.log(2 * np.pi) / 2).sum()
        return outputs @ each.action - np.log(np.exp(outputs) @ np.sign(each.distribution))

    def score(each):
        spread = (np.multiply(each.gradient, each.distribution) ** 2 - 1) * bool(each.means)
        return np.append(np.outer(each.gradient, [*each.step.observation, 1]), spread)

    first, nudges = opened[0], 1e-4 * np.eye(len(opened[0].outputs))
    rises = [
        log_probability(first, first.outputs + x) - log_probability(first, first.outputs - x)
        for x in nudges
    ]
    assert first.gradient == pytest.approx(np.divide(rises, 2e-4), abs=1e-6)
    assert first.log_probability == pytest.approx(
        log_probability(first, np.array(first.outputs)), abs=1e-5
    )
    pushes = [x.step.normalised_advantage * score(x) @ score(first) / len(steps) for x in opened]
    assert [first.own_effect, first.others_effect] == pytest.approx(
        [pushes[0], sum(pushes[1:])], rel=1e-3
    )

    contrary = [
        x for x in opened if x.step.advantage * (x.step.probability_after - x.step.probability) < 0
    ]
    assert contrary and all(", yet it became" in one_step.why_it_moved(x) for x in contrary)
    for size in ((80, 22), (200, 53)):
        for stage in range(1, one_step.STAGES + 1):
            rows = draw_worksheet(
                one_step.worksheet(contrary[0]), stage, RenderContext(*size)
            ).split()
            assert {row.cell_len for row in rows} == {size[0]} and len(rows) == size[1]


def test_a_bootstrapped_reward_to_go_is_marked():
    train("run", estimator="gae", n_iter=1, batch_size=100, ep_len=14, discount=0.9)
    seen = answered(InspectRequest("run", 0, steps_of="all"))
    cut = {each.episode for each in seen.episodes if each.ending == "time limit"}
    assert (
        cut == {x.episode for x in seen.steps if x.bootstrapped} != {x.episode for x in seen.steps}
    )


def test_the_network_learns_and_a_collapse_is_named():
    walk = answered(WalkRequest(("reward-to-go",) * 40))
    assert np.mean(walk.returns[-10:]) > 4 * walk.returns[0]
    rise = [*np.linspace(20, 500, 25)]
    fallen = replace(walk, returns=[*rise, 500, 300, 128, 120, 125, 130])
    assert "collapsed: its return fell from 500" in view.about_result(fallen)
    assert "▼" in view.curve(fallen, True, RenderContext(60, 12)).plain
    assert "collapsed" not in view.about_result(replace(walk, returns=rise))


@piloted
async def test_a_key_for_each_stage():
    async with tui() as t:
        await t.press("N")
        await t.sees("return so far", "push")
        await t.press("space")
        await t.sees("Rewards become advantages", "Â_t = Q_t =")
        await t.press("tab")
        await t.sees("Â_t = Q_t − V(s_t)", "value V")
        await t.press("l", *["space"] * 5)
        await t.sees("Episode 0, step 1", "▶ ∇ ln π")
        for words in ("1/N Σ Â ∇ ln π =", "moves by exactly α", "The curve's new point"):
            await t.press(*["space"] * (3 if "1/N" in words else 1))
            await t.sees(words)
        await t.press("m", "space")
        await t.sees("Update 11", "Play a batch")
        await t.press("b")
        await t.sees("Update 10", "The policy has moved")
        await t.press("escape", "1", "N")
        await t.sees("Update 10")
