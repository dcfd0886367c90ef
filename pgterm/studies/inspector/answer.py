"""From a request to an Inspection. The last session and update stay open for the next request."""

from collections.abc import Generator, Iterator

import msgspec
import numpy as np

from pgterm.config.what_if import varied
from pgterm.errors import UsageError
from pgterm.learn.rewind import Rewinder, Standing
from pgterm.reports.inspection import Change, Inspection, InspectRequest, WhatIf
from pgterm.reports.messages import Progress
from pgterm.store.log import SessionLog
from pgterm.studies.inspector.dissection import Dissection, angle_between, score

HARDEST_STEPS = 20
MOST_NUMBERS = 10_000_000  # in the steps of one answer


class _OpenUpdate:
    def __init__(self, run: Rewinder, before: Standing) -> None:
        self.run, self.update, self._before = run, run.trainer.iteration, before
        self._return_before = score(run)
        self._batch = run.trainer.collect()
        self._made = Dissection(run, self._batch)
        self._after = run.after(before, self._made.digest)
        self._episodes, self._epochs = self._made.episodes(), self._made.epochs()

    def report(self, request: InspectRequest) -> Inspection:
        made, logged = self._made, self.run.log.iterations[self.update].policy_digest
        return Inspection(
            update=self.update,
            policy_digest=made.digest,
            logged_digest=logged,
            matches_log=made.digest == logged,
            first_difference=self._after.first_difference,
            recomputed_from=self._before.recomputed_from,
            continuous=self.run.env.spaces.gaussian,
            batch_steps=len(made.pushes),
            return_before=self._return_before,
            outcome=made.outcome,
            **made.spread(),
            layers=made.layers(),
            epochs=self._epochs,
            episodes=self._episodes,
            hardest_steps=made.steps(np.argsort(-abs(made.pushes), kind="stable")[:HARDEST_STEPS]),
            steps=made.steps(self._rows(request.steps_of)),
            what_if=self._what_if(request.what_if) if request.what_if else None,
        )

    def _rows(self, steps_of: int | str) -> np.ndarray:
        if steps_of == "hardest":
            steps_of = max(self._episodes, key=lambda each: abs(each.push)).episode
        if isinstance(steps_of, str):
            rows = np.arange(len(self._made.pushes))
        elif 0 <= steps_of < len(self._episodes):
            rows = self._made.rows_of(steps_of)
        else:
            raise UsageError(
                f"there is no episode {steps_of}: this batch's are 0 to {len(self._episodes) - 1}"
            )
        if len(rows) * (self.run.env.spaces.inputs + 12) > MOST_NUMBERS:
            raise UsageError(
                f"those steps hold over {MOST_NUMBERS:,} numbers: choose one --episode"
            )
        return rows

    def _what_if(self, change: Change) -> WhatIf:
        run, trainer = self.run, self.run.trainer
        config = varied(run.config, msgspec.to_builtins(change))
        trainer.restore_networks(self._before.state)
        trainer.config = config
        try:
            other = Dissection(run, self._batch)
        finally:
            trainer.config = run.config
        return WhatIf(change, angle_between(other.gradient, self._made.gradient), other.outcome)


_run: Rewinder | None = None
_open: _OpenUpdate | None = None


def _opened(request: InspectRequest) -> Generator[Progress, None, _OpenUpdate]:
    global _run, _open
    if _run and str(_run.log.path) == request.session:
        _run.log.refresh()
        log = _run.log
    else:
        log = SessionLog(request.session)
    log.permit(request.env)
    if not (_run and _run.log is log and _run.header == log.header):
        if _run:
            _run.close()
        _run, _open = None, None
        _run = Rewinder(log, request.env)
    if not (_open and _open.update == request.update):
        log.require_update(request.update)
        standing = yield from _run.go_to(request.update)
        yield Progress(f"Taking update {request.update} apart")
        _open = _OpenUpdate(_run, standing)
    return _open


def answer(request: InspectRequest) -> Iterator[Progress | Inspection]:
    yield (yield from _opened(request)).report(request)
