"""From a request to an Inspection. The last session and update stay open for the next request."""

from collections.abc import Generator, Iterator

import msgspec
import numpy as np

from pgterm.errors import Progress, UsageError
from pgterm.features.inspector.analysis import Dissection, angle_between, make_update, trial_return
from pgterm.features.inspector.records import (
    Change,
    Inspection,
    InspectRequest,
    OpenedStep,
    StepRequest,
    Trial,
    WhatIf,
    varied,
)
from pgterm.runs.rewind import Rewinder, RewoundState
from pgterm.store.log import SessionLog

LARGEST_STEPS = 20
MOST_NUMBERS = 10_000_000  # in the steps of one answer


class _OpenUpdate:
    """An update that has been made again, and can be asked about many times."""

    def __init__(self, run: Rewinder, before: RewoundState) -> None:
        self._run, self._before = run, before
        self._return_before = trial_return(run.trainer, run.env)
        batch = run.trainer.collect()
        update = make_update(run.trainer, run.env, batch, run.config)
        self._after = run.after(before, update.trace.figures["policy_digest"])
        self._parts = Dissection(update, batch, run.env, run.config)
        self.update = run.trainer.iteration - 1

    def report(self, request: InspectRequest) -> Inspection:
        parts = self._parts
        logged = self._run.log.iterations[self.update].policy_digest
        digest = parts.update.trace.figures["policy_digest"]
        by_share = np.argsort(-abs(parts.gradient_shares), kind="stable")
        return Inspection(
            update=self.update,
            policy_digest=digest,
            logged_digest=logged,
            matches_log=digest == logged,
            first_difference=self._after.first_difference,
            recomputed_from=self._before.recomputed_from,
            continuous=bool(self._run.env.spaces.means),
            batch_steps=len(by_share),
            return_before=self._return_before,
            outcome=parts.update.outcome,
            **parts.gaussian_figures(),
            layers=parts.layers(),
            epochs=parts.epochs,
            line_search=[Trial(*each) for each in parts.update.trace.report.line_search],
            group_size=self._run.config.group,
            episodes=parts.episodes,
            largest_steps=parts.steps(by_share[:LARGEST_STEPS]),
            steps=parts.steps(self._rows(request.steps_of)),
            what_if=self._what_if(request.what_if) if request.what_if else None,
        )

    def step(self, request: StepRequest) -> OpenedStep:
        rows = self._parts.rows_of(request.episode)
        first = self._parts.steps(rows[:1])[0].t  # it may have begun in an earlier batch
        return self._parts.opened(int(rows[min(max(request.t - first, 0), len(rows) - 1)]))

    def _rows(self, steps_of: int | str) -> np.ndarray:
        episodes = self._parts.episodes
        if steps_of == "largest":
            steps_of = max(episodes, key=lambda each: abs(each.gradient_share)).episode
        if isinstance(steps_of, str):
            rows = np.arange(len(self._parts.gradient_shares))
        elif 0 <= steps_of < len(episodes):
            rows = self._parts.rows_of(steps_of)
        else:
            raise UsageError(
                f"there is no episode {steps_of}: this batch's are 0 to {len(episodes) - 1}"
            )
        spaces = self._run.env.spaces
        shown = spaces.inputs - (spaces.picture.size if spaces.picture else 0)
        if len(rows) * (shown + 12) > MOST_NUMBERS:
            raise UsageError(
                f"those steps hold over {MOST_NUMBERS:,} numbers: choose one --episode"
            )
        return rows

    def _what_if(self, change: Change) -> WhatIf:
        config = varied(self._run.config, msgspec.to_builtins(change))
        self._run.trainer.restore_networks(self._before.state)
        other = make_update(self._run.trainer, self._run.env, self._parts.batch, config)
        angle = angle_between(other.gradient, self._parts.update.gradient)
        return WhatIf(change, angle, other.outcome)


_run: Rewinder | None = None
_open: _OpenUpdate | None = None


def _opened(request: InspectRequest | StepRequest) -> Generator[Progress, None, _OpenUpdate]:
    global _run, _open
    if _run and str(_run.log.path) == request.session:
        _run.log.refresh()
        log = _run.log
    else:
        log = SessionLog(request.session)
    request.permit.applied_to(log.header.config)
    if not (_run and _run.log is log and _run.header == log.header):
        if _run:
            _run.close()
        _run, _open = None, None
        _run = Rewinder(log, request.permit)
    if not (_open and _open.update == request.update):
        log.require_update(request.update)
        before = yield from _run.go_to(request.update)
        yield Progress(f"Taking update {request.update} apart")
        _open = _OpenUpdate(_run, before)
    return _open


def answer(request: InspectRequest | StepRequest) -> Iterator[Progress | Inspection | OpenedStep]:
    """Rewind the run as far as needed, and yield the update's Inspection, or one step of it."""
    update = yield from _opened(request)
    yield update.report(request) if isinstance(request, InspectRequest) else update.step(request)
