"""Runs are pooled just when they are of one task."""

import csv
import importlib
import sys
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import pgterm
import untidy_envs
from pgterm.envs.gym import identity
from running import finish, launch, train

TINY = {"n_iter": 1, "batch_size": 6, "eval_batch_size": 0}
FILES = {
    "shop.py": "import gymnasium, untidy_envs\n"
    "from parts.prices import WAGE\n"
    "MARKUP = 1\n"
    "def make(stock='stock.txt'):\n"
    "    if stock == 'never':\n"
    "        import rarely\n"
    "    with open(stock) as file, open('visits.log', 'a') as log:\n"
    "        log.write('.')\n"
    "        return untidy_envs.Signpost(wage=MARKUP * WAGE * len(file.read()))\n"
    "gymnasium.register('Shop-v0', make, max_episode_steps=6)\n",
    "parts/__init__.py": "",
    "parts/prices.py": "from . import tax\nWAGE = 1\n",
    "parts/tax.py": "",
    "rarely.py": "",
    "unrelated.py": "",
    "stock.txt": "abc",
}


@pytest.fixture
def shop(monkeypatch):
    """Writes the files. The function that it returns forgets them, as a new process would."""

    def forget():
        for name in ("shop", "parts", "parts.prices", "parts.tax"):
            sys.modules.pop(name, None)
        gymnasium.registry.pop("Shop-v0", None)
        identity.loaded_by.clear()
        importlib.invalidate_caches()

    monkeypatch.setattr("sys.path", [*sys.path, str(Path.cwd())])
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("parts").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield forget
    forget()


def source(env="shop:Shop-v0", **options):
    run = pgterm.train(pgterm.configure(env=env, **TINY | options))
    list(run)
    return pgterm.load(run.folder).header.environment.source


def edit(name):
    Path(name).write_text(Path(name).read_text() + "\n# edited\n")


@pytest.mark.parametrize("name", FILES)
def test_an_edit_to_any_file_that_the_task_uses_makes_another_task(shop, name):
    before = source()
    assert source(seed=2, estimator="ppo", batch_size=64, ep_len=3) == before
    edit(name)
    shop()
    assert (source() == before) == (name == "unrelated.py")


def test_the_header_lists_what_was_loaded_and_no_path_outside(shop):
    train("run", env="shop:Shop-v0", **TINY)
    task = pgterm.load("run").header.environment.task
    assert [*task.modules] == [
        "parts",
        "parts.prices",
        "parts.tax",
        "rarely",
        "shop",
        "untidy_envs",
    ]
    assert [*task.data] == ["stock.txt"]
    assert str(Path.cwd()) not in Path("run/log.jsonl").read_text()


def test_a_process_that_has_run_the_task_before_agrees_with_a_new_one(shop):
    source()
    header = finish(launch("train --env shop:Shop-v0 -n 1 -b 6 --json")).records[0]
    assert header["environment"]["source"] == source()


def test_an_edit_counts_only_once_it_is_loaded(shop):
    before = source()
    edit("parts/prices.py")
    assert source() == before


@pytest.mark.parametrize(("old", "new"), [("MARKUP = 1", "MARKUP = 2"), ("* WAGE", "+ WAGE")])
def test_code_imported_before_an_edit_is_not_taken_for_the_edited_code(shop, old, new):
    importlib.import_module("shop")
    Path("shop.py").write_text(FILES["shop.py"].replace(old, new))
    stale = source()
    shop()
    assert source() != stale


def test_data_that_an_import_reads_counts(shop):
    Path("rarely.txt").write_text("1")
    Path("parts/prices.py").write_text("with open('rarely.txt') as file: WAGE = 1\n")
    before = source()
    edit("rarely.txt")
    shop()
    assert source() != before


SETTINGS = """
import argparse, os, pathlib, time, gymnasium, untidy_envs
STARTED = time.time()
LOG = f"{STARTED}.log"
WAGE: int = int(os.environ.get("WAGE", 1))
CONFIG, ARGS, MEMO = {"bonus": 0, "seed": 1}, argparse.Namespace(tax=0, lr=1), {}
class Shop(untidy_envs.Signpost):
    TIP = 0
    def earned(self, action):
        MEMO[self.way] = LOG
        return WAGE + CONFIG["bonus"] + self.TIP - ARGS.tax
gymnasium.register("Shop-v0", Shop, max_episode_steps=6)
"""


@pytest.mark.parametrize(
    ("change", "same"),
    [
        *((f"shop.{x} = 2", False) for x in ("WAGE", "CONFIG['bonus']", "Shop.TIP", "ARGS.tax")),
        *((f"shop.{x} = 2", True) for x in ("CONFIG['seed']", "ARGS.lr", "unread")),
    ],
)
def test_a_setting_that_a_script_changes_counts_if_the_task_reads_it(shop, change, same):
    Path("shop.py").write_text(SETTINGS)
    before = source()
    exec(change, {"shop": sys.modules["shop"]})
    assert (source() == before) == same


def test_an_environment_variable_counts_and_the_time_of_day_does_not(shop, monkeypatch):
    Path("shop.py").write_text(SETTINGS)
    sources = []
    for wage in "112":
        monkeypatch.setenv("WAGE", wage)
        shop()
        sources.append(source())
    assert sources[0] == sources[1] != sources[2]


def test_every_file_that_a_task_may_pick_from_a_folder_counts(shop):
    picked = "open(random.choice(sorted(glob.glob('days/*.txt'))))"
    Path("shop.py").write_text(
        "import glob, random\n" + FILES["shop.py"].replace("open(stock)", picked)
    )
    Path("days").mkdir()
    for day in range(9):
        Path(f"days/{day}.txt").write_text("abc")
    sources = {source(seed=seed) for seed in range(3)}
    for day in range(9):
        edit(f"days/{day}.txt")
        shop()
        sources.add(source())
    assert len(sources) == 10


def test_a_library_in_any_site_packages_is_not_the_users_code(shop):
    Path("site-packages").mkdir()
    Path("rarely.py").rename("site-packages/rarely.py")
    sys.path.append(str(Path("site-packages").absolute()))  # the fixture puts sys.path back
    train("run", env="shop:Shop-v0", **TINY)
    assert "rarely" not in pgterm.load("run").header.environment.task.modules


def test_registered_text_stays_out_of_the_log(monkeypatch):
    spec = EnvSpec("Own-v0", untidy_envs.Careless, max_episode_steps=6, kwargs={"source": "s3cret"})
    monkeypatch.setitem(gymnasium.registry, "Own-v0", spec)
    train("run", env="Own-v0", **TINY)
    assert "s3cret" not in Path("run/log.jsonl").read_text()


def test_registered_arguments_and_wrappers_are_part_of_the_task(monkeypatch):
    def registered(**how):
        how = {"max_episode_steps": 6} | how
        monkeypatch.setitem(
            gymnasium.registry, "Own-v0", EnvSpec("Own-v0", untidy_envs.Signpost, **how)
        )
        return source("Own-v0")

    clip = gymnasium.wrappers.ClipReward.wrapper_spec
    ways = [{}, {"max_episode_steps": 5}, *({"kwargs": {"wage": x}} for x in (2, 3))]
    ways += [{"additional_wrappers": (clip(max_reward=x),)} for x in (2, 3)]
    sources = [registered(**each) for each in ways]
    assert len(set(sources)) == len(ways)
    assert [registered(**each) for each in ways] == sources


def test_a_notebooks_code_and_constants_are_part_of_the_task_and_its_results_are_not(monkeypatch):
    cell = (
        "import untidy_envs\n"
        "WAGE, seen = 1, []\n"
        "class Own(untidy_envs.Signpost):\n"
        "    def earned(self, action):\n"
        "        seen.append(action)\n"
        "        return WAGE * 2\n"
    )

    def run(text, times=1):
        exec(text, notebook := {"__name__": "__main__"})
        spec = EnvSpec("Own-v0", notebook["Own"], max_episode_steps=6)
        monkeypatch.setitem(gymnasium.registry, "Own-v0", spec)
        return {source("Own-v0") for _ in range(times)}

    assert run(cell, times=2) == run(cell + "other = 5\n")
    assert len(run(cell) | run(cell.replace("= 1,", "= 3,")) | run(cell.replace("* 2", "* 3"))) == 3


def test_a_built_in_id_that_is_registered_again_is_the_users(monkeypatch):
    train("theirs", env="CartPole-v1", **TINY)
    with monkeypatch.context() as patch:
        spec = EnvSpec("CartPole-v1", untidy_envs.Signpost, max_episode_steps=6)
        patch.setitem(gymnasium.registry, spec.id, spec)
        assert train("mine", env="CartPole-v1", **TINY)[0].train_length == 6
        assert len(list(pgterm.resume("mine", n_iter=2))) == 1
        assert len(list(pgterm.resume("theirs", n_iter=2))) == 1
        assert pgterm.load("theirs").policy()([0, 0, 0, 0]) in (0, 1)
    assert pgterm.load("theirs").header.environment.stepper == "compiled"
    with pytest.raises(pgterm.UsageError, match="your own CartPole-v1"):
        pgterm.load("mine").policy()


def test_two_modules_may_register_one_id(shop):
    Path("rival.py").write_text(FILES["shop.py"].replace("steps=6", "steps=2"))
    with pytest.warns(UserWarning, match="Overriding"):
        lengths = [train(env=f"{x}:Shop-v0", **TINY)[0].train_length for x in ("shop", "rival") * 2]
    assert lengths == [6, 2, 6, 2]


def test_versions_stay_apart_in_compare_exports_and_resumes(shop, cli):
    train("runs/old", env="shop:Shop-v0", **TINY)
    edit("stock.txt")
    train("runs/new", env="shop:Shop-v0", seed=2, **TINY)
    before = Path("runs/old/log.jsonl").read_bytes()
    assert "is complete" in cli("resume runs/old --env shop:Shop-v0").err
    assert Path("runs/old/log.jsonl").read_bytes() == before

    assert [each["seeds"] for each in cli("compare runs --json").records[0]["variants"]] == [1, 1]
    cli("export runs --out all.csv")
    new, old = (row["source"] for row in csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert "has been edited" in cli("resume runs/old -n 2 --env shop:Shop-v0").err
    assert pgterm.load("runs/old").header.environment.source == f"{old}+{new}"


def test_a_sweep_says_when_its_finished_runs_predate_an_edit(shop, cli):
    train("sweep/seed=1", env="shop:Shop-v0", **TINY)
    line = "sweep --env shop:Shop-v0 -n 1 -b 6 -eb 0 --out sweep"
    assert "edited" not in cli(line).err
    edit("parts/tax.py")
    assert "has been edited since 1 of those" in cli(line).err


def test_a_library_that_pip_put_on_the_path_is_not_the_users_code(shop):
    Path("target/rarely-1.0.dist-info").mkdir(parents=True)
    Path("target/rarely-1.0.dist-info/RECORD").write_text("rarely.py,,\n")
    Path("rarely.py").rename("target/rarely.py")
    sys.path.append(str(Path("target").absolute()))
    train("run", env="shop:Shop-v0", **TINY)
    assert "rarely" not in pgterm.load("run").header.environment.task.modules


@pytest.mark.parametrize(
    ("file", "id", "words"),
    [
        ("empty.py", "empty:InvertedPendulum-v5", "does not register InvertedPendulum-v5"),
        ("sched.py", "sched:Jobs-v0", "rename your sched.py"),
        ("empty.py", "rich:Jobs-v0", "name a module of your own"),
    ],
)
def test_a_module_that_does_not_give_the_task_is_told_so(shop, cli, file, id, words):
    Path(file).touch()
    outcome = cli(f"train --env {id}")
    assert outcome.status == 2 and words in outcome.err


@pytest.mark.parametrize("env", ["CartPole-v1", "CartPoleNoVel-v1"])
def test_a_built_in_task_under_a_wrapper_does_not_change_with_the_release(env):
    wrapper = "gymnasium.wrappers:FrameStackObservation(stack_size=2)"
    run = pgterm.train(pgterm.configure(env=env, wrappers=[wrapper], **TINY))
    list(run)
    assert pgterm.load(run).header.environment.task.modules == {}
