"""The Python API, for notebooks and scripts. docs/python.md shows it in use."""

import weakref
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pgterm.config import RunConfig, configure
from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration

if TYPE_CHECKING:
    from pgterm.training.policy import Policy
    from pgterm.training.run import Run

__all__ = ["Session", "Training", "configure", "load", "resume", "train"]


class Training:
    """A run that trains as it is iterated over. Leaving the loop early stops and saves it."""

    def __init__(self, run: "Run") -> None:
        self._run: Run | None = run
        self.folder = run.folder
        self._unstarted = weakref.finalize(self, run.abandon)

    def __iter__(self) -> Generator[Iteration, None, None]:
        run, self._run = self._run, None
        if run is None:
            raise ValueError(f"this run is over; pgterm.resume({str(self.folder)!r}) continues it")
        self._unstarted.detach()
        records = run.records()
        try:
            yield from (record for record in records if isinstance(record, Iteration))
        finally:
            records.close()


class Session(SessionLog):
    """A saved session: its `header`, `iterations` and `end`, and its policy."""

    def policy(
        self,
        env: str | None = None,
        seed: int | None = None,
        at: int | Literal["best"] | None = None,
    ) -> "Policy":
        """The newest policy, the one after exactly `at` updates, or the run's best.

        `env` permits a `module:Id` that the log names; `seed` fixes the sampled actions.
        """
        from pgterm.training.policy import Policy

        return Policy(self, env, seed, at)


def train(config: RunConfig, out: str | Path | None = None, threads: int | None = None) -> Training:
    """Start a session, as `pgterm train` does."""
    from pgterm.training.run import start

    return Training(start(config, Path(out) if out else None, threads))


def resume(
    session: str | Path,
    n_iter: int | None = None,
    total_steps: int | None = None,
    env: str | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Training:
    """Continue a session, as `pgterm resume` does."""
    from pgterm.training.resume import resume

    return Training(resume(session, n_iter, total_steps, env, threads, device))


def load(session: str | Path) -> Session:
    """Read a session's log. This runs nothing and loads no Numba."""
    return Session(session)
