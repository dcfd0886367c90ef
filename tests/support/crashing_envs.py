"""Environments that make trouble for the process that trains them. They work on Windows too."""

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
import time
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

from pgterm.store import folders


class Troublemaker(CartPoleEnv):
    """Starts a helper, which holds a lock in `helpers/` while it lives, then does its `deed`."""

    def __init__(self, deed="nothing"):
        super().__init__()
        self.deed, self.steps = deed, 0
        home = Path("helpers", f"{os.getpid()}-{id(self)}")
        home.mkdir(parents=True, exist_ok=True)
        if not hasattr(os, "fork"):
            subprocess.Popen([sys.executable, __file__, home])
        elif not os.fork():  # which also holds the worker's pipes open
            help_from(home)
        while not (home / "ready").exists():
            time.sleep(0.01)

    def step(self, action):
        self.steps += 1
        if self.steps > 300 and self.deed == "crash":
            os.abort()
        if self.steps > 300 and self.deed == "stick":  # in C, holding the GIL
            Path("stuck").touch()
            if sys.platform == "win32":
                ctypes.PyDLL("kernel32").Sleep(600_000)
            while True:
                ctypes.PyDLL(None).sleep(600)
        return super().step(action)


class Asynchronous(CartPoleEnv):
    """asyncio takes the signals' wake-up socket, and does not give it back."""

    def __init__(self):
        super().__init__()
        loop = asyncio.new_event_loop()
        loop.add_signal_handler(signal.SIGUSR1, print)
        loop.close()


class Sharing(CartPoleEnv):
    """Leaves its shared memory for multiprocessing to free."""

    def __init__(self):
        super().__init__()
        self.memory = SharedMemory(create=True, size=8)
        Path(f"shared-{self.memory.name}").touch()


def help_from(home):
    with folders.take_lock(home):
        (home / "ready").touch()
        time.sleep(600)
    os._exit(0)


def helpers_alive():
    homes = [*Path("helpers").iterdir()]
    assert homes
    return sum(map(folders.is_being_written, homes))


gymnasium.register("Troublemaker-v0", Troublemaker, max_episode_steps=50)

if __name__ == "__main__":
    help_from(Path(sys.argv[1]))
