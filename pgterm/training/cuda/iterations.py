"""One iteration of a whole group, from its launches to its records."""

import math
from typing import Any

import numpy as np

from pgterm.errors import RunError
from pgterm.kernels.cuda.driver import Stream, gpu, pinned
from pgterm.kernels.cuda.figures import FIGURES, LOGGED
from pgterm.kernels.cuda.state import POLICY, TALLY
from pgterm.kernels.nn.losses import POLICY_GRADIENT
from pgterm.store.records import Iteration
from pgterm.training.batches import fault_error
from pgterm.training.cuda.buffers import Buffers, Phases, PlayRoom
from pgterm.training.cuda.plans import Plans, new_plans
from pgterm.training.cuda.states import HeldState
from pgterm.training.trainer import divergence_error

_PHASES = ("collect_s", "advantage_s", "update_s", "evaluate_s")
_OF_EVALUATION = {
    "eval_return": "average",
    "eval_return_std": "deviation",
    "eval_return_min": "least",
    "eval_return_max": "greatest",
    "eval_episodes": "episodes",
}


class InFlight:
    """One queued iteration: its memory on the host, and its evaluation's stream. It is reused."""

    def __init__(
        self, buffers: Buffers, phases: Phases, play_room: PlayRoom, evaluates: bool
    ) -> None:
        runs = len(buffers.settings)
        self._buffers = buffers
        self._phases = phases
        self._play_room = play_room
        self._evaluation = buffers.measuring(play_room) if evaluates else []
        self._plans = new_plans(runs, pinned)
        self._figures, self._tallies = pinned(runs, dtype=FIGURES), pinned(runs, dtype=TALLY)
        self._digests = pinned(runs, 2, dtype=np.uint32)
        self._digesting = buffers.digesting(play_room)
        self._evaluation_stream = gpu().new_stream(self, urgent=True)
        self._marks = [gpu().new_event(self) for _ in range(len(_PHASES) + 1)]
        self.trained, self.evaluated = self._marks[-2:]
        self.runs: list[int] = []
        self.states: list[HeldState] = []

    def launch(
        self,
        plans: Plans,
        runs: list[int],
        iterations: list[int],
        states: list[HeldState],
        stream: Stream,
    ) -> None:
        """Queue one iteration of these runs, which leaves each one's state in its snapshot."""
        self.runs, self.states = runs, states
        buffers = self._buffers
        device = gpu()
        self._write_plans(plans, iterations)
        buffers.settings.write(self._plans.settings, stream)
        buffers.workspace.descents.write(self._plans.descents, stream)
        buffers.batch.episodes.requests.write(self._plans.training, stream)
        self._play_room.episodes.requests.write(self._plans.evaluation, stream)
        for mark, launches in zip(self._marks, self._phases, strict=False):
            device.mark(mark, stream)
            for launch in launches:
                launch(stream)
        buffers.figures.read_into(self._figures, stream)
        device.mark(self.trained, stream)

        # Evaluation plays the snapshots, and so the next iteration need not wait for it.
        device.hold_until(self._evaluation_stream, self.trained)
        for launch in (*self._evaluation, self._digesting):
            launch(self._evaluation_stream)
        self._play_room.digests.read_into(self._digests, self._evaluation_stream)
        self._play_room.episodes.tallies.read_into(self._tallies, self._evaluation_stream)
        device.mark(self.evaluated, self._evaluation_stream)

    def _write_plans(self, plans: Plans, iterations: list[int]) -> None:
        """Copy the group's plans, and mark the runs that sit this iteration out with −1."""
        own = self._plans
        runs = np.array(self.runs)
        for target, source in zip(own, plans, strict=True):
            target.view(np.uint8)[:] = source.view(np.uint8)
        snapshot_rows = np.full(len(own.settings), -1)
        snapshot_rows[runs] = [state.snapshot_row for state in self.states]
        own.settings["snapshot_row"] = own.evaluation["policy"] = snapshot_rows
        own.training["policy"] = np.where(snapshot_rows < 0, -1, np.arange(len(snapshot_rows)))
        own.descents["epochs"][snapshot_rows < 0] = 0
        own.settings["iteration"][runs] = iterations
        own.settings["index"] += own.settings["iteration"]
        own.training["index"] = own.evaluation["index"] = own.settings["index"]

    def outcomes(self, eval_steps: np.ndarray, wall_s: np.ndarray) -> list[Iteration | RunError]:
        """Each run's record or failure, once evaluated. It adds to the runs' `eval_steps`."""
        runs = np.array(self.runs)
        figures, tallies = self._figures[runs], self._tallies[runs]
        eval_steps[runs] += tallies["steps"]
        reuses_batch = self._plans.descents["loss_kind"][runs, POLICY] != POLICY_GRADIENT
        policy_steps = figures["policy_steps"].astype(object)
        policy_steps[~reuses_batch] = None
        columns = {
            **{name: _nan_as_none(figures[name]) for name in LOGGED},
            "iteration": self._plans.settings["iteration"][runs].tolist(),
            "env_steps": figures["env_steps"].tolist(),
            "eval_steps": eval_steps[runs].tolist(),
            "wall_s": wall_s[runs].round(6).tolist(),
            "train_episodes": figures["train_episodes"].tolist(),
            "policy_steps": policy_steps.tolist(),
            "policy_digest": self._digests[runs].astype(">u4").tobytes().hex(" ", 8).split(),
        }
        if self._evaluation:
            columns |= {name: tallies[field].tolist() for name, field in _OF_EVALUATION.items()}
            columns["eval_length"] = (tallies["steps"] / tallies["episodes"]).tolist()
        for name, first, second in zip(_PHASES, self._marks, self._marks[1:], strict=False):
            columns[name] = [round(gpu().seconds_between(first, second), 6)] * len(runs)

        names = list(columns)
        rows = zip(*columns.values(), strict=True)
        outcomes: list[Iteration | RunError]
        outcomes = [Iteration(**dict(zip(names, row, strict=False))) for row in rows]
        for index in np.flatnonzero(figures["fault"] | figures["diverged"] | tallies["fault"]):
            outcomes[index] = _failure(figures[index], tallies[index])
        return outcomes


def _nan_as_none(numbers: np.ndarray) -> list[Any]:
    listed: list[float] = numbers.tolist()
    return [None if math.isnan(x) else x for x in listed] if np.isnan(numbers).any() else listed


def _failure(figures: Any, tally: Any) -> RunError:
    if figures.fault:
        return fault_error("training", figures.fault, figures.fault_episode, figures.fault_step)
    if figures.diverged:
        return divergence_error("policy" if figures.diverged & (1 << POLICY) else "critic")
    return fault_error("evaluation", tally.fault, tally.fault_episode, tally.fault_step)
