"""What Windows does differently. benchmarks/windows.py runs these under Wine too."""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import pgterm
from pgterm.features.inspector.records import InspectRequest
from pgterm.features.play.records import PlayRequest
from pgterm.jobs.messages import Done
from pgterm.ui.tui.answerer import Answerer
from pgterm.ui.words import command_line, delete_command
from running import results, train
from tui_driver import piloted

SMALL = {"batch_size": 100, "eval_batch_size": 0}


@piloted
async def test_the_worker_plays_and_inspects_under_a_folder_with_any_name():
    train("José/試", n_iter=2, **SMALL)
    session = str(Path("José/試").absolute())
    with contextlib.closing(Answerer()) as answerer:
        *_, scores, played = [x async for x in answerer.ask(PlayRequest(session, episodes=3))]
        *_, inspection, inspected = [x async for x in answerer.ask(InspectRequest(session, 1))]
    assert played == inspected == Done()
    assert scores.episodes == 3
    assert inspection.matches_log


def test_a_run_resumes_while_its_log_is_being_read():
    train("run", n_iter=2, **SMALL)
    resumed = pgterm.resume("run", 4)
    reader = Path("run/log.jsonl").open("rb")  # noqa: SIM115
    threading.Timer(1, reader.close).start()
    assert results(resumed) == results(train(n_iter=4, **SMALL)[2:])


@pytest.mark.skipif(sys.platform != "win32", reason="only there does a reader block the file")
def test_a_log_that_stays_open_is_explained_and_left_whole(cli):
    train("run", n_iter=2, **SMALL)
    with Path("run/log.jsonl").open("rb") as reader:
        outcome = cli("resume run -n 4")
        assert reader.read() == Path("run/log.jsonl").read_bytes()
    assert outcome.status == 1
    assert "another program has the file open" in outcome.err


def test_a_printed_command_can_be_pasted_into_the_shell():
    words = ["my runs\\", "it's", "a&b", "(x)", "map=[1,2]", 'desc=["SF","FG"]', "mine:Task-v0", ""]
    show = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = command_line([sys.executable, "-c", show, *words])
    assert json.loads(subprocess.run(line, shell=True, capture_output=True).stdout) == words

    marker = Path("my runs", "delete-to-stop-1")
    marker.parent.mkdir()
    marker.touch()
    subprocess.run(delete_command(marker), shell=True, check=True)
    assert not marker.exists()
