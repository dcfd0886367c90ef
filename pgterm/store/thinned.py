"""A log held in bounded memory, for views that need only its curve and its newest records."""

import itertools
from operator import attrgetter

from pgterm.store.log import SessionLog
from pgterm.store.records import Iteration

_MOST_HELD = 4000
_NEWEST_HELD = 100
_SPANS = 512  # more than a chart has columns of dots


class ThinnedLog(SessionLog):
    """`iterations` keeps the highest and lowest returns of each span, so no collapse is lost."""

    def _keep(self, record: Iteration) -> None:
        self.iterations.append(record)
        if len(self.iterations) > _MOST_HELD:
            older, newest = self.iterations[:-_NEWEST_HELD], self.iterations[-_NEWEST_HELD:]
            width = 2 ** (record.iteration // _SPANS).bit_length()  # so that spans only merge
            spans = itertools.groupby(older, lambda each: each.iteration // width)
            self.iterations = [kept for _, span in spans for kept in _extremes(list(span))] + newest


def _extremes(span: list[Iteration]) -> list[Iteration]:
    kept = []
    for score in (attrgetter("train_return"), attrgetter("eval_return")):
        known = sorted((each for each in span if score(each) is not None), key=score)
        kept += known[:1] + known[-1:]
    return sorted(set(kept), key=attrgetter("iteration"))
