"""What the fresh seeds say of a tuning's winner and of the defaults."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from pgterm.config.spelling import fewest_options
from pgterm.errors import RunError
from pgterm.features.tune.candidates import DEFAULTS, Candidates
from pgterm.features.tune.records import Tested, Tuning
from pgterm.stats.outcomes import POINTS, Outcome
from pgterm.stats.seeds import estimate, interquartile_mean, mann_whitney, range_of


def judged(
    tuning: Tuning, candidates: Candidates, winner: int, outcomes: Mapping[int, Sequence[Outcome]]
) -> Tuning:
    """The tuning, with its verdict. `outcomes` are those of the fresh seeds, by candidate."""
    every = [each for own in outcomes.values() for each in own]
    if not any(each.curve for each in every):
        reason = every[0].failure or "no episode ended in a whole run; train for longer"
        raise RunError(f"no run has a return to judge: {reason}")
    lowest = min(min(each.curve) for each in every if each.curve)
    tested, areas = {}, {}
    for candidate, own in outcomes.items():
        finals = [lowest if each.final is None else each.final for each in own]
        curves = np.array([each.curve or [lowest] * POINTS for each in own])
        limits = range_of([curves.ravel(), np.array(finals)])
        final = estimate(finals, limits)
        areas[candidate] = curves.mean(axis=1)
        tested[candidate] = Tested(
            iqm=final.iqm,
            low=final.low,
            high=final.high,
            seeds=final.seeds,
            failed=sum(bool(each.failure) or each.final is None for each in own),
            finals=finals,
            area=estimate(areas[candidate].tolist(), limits),
            curve=interquartile_mean(curves).tolist(),
            values=candidates.values_in(candidate),
            options=fewest_options(candidates.config(candidate)),
        )
    best, default = tested[winner], tested[DEFAULTS]
    tuning = replace(tuning, config=candidates.config(winner), best=best, default=default)
    if winner == DEFAULTS:
        return replace(tuning, verdict="the defaults")
    at_the_end = mann_whitney(np.array(best.finals), np.array(default.finals))
    on_the_way = mann_whitney(areas[winner], areas[DEFAULTS])
    if at_the_end.verdict in ("better", "worse"):
        return replace(tuning, verdict=at_the_end.verdict, p_value=at_the_end.p_value)
    if on_the_way.verdict == "better":
        return replace(tuning, verdict="sooner", p_value=on_the_way.p_value)
    return replace(tuning, verdict="cannot tell", p_value=at_the_end.p_value)
