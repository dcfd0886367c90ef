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
_METHODS = "ppo|a[23]c|dqn|sac|td3|ddpg|trpo|v?pg|reinforce|exp|experiment|agent|model|version"
_BEFORE_A_SEED = re.compile(rf"(?:^|/|(?<![a-z])(?:{_METHODS}))[-_ ]*$", re.IGNORECASE)
_MADE_UP = re.compile(r"[a-z]+-[a-z]+-(\d+)")  # as W&B names a run
_SEPARATORS = re.compile(r"[\s_/,]+")


class RunName(NamedTuple):
    task: str
    variant: str  # what tells it from the other variants; empty if there are none
    seed: str  # only if it is called one


def task_in(name: str) -> str:
    if found := _TASK.search(name):
        return found[0]
    found = _KNOWN_TASK.search(name)
    if not (found and found[2]):
        return ""
    return _KNOWN_TASKS[found[1].casefold()] + found[2].lower()


def _tasks_in(names: Sequence[str]) -> list[str]:
    """A task's name with no version counts only where it tells runs apart."""
    ids = list(map(task_in, names))
    matches = map(_KNOWN_TASK.search, names)
    bare = [_KNOWN_TASKS[each[1].casefold()] if each else "" for each in matches]
    return bare if not any(ids) and len(set(bare) - {""}) > 1 else ids


def read_names(names: Sequence[str]) -> list[RunName]:
    """What each name says, beside the others."""
    if not names or _are_made_up(names):
        return [RunName("", "", "")] * len(names)

    tasks = _tasks_in(names)
    seeds, stems = [], []
    for name, task in zip(names, tasks, strict=True):
        seeds.append(" ".join(found[1] or found[2] for found in _SEED.finditer(name)))
        stem = _word(re.escape(task)).sub("", name) if task else name
        stem = _TIME.sub("", _SEED.sub("", stem))
        stems.append(stem if seeds[-1] else _COUNTER.sub("", stem))
    # Beside a seed that is called one, any other number is a setting.
    uncounted = _without_counters(stems)
    stems = [stem if seed else x for stem, seed, x in zip(stems, seeds, uncounted, strict=True)]
    variants = _without_shared_words(stems)
    return list(map(RunName, tasks, variants, seeds))


def _are_made_up(names: Sequence[str]) -> bool:
    """Whether these are W&B's names, as calm-sun-3 is: each has its own words and number."""
    numbers = {found[1] for found in map(_MADE_UP.fullmatch, names) if found}
    words = {name.rpartition("-")[0] for name in names}
    return len(numbers) == len(words) == len(names)


def _without_counters(stems: Sequence[str]) -> list[str]:
    """Each without its last bare number, if that tells seeds apart, as in PPO_2 or exp_s10."""
    parts = []
    numbers: dict[str, set[int]] = defaultdict(set)  # by what is left of the name
    are_named: set[str] = set()  # those whose number follows an s, or a method's name
    for stem in stems:
        last = max(_NUMBER.finditer(stem), key=re.Match.start, default=None)
        rest = stem
        if last and last["n"]:
            rest = stem[: last.start()] + stem[last.end() :]
            numbers[rest].add(int(last["n"][:18]))
            if last[0] != last["n"] or _BEFORE_A_SEED.search(stem[: last.start()]):
                are_named.add(rest)
        parts.append(rest)

    def are_seeds(rest: str) -> bool:
        found = numbers[rest]
        is_a_count = found <= set(range(len(found) + 1))
        return (is_a_count or rest in are_named) and not all(map(_is_a_size, found))

    return [rest if are_seeds(rest) else stem for stem, rest in zip(stems, parts, strict=True)]


def _is_a_size(number: int) -> bool:
    """Whether it looks like a width or a batch's size, and not like a seed."""
    return (number >= 16 and number.bit_count() == 1) or (number >= 500 and number % 500 == 0)


def _without_shared_words(stems: Sequence[str]) -> list[str]:
    """The words after those that all of them begin with. Each keeps one, unless all are alike."""
    words = [[x.strip("-.") for x in _SEPARATORS.split(stem) if x.strip("-.")] for stem in stems]
    if all(each == words[0] for each in words):
        return [""] * len(stems)

    def can_go(each: list[str]) -> bool:
        names_a_value = len(each) < 2 or ":" in each[0] or each[1][0].isdigit()
        return not names_a_value and each[0] == words[0][0]

    while all(map(can_go, words)):
        words = [each[1:] for each in words]
    return [" ".join(each) for each in words]
