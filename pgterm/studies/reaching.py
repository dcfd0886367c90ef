"""Where a saved run reached a return, by the evidence in its log."""

import numpy as np

from pgterm.envs.catalogue import CATALOGUE, solved_within
from pgterm.stats.claims import confirmed, confirmed_lately
from pgterm.store.columns import ColumnLog
from pgterm.store.records import Header


def solved_line(header: Header) -> float | None:
    """Format 1 recorded it even under an --ep-len that makes it another task's."""
    facts, entry = header.environment, CATALOGUE.get(header.config.env)
    if not facts or header.format > 1:
        return facts.solved if facts else None
    return solved_within(facts.solved, header.config.ep_len, entry.time_limit if entry else None)


def tested_at(log: ColumnLog, level: float) -> int | None:
    """The first iteration whose policy passed a test, on fresh episodes, at this level."""
    passed = confirmed(log["test_episodes"], log["test_return"], log["test_return_std"], level)
    return int(passed.argmax()) if passed.any() else None


def reached_at(log: ColumnLog, level: float, metric: str = "eval_return") -> int | None:
    """The first iteration by which a policy was worth `level`, or another metric had reached it."""
    groups = [
        (log[f"{kind}_episodes"], log[f"{kind}_return"], log[f"{kind}_return_std"])
        for kind in ("train", "eval")
    ]
    with np.errstate(all="ignore"):  # a stranger's log may hold any number
        if not metric.endswith("_return") or not any(count.any() for count, _, _ in groups):
            there = log[metric] >= level
        else:
            there = confirmed_lately(groups, level)
            tested, config = tested_at(log, level), log.header.config
            if tested is not None:  # which is evidence about one policy, so it comes first
                sought = level in (config.target, solved_line(log.header))
                return tested if sought or not there[:tested].any() else int(there.argmax())
    return int(there.argmax()) if there.any() else None
