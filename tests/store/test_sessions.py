import errno
import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest

import pgterm
from pgterm.runs import run as run
from pgterm.stats.shortlist import SHORTLISTED
from pgterm.store import checkpoints, folders, housekeeping
from running import train


def test_a_session_is_never_overwritten(cli):
    cli("train -n 1 --out run")
    before = Path("run/log.jsonl").read_bytes()
    outcome = cli("train -n 2 --out run")
    assert outcome.status == 2
    assert "already holds a session" in outcome.err
    assert Path("run/log.jsonl").read_bytes() == before


def test_two_writers_cannot_share_a_session():
    for _ in pgterm.train(pgterm.configure(n_iter=1), "run"):
        with pytest.raises(pgterm.UsageError, match="another process is training"):
            pgterm.resume("run")
    assert pgterm.load("run").status() == "finished"


@pytest.mark.parametrize("name", ["a", "../../up", "-rf *", "é" * 200])
def test_runs_in_the_same_second_get_their_own_safe_folders(name, monkeypatch):
    monkeypatch.setattr(folders.time, "strftime", lambda _: "20270101-000000")
    made = {folders.new_folder(pgterm.configure(exp_name=name), folders.root()) for _ in range(3)}
    assert made == set(Path("sessions").iterdir())
    assert len(made) == 3


def test_an_unwritable_folder_is_refused_before_training(cli, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("PGTERM_SESSIONS", "file/sessions")
    for line in ("train", "train --out file/run"):
        outcome = cli(line)
        assert outcome.status == 2
        assert f"cannot write to {Path.cwd()}/file" in outcome.err


def test_a_users_task_is_saved_at_the_start_and_at_each_tenth(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 1e9)
    train("run", env="small_envs:Constant-v0", ep_len=5, n_iter=50, batch_size=10)
    saved, tenths = checkpoints.saved_in(Path("run")).keys(), set(range(0, 51, 5))
    assert tenths <= saved and len(saved - tenths - {49}) <= SHORTLISTED


@pytest.mark.parametrize("between_saves", [0, 1e9])
def test_a_built_in_task_keeps_only_what_is_slow_to_recompute(monkeypatch, between_saves):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", between_saves)
    clock = itertools.count(step=0.125)
    for module in ("trainer", "collectors"):
        monkeypatch.setattr(f"pgterm.training.{module}.clock", lambda: next(clock))
    records = train("run", estimator="ppo", n_iter=30, batch_size=64)
    assert {x.collect_s + x.advantage_s + x.update_s for x in records} == {0.375}
    best = pgterm.load("run").end.best.updates
    assert checkpoints.saved_in(Path("run")).keys() == {10, 19, 28, 30, best}


def test_the_tui_steps_through_every_tenth_whatever_is_saved():
    Path("run/checkpoints").mkdir(parents=True)
    assert checkpoints.milestones(Path("run")) == [0]
    for updates in (43, 100):
        checkpoints.path_of(Path("run"), updates).touch()
    assert checkpoints.milestones(Path("run")) == [0, 10, 20, 30, 43, 50, 60, 70, 80, 90, 100]


def test_frequent_checkpoints_are_thinned_and_stay_spread(every_checkpoint):
    train("run", n_iter=400, batch_size=10, eval_batch_size=0, n_layers=0)
    kept = list(checkpoints.saved_in(Path("run")))
    assert len(kept) == checkpoints.MOST_KEPT
    assert [kept[0], *kept[-2:]] == [1, 399, 400]
    assert max(b - a for a, b in itertools.pairwise(kept)) <= 400 / 10


def test_a_checkpoint_past_the_size_limit_is_not_unpacked(monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGEST_BYTES", 1000)
    np.savez_compressed("big.npz", policy=np.zeros(1000))
    with pytest.raises(checkpoints.DamagedCheckpoint, match="unpacks to more than"):
        checkpoints.load(Path("big.npz"))


def test_an_array_that_claims_more_than_it_holds_is_damage():
    with zipfile.ZipFile("liar.npz", "w") as archive, archive.open("policy.npy", "w") as member:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**13,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(checkpoints.DamagedCheckpoint):
        checkpoints.load(Path("liar.npz"))


def test_the_listing_gives_each_status_and_score(cli):
    last = train("sessions/finished", n_iter=2)[-1]
    next(iter(pgterm.train(pgterm.configure(), "sessions/stopped")))
    cli("train --env small_envs:Faulty-v0 --env-arg fault=raise --out sessions/failed")
    for name, kept in (("cut off", slice(-1)), ("unreadable", slice(1, None))):
        train(f"sessions/{name}", n_iter=1)
        log = Path("sessions", name, "log.jsonl")
        log.write_text("".join(log.read_text().splitlines(True)[kept]))
    for _ in pgterm.train(pgterm.configure(n_iter=1), "sessions/running"):
        (listing,), table = cli("sessions --json").records, cli("sessions").out

    assert len(listing) == len(table.splitlines()) - 1
    listing = [row for row in listing if not row["name"].startswith("examples/")]
    assert len(listing) == 6
    assert all(row["status"] == row["name"] == Path(row["path"]).name for row in listing)
    assert next(row["score"] for row in listing if row["name"] == "finished") == last.eval_return


def test_the_examples_are_small_whole_and_found_from_anywhere(cli):
    (listing,) = cli("sessions --json").records
    assert len(listing) >= 4
    assert {row["status"] for row in listing} == {"finished"}
    assert sum(file.stat().st_size for file in folders.examples().glob("[!_]*/**/*.*")) < 2.5e6
    for row in listing:
        assert pgterm.load(row["name"]).folder == Path(row["path"])


def test_resuming_an_example_continues_a_copy(cli):
    example = folders.examples() / "cartpole-reinforce-1"
    before = {file: file.read_bytes() for file in example.rglob("*.*")}
    assert cli("resume examples/cartpole-reinforce-1 -n 102").status == 0
    assert pgterm.load(folders.all_sessions()[-1]).length == 102
    assert {file: file.read_bytes() for file in example.rglob("*.*")} == before


def test_deleting_takes_only_what_pgterm_wrote(every_checkpoint):
    for name in ("alone", "shared", "linked"):
        train(name, n_iter=2)
    Path("shared/thesis.tex").touch()
    Path("linked/checkpoints").rename("elsewhere")
    Path("linked/checkpoints").symlink_to(Path("elsewhere").absolute())
    for name in ("alone", "shared", "linked"):
        housekeeping.delete(Path(name))
    assert not Path("alone").exists()
    assert [file.name for file in Path("shared").iterdir()] == ["thesis.tex"]
    assert len(list(Path("elsewhere").iterdir())) == 2


def test_a_running_session_or_an_example_is_not_deleted():
    for _ in pgterm.train(pgterm.configure(n_iter=1), "run"):
        with pytest.raises(pgterm.UsageError, match="another process is training"):
            housekeeping.delete(Path("run"))
    with pytest.raises(pgterm.UsageError, match="examples"):
        housekeeping.delete(folders.all_sessions()[0])


def test_deleting_spares_files_that_are_named_like_pgterms(cli):
    cli("train --env small_envs:Unseeded-v0 -n 4 -b 9 -eb 0 --out run")
    log = Path("run/log.jsonl")
    log.write_text("".join(log.read_text().splitlines(True)[:3]))
    Path("run/checkpoints/000000001.npz").unlink()
    Path("run/checkpoints/000000002.npz").unlink()
    theirs = [
        "log-20261230.jsonl",
        "checkpoints-baseline/model.npz",
        "checkpoints-baseline/000000004.npz",
        "checkpoints/best.npz",
        "checkpoints/100.npz",
        ".draft",
    ]
    for name in theirs:
        Path("run", name).parent.mkdir(exist_ok=True)
        Path("run", name).write_text("precious")
    said = cli("resume run --env small_envs:Unseeded-v0").err
    assert "the old log is in" in said and "are kept in" in said
    housekeeping.delete(Path("run"))
    left = {path: path.read_text() for path in Path("run").rglob("*") if path.is_file()}
    assert left == {Path("run", name): "precious" for name in theirs}


def test_another_programs_log_and_a_link_to_a_session_are_not_deleted():
    train("run", n_iter=1)
    Path("link").symlink_to("run")
    Path("theirs").mkdir()
    Path("theirs/log.jsonl").write_text('{"loss": 1}')
    for name, words in (("link", "is a link"), ("theirs", "does not look like")):
        with pytest.raises(pgterm.UsageError, match=words):
            housekeeping.delete(Path(name))
        assert Path(name, "log.jsonl").exists()


def test_linked_sessions_are_found_and_each_once(cli):
    train("elsewhere/far", n_iter=1)
    train("study/near", n_iter=1, seed=2)
    Path("study/far").symlink_to("../elsewhere/far")
    Path("study/again").symlink_to("near")
    Path("study/loop").symlink_to(".")
    assert [log.parent.name for log in folders.find_sessions("study")] == ["far", "near"]
    assert cli("compare study --json").records[0]["variants"][0]["seeds"] == 2


def test_a_disk_without_locks_still_has_one_writer(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    for _ in pgterm.train(pgterm.configure(n_iter=1), "run"):
        assert pgterm.load("run").status() == "running"
        with pytest.raises(pgterm.UsageError, match="another process is training"):
            pgterm.resume("run")
    assert len(list(pgterm.resume("run", n_iter=2))) == 1
    housekeeping.delete(Path("run"))
    assert not Path("run").exists()
