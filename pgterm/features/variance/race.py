"""Racing a run's settings under each estimator, with nothing saved."""

import contextlib
from collections.abc import Generator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pgterm.config import RunConfig
from pgterm.errors import Progress, RunError
from pgterm.features.variance import knockout
from pgterm.features.variance.estimators import candidates_for
from pgterm.features.variance.records import Race, RaceRequest, Verdict
from pgterm.jobs.messages import Job
from pgterm.jobs.scheduler import LocalScheduler
from pgterm.jobs.search import Searches, Trial, halving, trials_in
from pgterm.runs.origins import Branch
from pgterm.runs.rewind import permitted_config
from pgterm.store.log import SessionLog
from pgterm.training.grouping import shape_of
from pgterm.training.hardware import has_gpu


def _where_it_races(config: RunConfig) -> RunConfig:
    """The config, moved to the CPU unless there is a GPU that can train the runs together."""
    return config if shape_of(config) and has_gpu() else replace(config, device="cpu", tf32=False)


def answer(request: RaceRequest) -> Generator[Progress | Race, None, None]:
    """Yield the race as it stands after each run. The last has its verdict."""
    log = SessionLog(request.session)
    config = permitted_config(log, request.permit)
    if config.parent:  # start from the session's own first networks, as the parent may be gone
        parent = replace(Branch(log, 0).parent, annealed=config.annealed_before)
        config = replace(config, parent=parent)
    candidates = candidates_for(config, request.gae_lambdas, request.permit, request.estimator_args)
    names = list(candidates)
    configs = [_where_it_races(x) for x in candidates.values()]
    curves: dict[str, dict[int, list[float]]] = {name: {} for name in names}
    rounds = knockout.rounds(first_seed=(1000 * request.seed + 1) % 2**31)
    total = sum(trials_in(rounds, len(names)))

    def job_for(candidate: int, seed: int) -> Job:
        return Job(replace(configs[candidate], seed=seed), Path(), parent=log.folder)

    def scores(name: str) -> list[float]:
        return [float(np.mean(curve)) for _, curve in sorted(curves[name].items())]

    def mean_score(candidate: int, _: float) -> float:
        return float(np.mean(scores(names[candidate])))

    def standing(verdict: Verdict | None = None) -> Race:
        means = {
            x: np.mean(list(own.values()), axis=0).tolist() for x, own in curves.items() if own
        }
        return Race({name: scores(name) for name in names}, means, verdict)

    with contextlib.closing(LocalScheduler(nice=True, keeps_workers=True)) as scheduler:
        searches = Searches(scheduler, job_for)
        searches.start(halving(range(len(names)), rounds, mean_score))
        yield Progress("Racing", 0, total)
        while searches.under_way:
            for trial in (each for each in searches.poll() if isinstance(each, Trial)):
                if not (outcome := searches.outcomes[trial]).curve:
                    reason = outcome.failure or "no episode ended, so it has no return to race on"
                    raise RunError(f"a run of the race failed: {reason}")
                curves[names[trial.candidate]][trial.seed] = outcome.curve
                yield Progress("Racing", len(searches.outcomes), total)
                yield standing()
    yield standing(knockout.verdict(standing().scores))
