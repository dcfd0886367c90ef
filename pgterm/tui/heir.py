"""Works through the queue of a TUI that has quit. It reads the commands from stdin."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor


def _wait_for(pid: int) -> None:
    with contextlib.suppress(OSError):
        while True:
            os.kill(pid, 0)
            time.sleep(0.2)


def _stop_all(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.killpg(0, signal.SIGTERM)  # it leads a group of its own, which holds its trainers


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, _stop_all)
    will = json.load(sys.stdin)
    # Each core is first held by a run that the TUI started.
    with ThreadPoolExecutor(max(len(will["after"]), 1)) as cores:
        cores.map(_wait_for, will["after"])
        for command in will["commands"]:
            cores.submit(subprocess.run, command, stdout=subprocess.DEVNULL)
