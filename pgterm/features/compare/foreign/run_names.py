"""What the names of runs say: their task, their variant, and which are seeds of one another.

Runs are taken for seeds only if their names differ in nothing but a seed, a counter or a time.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pgterm.envs.catalogue import CATALOGUE


def _word(pattern: str, flags: int = re.IGNORECASE) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9])(?<!\d\.)(?:{pattern})(?![A-Za-z0-9]|\.\d)", flags)


_KNOWN_TASKS = {id.rpartition("-v")[0].casefold(): id.rpartition("-v")[0] for id in CATALOGUE}
_TASK = _word(r"[A-Z]+[a-z][A-Za-z0-9]*(?:-[A-Z0-9][A-Za-z0-9]*)*-v\d+", flags=0)
_KNOWN_TASK = _word(rf"({'|'.join(_KNOWN_TASKS)})(-v\d+)?")
_CLOCK = r"\d\d[-_:.]?\d\d(?:[-_:.]?\d\d)?"
_TIME = _word(
    rf"(?:20\d\d[-_]?[01]\d[-_]?[0-3]\d|[0-3]\d-[0-3]\d-20\d\d)(?:[-_T /]{_CLOCK})?"
    r"|[a-z]{3}\d\d_\d\d-\d\d-\d\d(?:_[a-z0-9.-]+)?"  # PyTorch's default, with the host
    r"|1\d{9}(?:\.\d+)?"
    r"|[0-9a-f]{5}_\d{5}(?:_\d+)?"  # RLlib's trial
)
_SEED = _word(r"(?:seed|sd)[-_=: ]*(\d+)|(?<=__)(\d+)(?=__)")  # the second is CleanRL's
_COUNTER = _word(r"(?:run|trial|rep|repeat|seed)(?:[-_=: ]*\d+|[-_ ][a-z])|(?<![^/])[a-z](?![^/])")
_SETTING = "b|bs|batch|size|lr|lam|lambda|gamma|hidden|layers?|n|k|n?steps?|epochs?|envs|clip|stack"
_NUMBER = _word(rf"(?P<setting>(?:{_SETTING})[-_=: ]+\d+)|(?<![=:])(?<!: )(?<!\de-)s?(?P<n>\d+)")
_MADE_UP = re.compile(r"[a-z]+-[a-z]+-(\d+)")  # as W&B names a run
_SEPARATORS = re.compile(r"[\s_/,]+")


class RunName(NamedTuple):
    """What one name says."""

    task: str
    variant: str  # what tells it from the other variants; empty if there are none
    seed: str  # only if it is called one


def task_in(name: str) -> str:
    """The environment's id in a name, if there is one."""
    if found := _TASK.search(name):
        return found[0]
    found = _KNOWN_TASK.search(name)
    return _KNOWN_TASKS[found[1].casefold()] + found[2].lower() if found and found[2] else ""


def _tasks_in(names: Sequence[str]) -> list[str]:
    """A task's name with no version counts only where it tells runs apart."""
    ids = [*map(task_in, names)]
    matches = map(_KNOWN_TASK.search, names)
    bare = [_KNOWN_TASKS[each[1].casefold()] if each else "" for each in matches]
    return bare if not any(ids) and len({*bare} - {""}) > 1 else ids


def read_names(names: Sequence[str]) -> list[RunName]:
    """What each name says, beside the others."""
    made_up = [found[1] for found in map(_MADE_UP.fullmatch, names) if found]
    if len({*made_up}) == len(names) == len({name.rpartition("-")[0] for name in names}):
        return [RunName("", "", "")] * len(names)

    tasks, seeds, stems = _tasks_in(names), [], []
    for name, task in zip(names, tasks, strict=True):
        seeds.append(" ".join(found[1] or found[2] for found in _SEED.finditer(name)))
        stem = _word(re.escape(task)).sub("", name) if task else name
        for pattern in (_SEED, _TIME, _COUNTER):
            stem = pattern.sub("", stem)
        stems.append(stem)
    variants = _without_shared_words(_without_counters(stems))
    return [*map(RunName, tasks, variants, seeds)]


def _without_counters(stems: Sequence[str]) -> list[str]:
    """A last bare number, as in PPO_2 or exp_s10, is a seed unless all of them look like sizes."""
    parts, numbers = [], defaultdict[str, set[int]](set)
    for stem in stems:
        last = max(_NUMBER.finditer(stem), key=re.Match.start, default=None)
        rest = stem
        if last and last["n"]:
            rest = stem[: last.start()] + stem[last.end() :]
            numbers[rest].add(int(last["n"][:18]))
        parts.append(rest)
    are_sizes = {rest for rest, found in numbers.items() if all(map(_is_a_size, found))}
    return [stem if rest in are_sizes else rest for stem, rest in zip(stems, parts, strict=True)]


def _is_a_size(number: int) -> bool:
    return (number >= 16 and number.bit_count() == 1) or (number >= 500 and number % 500 == 0)


def _without_shared_words(stems: Sequence[str]) -> list[str]:
    """The words after those that all of them begin with. Each keeps one, unless all are alike."""
    words = [[x for each in _SEPARATORS.split(stem) if (x := each.strip("-."))] for stem in stems]
    if all(each == words[0] for each in words):
        return [""] * len(stems)
    while all(len(each) > 1 and each[0] == words[0][0] and ":" not in each[0] for each in words):
        words = [each[1:] for each in words]
    return [" ".join(each) for each in words]
