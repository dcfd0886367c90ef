"""The Python API, for notebooks and scripts. docs/guide/python.md shows it in use."""

import os
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import fields, replace

from pgterm.config import RunConfig, resolve
from pgterm.config.permits import Permit
from pgterm.config.plugins import estimator as estimator
from pgterm.config.plugins import surrogate as surrogate
from pgterm.config.schedules import as_span
from pgterm.errors import RunError, UsageError
from pgterm.runs.origins import origin_of
from pgterm.runs.origins import to_toml as to_toml
from pgterm.store import folders
from pgterm.store.columns import SIGNAL_SHARE, Column, columns_of, signal_share
from pgterm.store.log import SessionLog
from pgterm.store.records import Count, Iteration

if TYPE_CHECKING:
    from pgterm.envs.gym.spaces import Translator
    from pgterm.features.compare.across import AcrossTasks
    from pgterm.features.compare.comparison import Comparison
    from pgterm.features.play.records import Evaluation
    from pgterm.features.tune.records import Tuning
    from pgterm.runs.policy import Policy
    from pgterm.runs.run import Run

At = int | Literal["best"] | None
Code = str | Callable[..., Any]  # a `module:name`, or the class or function itself
Place = str | os.PathLike[str]  # of a session; a Session will do

# The columns that every iteration has, and that are whole numbers.
_COUNTS = [field.name for field in fields(Iteration) if field.type == Count]


class Training:
    """A run that trains as it is iterated over. Leaving the loop early stops and saves it."""

    def __init__(self, run: "Run") -> None:
        self.folder = run.folder
        self._run = run
        self._abandon_if_unstarted = weakref.finalize(self, run.abandon)
        self._translator: Translator | None = None

    def __iter__(self) -> Generator[Iteration, None, None]:
        if not self._abandon_if_unstarted.detach():
            raise ValueError(f"this run is over; pgterm.resume({str(self.folder)!r}) continues it")
        records = self._run.records()
        try:
            yield from (record for record in records if isinstance(record, Iteration))
        finally:
            records.close()

    def __fspath__(self) -> str:
        return str(self.folder)

    def policy(self, seed: int | None = None) -> "Policy":
        """A copy of the policy as the latest record left it. Using it never changes the run."""
        from pgterm.runs.policy import Policy, SavedNetworks, translator_of

        run = self._run
        if not (state := run.newest_state):
            raise UsageError("this run has no policy until it is iterated over")
        self._translator = (
            self._translator
            or getattr(run.env.dynamics, "translator", None)
            or translator_of(run.config, run.header)
        )
        networks = SavedNetworks(run.header, self._translator.spaces, state)
        return Policy(networks, self._translator, seed)


class Session(SessionLog):
    """A saved session: its `header`, `iterations` and `end`, and its policy."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"pgterm.load({folders.name_of(self.folder)!r})"

    def columns(self) -> dict[str, Column]:
        """An array for each figure that it logged, with NaN where unknown, as pandas takes it."""
        columns = columns_of(self.iterations)
        if {"gradient_signal", "gradient_variance"} <= columns.keys():
            signal, variance = columns["gradient_signal"], columns["gradient_variance"]
            columns[SIGNAL_SHARE] = signal_share(signal, variance)
        return columns | {name: columns[name].astype(int) for name in _COUNTS if name in columns}

    def policy(
        self,
        env: Code | None = None,
        seed: int | None = None,
        at: At = None,
        *,
        wrappers: Sequence[Code] = (),
        estimator: Code | None = None,
    ) -> "Policy":
        """The newest policy, the one after exactly `at` updates, or the run's best.

        `seed` fixes the sampled actions. A log never causes an import, so a session of your own
        code needs its `env`, `wrappers` and `estimator` again.
        """
        from pgterm.runs.policy import saved_policy

        return saved_policy(self, Permit.given(env, wrappers, estimator), seed, at)


def configure(
    config: RunConfig | Place | None = None,
    *,
    start_from: Place | None = None,
    at: At = None,
    **options: Any,
) -> RunConfig:
    """The run that `pgterm train` would make of these options, by their long names."""
    options = resolve.by_own_names(options)
    made = resolve.configure(**origin_of(config, start_from, at).merged(options))
    resolve.say_if_meant_as_minibatch(made, options)
    return made


def train(config: RunConfig, out: Place | None = None, threads: int | None = None) -> Training:
    """Start a session, as `pgterm train` does."""
    from pgterm.runs.start import start

    if not isinstance(config, RunConfig):
        raise UsageError("train takes a config: write pgterm.train(pgterm.configure(**options))")
    return Training(start(config, Path(out) if out else None, threads))


def resume(
    session: Place,
    n_iter: int | None = None,
    total_steps: int | None = None,
    env: Code | None = None,
    threads: int | None = None,
    device: str | None = None,
    *,
    wrappers: Sequence[Code] = (),
    estimator: Code | None = None,
) -> Training:
    """Continue a session, as `pgterm resume` does."""
    from pgterm.runs.resume import resume

    permit = Permit.given(env, wrappers, estimator)
    return Training(resume(os.fspath(session), n_iter, total_steps, permit, threads, device))


def load(session: Place) -> Session:
    """Read a session's log. This runs nothing and loads no Numba."""
    return Session(os.fspath(session))


def sweep(
    config: RunConfig | Place | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    out: Place | None = None,
    threads: int | None = None,
    start_from: Place | None = None,
    at: At = None,
    **options: Any,
) -> list[Session]:
    """Train a grid of settings over several seeds, as `pgterm sweep` does.

    If any run fails, RunError is raised once the others have finished.
    """
    from pgterm.features.sweep import grid
    from pgterm.features.sweep.commands import train_all
    from pgterm.features.sweep.from_python import in_this_process
    from pgterm.jobs.scheduler import LocalScheduler

    _require_counts(seeds=seeds, threads=threads)
    origin = origin_of(config, start_from, at)
    given = _typed(options)
    varied = grid.typed_varied(vary or {}, (origin.settings | given).get("estimator", ""))
    jobs = grid.grid(given, varied, seeds, Path(out) if out else None, origin, in_this_process)
    jobs = grid.on_saved_schedules(jobs)
    errors: list[str] = []
    if failed := train_all(jobs, LocalScheduler(threads), lambda _, error: errors.append(error)):
        first = next(error for error in errors if error)
        raise RunError(f"{failed} of {len(jobs)} runs failed, the first in {first}")
    return [Session(job.folder) for job in jobs]


def tune(
    config: RunConfig | Place | None = None,
    *,
    budget: float,
    vary: Mapping[str, Any] | None = None,
    out: Place | None = None,
    threads: int | None = None,
    start_from: Place | None = None,
    at: At = None,
    **options: Any,
) -> "Tuning":
    """Search for good settings for `budget` seconds, as `pgterm tune` does.

    In `vary`, a tuple of two numbers is a range, and a list holds choices.
    """
    from pgterm.features.sweep.from_python import in_this_process
    from pgterm.features.tune.commands import request_for, see_through

    _require_counts(threads=threads)
    origin = origin_of(config, start_from, at)
    folder = Path(out) if out else None
    request = request_for(_typed(options), origin, vary or {}, budget, folder, in_this_process)
    return see_through(replace(request, threads=threads))


def _typed(options: dict[str, Any]) -> dict[str, Any]:
    renamed = resolve.by_own_names(options)
    return {name: resolve.typed_or_switch(name, value) for name, value in renamed.items()}


def _require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise UsageError(f"{name} must be a whole number from 1 up, not {count!r}")


def compare(
    *runs: Place | Iterable[Place],
    metric: str | None = None,
    axis: str | None = None,
    target: float | None = None,
    normalize: Mapping[str, tuple[float, float]] | None = None,
) -> "Comparison | AcrossTasks":
    """Runs compared over their seeds, as the last line of `pgterm compare --json` has it.

    On several environments that is across them, and `.tasks` has each one's own comparison.
    """
    from pgterm.features.compare import across, choosing

    names: list[str] = []
    for each in runs:
        places = [each] if isinstance(each, str | os.PathLike) else each
        names += [str(os.fspath(place)) for place in places]
    chosen = choosing.chosen_curves(choosing.Choice(names, axis, metric))
    comparisons = across.compare_each(chosen, target)
    spans = [f"{env}={as_span(ends)}" for env, ends in (normalize or {}).items()]
    if found := across.across_tasks(chosen, comparisons, across.read_scales(spans)):
        return replace(found, tasks=comparisons)
    if len(comparisons) > 1:
        raise UsageError(
            f"no variant has runs on more than one of {' and '.join(comparisons)}: compare each "
            "alone, or give a variant's runs one label, as in 'NAME=PATTERN'"
        )
    return next(iter(comparisons.values()))


def evaluate(
    session: Place,
    episodes: int = 10,
    *,
    at: At = None,
    greedy: bool = False,
    seed: int = 0,
    env: Code | None = None,
    env_args: Mapping[str, Any] | None = None,
    wrappers: Sequence[Code] = (),
    estimator: Code | None = None,
) -> "Evaluation":
    """Score one of a session's policies on fresh episodes, as `pgterm play --episodes` does."""
    from pgterm.config.options import options_of
    from pgterm.features.play.records import PlayRequest

    options = options_of(PlayRequest)
    options["episodes"].check(episodes)
    options["seed"].check(seed)
    permit = Permit.given(env, wrappers, estimator)
    env_args = dict(env_args or {})
    request = PlayRequest(
        os.fspath(session), permit, at, greedy, seed, episodes=episodes, env_args=env_args
    )
    *_, evaluation = request.answer()
    return evaluation  # type: ignore[no-any-return]
