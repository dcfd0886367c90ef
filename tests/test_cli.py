import subprocess
import sys
from pathlib import Path

import pytest

from pgterm.cli import COMMANDS
from pgterm.envs.catalogue import CATALOGUE
from pgterm.features.bench import cpu
from running import FORMAT_1, finish, launch, lines_in, wait_until


def test_train_prints_the_logs_own_lines(cli):
    outcome = cli("train -n 3 --estimator baseline --json --out run")
    assert outcome.out == Path("run/log.jsonl").read_text()
    header, *iterations, end = outcome.records
    assert (header["type"], header["format"], header["config"]["n_iter"]) == ("header", 3, 3)
    assert [record["iteration"] for record in iterations] == [0, 1, 2]
    assert end == {"type": "end", "status": "finished", "best": end["best"]}
    ppo_only = {"approx_kl", "clip_fraction", "surrogate", "clipped_surrogate", "policy_steps"}
    unknown = {*ppo_only, "kl_penalty", "step_fraction", "test_return", "test_return_std"}
    unknown |= {"info", "eval_info", "wrapped", "estimator", "schedule"}
    assert {k for k, value in iterations[0].items() if value is None} == unknown
    assert cli("replay run --json").out == outcome.out


def test_a_replay_repeats_the_plain_lines_and_adds_the_curve(cli):
    trained = cli("train -n 5 --exp-name [bold]mine").out.splitlines()
    (folder,) = Path("sessions").iterdir()
    replayed = cli("replay --plain", folder.name).out
    assert trained[0].startswith("[bold]mine: CartPole-v1")
    assert replayed.splitlines()[:7] + replayed.splitlines()[-1:] == trained
    assert "* training" in replayed
    assert replayed.isascii()


def test_replay_follows_a_run_that_is_still_being_written(cli):
    trainer = launch("train --env Acrobot-v1 --env-arg render_mode=null -n 8 --out run --json")
    wait_until(lambda: lines_in("run"))
    assert cli("replay run --json").out == finish(trainer).out


def test_envs_lists_the_catalogue(cli):
    (listing,) = cli("envs --json").records
    assert [row["id"] for row in listing] == list(CATALOGUE)
    assert "CartPole-v1 compiled 4 1 of 2 500 475 yes" in " ".join(cli("envs").out.split())


def test_bench_gives_each_rate_and_its_share_of_the_peak(cli, monkeypatch):
    from pgterm.features.bench.cpu import WORKLOADS

    monkeypatch.setattr(cpu, "_TURNS", 1)
    (report,) = cli("bench --threads 1 --json").records
    assert [rate["name"] for rate in report["rates"]][2:] == list(WORKLOADS)
    passes = report["rates"][1]
    weights = 4 * 64 + 64 * 64 + 64 * 2
    assert passes["gflops"] * 1e9 / passes["per_second"] == pytest.approx(6 * weights - 2 * 4 * 64)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", "did you mean train"),
        ("", "needs a terminal"),
        ("replay nowhere", "no session at nowhere"),
        ("resume nowhere", "no session at nowhere"),
        ("step --prob 1", "--prob"),
        ("step --return nan", "--return"),
        ("step --alpha -1", "--alpha"),
    ],
)
def test_bad_usage_exits_2(cli, line, words):
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_whatever_only_shows_loads_no_numba():
    lines = [["--help"], *([name, "--help"] for name in COMMANDS)]
    lines += [["step"], ["envs"], ["sessions"], ["replay", str(FORMAT_1)], ["train", "-b", "0"]]
    program = f"""
import contextlib, sys
import pgterm.app, pgterm.features.watch.screen
from pgterm.cli import main
for words in {lines!r}:
    with contextlib.suppress(SystemExit):
        main(words)
print({{"numba", "gymnasium", "mujoco"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program]).endswith(b"\nset()\n")
