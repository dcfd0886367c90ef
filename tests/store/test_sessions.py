import itertools
import zipfile
from pathlib import Path

import numpy as np
import pytest
from running import train

import pgterm
from pgterm.learn import run
from pgterm.store import checkpoints, folders, housekeeping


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


def test_checkpoints_fall_at_the_start_and_at_each_tenth(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 1e9)
    train("run", n_iter=50, batch_size=10)
    assert list(checkpoints.saved_in(Path("run"))) == list(range(0, 51, 5))


def test_frequent_checkpoints_are_thinned_and_stay_spread(monkeypatch):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    train("run", n_iter=400, batch_size=10, eval_batch_size=0, n_layers=0)
    kept = list(checkpoints.saved_in(Path("run")))
    assert len(kept) == checkpoints.MOST_KEPT
    assert [kept[0], *kept[-2:]] == [0, 399, 400]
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
    cli("train --env probes:Faulty-v0 --env-arg fault=raise --out sessions/failed")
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
    assert sum(file.stat().st_size for file in folders.examples().glob("[!_]*/**/*.*")) < 2e6
    for row in listing:
        assert pgterm.load(row["name"]).folder == Path(row["path"])


def test_resuming_an_example_continues_a_copy(cli):
    example = folders.examples() / "cartpole-reinforce-1"
    before = {file: file.read_bytes() for file in example.rglob("*.*")}
    assert cli("resume examples/cartpole-reinforce-1 -n 102").status == 0
    assert pgterm.load(folders.all_sessions()[-1]).length == 102
    assert {file: file.read_bytes() for file in example.rglob("*.*")} == before


def test_deleting_takes_only_what_pgterm_wrote():
    for name in ("alone", "shared", "linked"):
        train(name, n_iter=2)
    Path("shared/thesis.tex").touch()
    Path("linked/checkpoints").rename("elsewhere")
    Path("linked/checkpoints").symlink_to(Path("elsewhere").absolute())
    for name in ("alone", "shared", "linked"):
        housekeeping.delete(Path(name))
    assert not Path("alone").exists()
    assert [file.name for file in Path("shared").iterdir()] == ["thesis.tex"]
    assert len(list(Path("elsewhere").iterdir())) == 3


def test_a_running_session_or_an_example_is_not_deleted():
    for _ in pgterm.train(pgterm.configure(n_iter=1), "run"):
        with pytest.raises(pgterm.UsageError, match="another process is training"):
            housekeeping.delete(Path("run"))
    with pytest.raises(pgterm.UsageError, match="examples"):
        housekeeping.delete(folders.all_sessions()[0])
