import collections
import importlib
import pkgutil
import random
import re
import string
from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm import features
from pgterm.app import PgtermApp
from pgterm.config.permits import Permit
from pgterm.features.watch.glossary import meaning_of
from pgterm.features.watch.maps import draw_maps
from pgterm.features.watch.records import Atlas, MapRequest
from pgterm.features.watch.screen import WatchScreen
from pgterm.features.watch.timeline import SECONDS_TO_UNFOLD, Playhead
from pgterm.store.checkpoints import saved_in
from pgterm.store.columns import FIGURES
from pgterm.ui.charts.looks import BLUE
from pgterm.ui.curves import AXES
from pgterm.ui.render import RenderContext
from pgterm.ui.tui.page import Page, keys_of
from pgterm.ui.tui.runs import Run
from pgterm.ui.words import number
from running import FORMAT_1, train, write_log
from tui_driver import piloted, tui

COLLAPSE = "examples/pendulum-collapse"


@piloted
async def test_the_cursor_reads_the_log_on_every_axis():
    record = pgterm.load(COLLAPSE).iterations[97]
    async with tui(COLLAPSE) as t:
        await t.press("G", "h", "h")
        for axis in ("steps", "iterations", "seconds"):
            await t.sees("paused", "iteration 97", f"{record.train_return:.1f}", f" {axis}│")
            await t.command("axis")
        await t.press("tab", "tab", "tab")
        await t.sees("entropy", f"{record.entropy:.3g}")
        await t.press("space")
        await t.sees("Finished after 100 iterations")


@piloted
async def test_notes_zoom_smoothing_and_the_mouse():
    async with tui(COLLAPSE) as t:
        await t.press("G", "[")
        await t.sees("iteration 68 Collapse", "from 1000.0 to 3.07", "KL 3.37, 27 times")
        await t.sees("space Play")
        await t.press("[")
        await t.sees("iteration 58 Collapse", "from 1000.0 to 56")
        await t.press("]", "z", "z")
        await t.command("smooth")
        await t.sees("zoom 4x", "70k", "return, mean of 5")
        assert "20k" not in t.text
        await t.press("Z", "Z")
        await t.click("#charts", (6, 5))
        await t.sees("iteration 0 ")
        await t.click("#transport", (30, 0))
        await t.sees("iteration 5")
        await t.click("#tabs", (12, 0))
        await t.sees("Estimator")


@piloted
async def test_stepping_carries_on_past_the_end_of_a_shorter_run():
    write_log("short", train_return=[1, 2])
    write_log("long", options={"estimator": "gae"}, train_return=[5, 6, 7, 8])
    async with tui("short", "long") as t:
        await t.press("G", *"hhhhll")
        await t.sees("iteration 2", "finished 2 ", "finished 7 ")


@piloted
async def test_the_agent_is_the_one_saved_before_the_playhead():
    async with tui(COLLAPSE, size=(120, 36)) as t:
        await t.press("G", "v")
        await t.sees("after 100 updates", "slide", "Agent: reward-to-go, seed 1")
        await t.press("[")
        await t.sees("after 68 updates")
        await t.command("stage")
        await t.press("]", "tab")
        await t.sees("after 70 updates, greedy")
        t.app.answerer.close()
        await t.press("n", "escape")
        await t.sees("after 68 updates")


@piloted
async def test_the_agent_can_be_the_best_one():
    best = pgterm.load(COLLAPSE).end.best
    async with tui(COLLAPSE) as t:
        await t.press("B")
        await t.sees(f"the best, after {best.updates} updates")
        await t.press("]")
        await t.sees("after 50 updates")
        await t.press("B")
        await t.sees("the best")


@piloted
async def test_runs_that_turn_out_to_be_of_two_tasks_are_drawn_apart():
    options = {"env": "untidy_envs:Signpost-v0", "n_iter": 1, "batch_size": 6}
    train("old", **options)
    log = Path("old/log.jsonl")
    log.write_text(log.read_text().replace('"source":"', '"source":"edited'))
    async with tui("old") as t:
        t.app.board.add([starting := Run(pgterm.configure(seed=2, **options), folder=Path("new"))])
        assert len(t.app.board.rows) == 1
        train("new", seed=2, **options)
        starting.refresh()
        t.app.board.logs_changed()
        assert ["source=" in row.label for row in t.app.board.rows] == [True, True]


@piloted
async def test_a_module_named_by_a_log_runs_only_once_trusted():
    Path("trap.py").write_text("open('sprung', 'w')")
    write_log("run", options={"env": "trap:Env-v0"}, train_return=[1, 2])
    async with tui("run") as t:
        for key in "vBc":
            await t.press(key)
            await t.sees("Do you trust it?")
            await t.press("enter")
        assert not Path("sprung").exists()
        await t.command("stage")
        await t.press("i")
        await t.sees("does not register Env-v0")
    assert Path("sprung").exists()


@piloted
async def test_help_and_the_palette_come_from_the_keys():
    async with tui(COLLAPSE, size=(100, 70)) as t:
        await t.sees("playing")
        described = [each.tooltip for each in keys_of(t.app.screen)]
        await t.press("?")
        await t.sees(*described)
        await t.press("escape", "E")
        await t.sees("entropy How random the policy's actions are")
        await t.press("escape", "ctrl+p", *"every metric")
        await t.sees("Show every metric at once")
        await t.pilot.pause(0.3)
        await t.press("enter")
        await t.until(lambda: "Train" in t.text and "gradient norm" not in t.text)
        for typed, then in (
            ("fisher", "How long is a step?"),
            ("acrobot", "--env Acrobot-v1"),
            ("cheetah-p", "HalfCheetah-v5 ─"),
        ):
            await t.press(":", *typed)
            await t.sees({"f": "Lesson 7", "a": "Environment: ", "c": "Session: "}[typed[0]])
            await t.pilot.pause(0.3)
            await t.press("enter")
            await t.sees(then)


@pytest.mark.parametrize("ascii_only", [False, True])
@piloted
async def test_no_keys_or_sizes_break_it_and_text_stays_text(ascii_only):
    log = (FORMAT_1 / "log.jsonl").read_text()
    Path("log.jsonl").write_text(log.replace('"exp_name":null', r'"exp_name":"[red]é[/b]\u001b"'))
    write_log("wild", train_return=[1e308, -1e308, float("nan")] * 9, kl=[0] * 27)
    dice, keys = (
        random.Random(0),
        [*"hlgG-+[]zZjkS", "space", "enter", "tab", "shift+tab", "pageup"],
    )
    async with tui(".", "wild", COLLAPSE, size=(200, 60), ascii_only=ascii_only) as t:
        await t.sees(r"[red]e[/b]\x1b" if ascii_only else r"[red]é[/b]\x1b")
        for size in ((200, 60), (10, 4), (40, 12), (80, 24), (130, 20)):
            await t.resize(*size)
            await t.command(dice.choice(["all_metrics", "axis", "smooth"]))
            for key in dice.choices(keys, k=8):
                await t.press(key)
                assert t.text.isascii() or not ascii_only


def test_the_playhead_paces_a_run_and_never_passes_the_log():
    head = Playhead()
    head.advance(SECONDS_TO_UNFOLD / 2, logged=200, extent=200, iterations=200)
    assert head.position == 100
    head.advance(60, logged=150, extent=200, iterations=200)
    assert head.position == 150
    head.seek(149)
    head.advance(60, logged=200, extent=200, iterations=200)
    assert (head.position, head.revealed) == (149, 150)
    head.follow(150)
    head.advance(0, logged=200, extent=200, iterations=200)
    assert head.position == 200


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Taxi-v4", "Hopper-v5"])
def test_a_map_is_the_policy_of_that_update(env):
    train("run", env=env, estimator="gae", n_iter=13, batch_size=50, eval_batch_size=0, ep_len=20)
    session, permit = pgterm.load("run"), Permit()
    *_, atlas = MapRequest("run", permit, 0, (*saved_in(session.folder),), False).answer()
    assert [each.updates for each in atlas.maps] == [*range(14)]
    shown = atlas.maps[5]
    policy = session.policy(permit.env, at=shown.updates)
    right, top = shown.across.high, shown.up.high
    corner = {"Pen": [np.cos(right), np.sin(right), top], "Tax": 81}.get(env[:3])  # the top right
    if corner:
        outputs = policy.distribution([corner])[0]
        assert shown.choice[0, -1] == (outputs.argmax() if len(outputs) > 1 else outputs[0] > 0)
        sure = (
            (len(outputs) * outputs.max() - 1) / (len(outputs) - 1)
            if len(outputs) > 1
            else abs(outputs[0]) / 2
        )
        assert shown.certainty[0, -1] == pytest.approx(min(sure, 1), abs=2e-3)
    for room in (
        RenderContext(40, 20, paper=(0, 0, 0)),
        RenderContext(90, 9, True),
        RenderContext(3, 2),
    ):
        drawn = draw_maps(atlas, shown, BLUE, room).plain
        assert room.height < 9 or (
            len(drawn.splitlines()) <= room.height and " to " in drawn and "value " in drawn
        )
        assert drawn.isascii() or not room.ascii_only


def test_a_map_spans_where_the_agent_goes_and_its_values_are_from_there():
    train("run", estimator="gae", n_iter=25, discount=0.99, eval_batch_size=0)
    first, *_, last = [*MapRequest("run", Permit(), 0, (25,), False).answer()][-1].maps
    assert first.across.high > 0.2 > last.across.high  # only the untrained pole falls that far
    for shown in (first, last):
        assert shown.visited.min(axis=0) == pytest.approx([1 / 22] * 2)
        assert shown.visited.max(axis=0) == pytest.approx([21 / 22] * 2)

    spot = last._replace(visited=np.array([[0.0, 0.0], [0.99, 0.99]]))
    ends = sorted([last.value[0, 0], last.value[-1, -1]])
    drawn = draw_maps(Atlas("run", False, ["left", "right"], []), spot, BLUE, RenderContext(60, 30))
    assert re.search(rf"value {number(ends[0])} .* to {number(ends[1])} ", drawn.plain)
    inks = {ink for span in drawn.spans for ink in re.findall(r"#\w+", span.style)}
    assert inks == {BLUE}  # the run's own, as no colour stands for an action


@piloted
async def test_a_race_draws_the_signal_under_the_returns_and_one_band():
    for name in ("reinforce", "reward-to-go"):
        for seed in (1, 2, 3):
            train(f"{name}{seed}", estimator=name, seed=seed, n_iter=4, eval_batch_size=0)
    async with tui(*sorted(x.name for x in Path().glob("re*")), size=(120, 36)) as t:
        await t.press("G")
        await t.sees("training return", "signal's share of the gradient")
        assert t.text.index("training return") < t.text.index("signal's share")
        assert not set("●■") & set(t.text.partition("end ")[0])


def test_a_letter_has_one_meaning_throughout():
    same = {"resume": "start", "use": "clone", "stage": "agent", "write": "save", "guess": "next"}
    same |= {"page": "next", "again": "reset", "restart": "reset"}
    for module in pkgutil.walk_packages(features.__path__, "pgterm.features."):
        if module.name.endswith(("screen", "screens", "contents")):
            importlib.import_module(module.name)

    def with_subclasses(kind):
        return [kind, *(x for each in kind.__subclasses__() for x in with_subclasses(each))]

    meanings = collections.defaultdict(set)
    for kind in (PgtermApp, *with_subclasses(Page)):
        for binding in vars(kind).get("BINDINGS", ()):
            for key in {*binding.key.split(",")} & {*string.ascii_letters} - {*"hjklgG"}:
                action = binding.action.partition("(")[0]
                meanings[key].add(same.get(action, action))
    assert {key: each for key, each in meanings.items() if len(each) > 1} == {}
    watchs = [x for kind in WatchScreen.__mro__[:2] for x in kind.BINDINGS if x.key_display != ":"]
    assert len({each.key for each in watchs}) < 30


def test_every_logged_figure_has_a_sentence():
    columns = [x for x in FIGURES if x not in [axis.column for axis in AXES]]
    meanings = [*map(meaning_of, [*columns, "info/a_b", "eval_info/a_b"])]
    assert len({*meanings}) == len(meanings)


def test_one_hot_observations_have_no_map_unless_they_are_a_grid():
    train("cards", env="Blackjack-v1", n_iter=1, batch_size=20)
    with pytest.raises(pgterm.UsageError, match="There is no map"):
        list(MapRequest("cards", Permit(), 0, (1,), True).answer())
    train("lake", env="FrozenLake-v1", env_args={"is_slippery": False}, n_iter=1, batch_size=20)
    assert next(MapRequest("lake", Permit(), 0, (1,), True).answer()).is_grid
