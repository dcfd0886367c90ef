"""A process that plays a Python environment for `workers.py`.

It ends without a word unless it can vouch that its episodes are those that the run's own process
would have played. For a user's environment, that takes all of these:

- It loads the same code, settings and data, and its environment check sees the very same.
- The modules' variables are the same as there, before and after each order.
- Fingerprints can see all of a copy's attributes, and no episode leaves a mark on the next.
- It writes no file, and opens no connection or process. Any attempt is refused.
"""

import io
import itertools
import logging
import os
import queue
import sys
import threading
from typing import IO, Any, NoReturn

import numpy as np

from pgterm.envs.gym.environment import open_gymnasium
from pgterm.envs.gym.identity import is_a_librarys_doing
from pgterm.envs.gym.instance import Instance
from pgterm.envs.gym.wrappers import layers
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.buffer import RolloutBuffer, section
from pgterm.pipes import received, send, take_standard_streams
from pgterm.training.gym.player import Player
from pgterm.training.gym.workers import (
    CopyProgress,
    Order,
    PlayCopies,
    Played,
    PlayEpisodes,
    Setup,
    identity_of,
)
from pgterm.usercode.fingerprints import fingerprint, is_transparent

_OUTWARD_EVENTS = (
    *("socket.connect", "socket.bind", "socket.sendto", "sqlite3.connect", "subprocess.Popen"),
    *("os.system", "os.fork", "os.posix_spawn", "os.mkdir", "os.remove", "os.rename"),
)


def _give_up() -> NoReturn:
    os._exit(0)


def _require(holds: object) -> None:
    if not holds:
        _give_up()


def _watch(event: str, arguments: tuple[Any, ...]) -> None:
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if event in _OUTWARD_EVENTS or (writes and arguments[0] != os.devnull):
        _require(is_a_librarys_doing())


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self._printed = io.StringIO(), io.StringIO()
        sys.stdout, sys.stderr = self._printed
        sys.path[:] = setup.path
        if setup.is_users:
            sys.addaudithook(_watch)
        self._env = open_gymnasium(setup.config, setup.saved, conventions=setup.conventions)
        _require(identity_of(self._env) == setup.identity)
        self._env.start_afresh()
        self._dynamics = self._env.dynamics
        self._player = Player(self._env)
        self._instances: list[Instance] = []
        self._actor: Any = None
        (self._instance,) = self._env.new_states(1)
        if self._dynamics.code:
            shared = self._dynamics.code.values()
            _require(is_transparent([shared, *map(vars, layers(self._instance.env))]))
            with self._dynamics.playing():
                self._unmarked = self._first_step(self._instance)
            self._player.after_episode = self._require_unmarked

    def _first_step(self, instance: Instance) -> object:
        """How a fixed episode begins in this copy, and what that leaves in its attributes."""
        dynamics = self._dynamics
        printed = [each.tell() for each in self._printed]
        rewards = len(dynamics.wrapped_rewards)
        dynamics.reset(instance, 0)
        first = fingerprint(instance.observation)
        outcome = dynamics.step(instance, dynamics.plain_action(instance))
        del dynamics.wrapped_rewards[rewards:]
        for stream, length in zip(self._printed, printed, strict=True):
            stream.seek(stream.truncate(length))
        second = fingerprint(instance.observation)
        return first, outcome, second, dynamics.without_clocks(instance.fingerprints())

    def _require_unmarked(self, instance: Instance) -> None:
        _require(self._first_step(instance) == self._unmarked)

    def _take_printed(self) -> list[str]:
        texts = [stream.getvalue() for stream in self._printed]
        for stream in self._printed:
            stream.seek(stream.truncate(0))
        return texts

    def _copies(self, job: PlayCopies) -> list[Played]:
        env = self._env
        count = len(job.progress.streams)
        memory = self._actor.network.memory
        copies = acting.new_copies(count, env.time_limit, env.spaces.action_size, memory)
        job.progress.put(copies)
        self._instances = self._instances or env.new_states(count)
        if job.replay:
            for copy in np.flatnonzero(copies.ages).tolist():
                acting.replay_copy(self._dynamics, self._instances[copy], copies, copy)
        self._dynamics.wrapped_rewards.clear()
        self._take_printed()
        rollout = self._player.copies(self._actor, self._instances, copies, job.steps)
        stdout, stderr = self._take_printed()
        progress = CopyProgress.of(copies)
        return [Played(RolloutBuffer(*rollout), rollout.infos, stdout, stderr, progress)]

    def _episodes(self, job: PlayEpisodes) -> list[Played]:
        played = []
        start = 0
        episodes = self._player.episodes(self._actor, self._instance, job.request, job.first)
        for rollout, stop in itertools.islice(episodes, job.episodes):
            stdout, stderr = self._take_printed()
            played.append(Played(section(rollout, start, stop), rollout.infos[-1:], stdout, stderr))
            start = stop
        return played

    def carry_out(self, order: Order) -> list[Played]:
        job = order.job
        self._actor = order.actor or self._actor
        _require(not order.actor or self._variables() == order.shared_state)
        self._take_printed()  # what opening it printed, the run's own process has printed too
        with self._dynamics.playing():
            played = self._copies(job) if isinstance(job, PlayCopies) else self._episodes(job)
        _require(self._variables() == order.shared_state)
        return played

    def _variables(self) -> dict[str, str]:
        code = self._dynamics.code
        return self._dynamics.without_clocks(code.fingerprints()) if code else {}


def _listen(pipe: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    """On its own thread, so that the worker ends with its parent even in the middle of an order."""
    for message in received(pipe):
        inbox.put(message)
    _give_up()


def main() -> None:
    """Carry out orders from stdin, and answer on stdout."""
    orders, answers = take_standard_streams()
    logging.getLogger("pgterm").disabled = True
    inbox = queue.SimpleQueue[Any]()
    threading.Thread(target=_listen, args=(orders, inbox), daemon=True).start()
    try:
        worker = _Worker(inbox.get())
        while True:
            send(answers, worker.carry_out(inbox.get()))
    finally:
        _give_up()


if __name__ == "__main__":
    main()
