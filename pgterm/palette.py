"""What the TUI's palette finds beside the commands: lessons, environments and sessions."""

import asyncio
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from rich.text import Text
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.events import ScreenResume

from pgterm.envs.catalogue import CATALOGUE
from pgterm.errors import UsageError
from pgterm.features.train.draft import Draft
from pgterm.store import folders
from pgterm.ui.tui.runs import Run
from pgterm.ui.tui.shell import Shell
from pgterm.ui.words import counted, printable

_MOST_FOUND = 50
T = TypeVar("T")


class _Place(NamedTuple):
    name: str
    about: str
    go: Callable[[], object]
    terms: str = ""  # by which it is found too


class Places(Provider):
    """Finds each place whose name or description holds every word that is typed."""

    app: Shell  # type: ignore[assignment]

    async def startup(self) -> None:
        self._lessons = await asyncio.to_thread(self._to_learn)
        sessions = await asyncio.to_thread(self._saved)
        tasks = [
            _Place(f"Environment: {x.id}", x.summary, functools.partial(self._set_up, x.id))
            for x in CATALOGUE.values()
        ]
        self._places = [*self._lessons, *tasks, *sessions]

    def _to_learn(self) -> list[_Place]:
        from pgterm.features.lessons.lesson import lesson_files, read_lesson

        app = self.app
        places = [
            _Place("The stepper", "One REINFORCE update: the exercise", app.open_stepper),
            _Place("A network learns", "Train one update at a time", app.open_walkthrough),
        ]
        for number, file in enumerate(lesson_files(), 1):
            try:
                lesson = read_lesson(file)
            except UsageError:  # the Learn tab says why
                continue
            name = f"Lesson {number}: {lesson.title}"
            go = functools.partial(self._try, self._take, file)
            places.append(_Place(name, lesson.summary, go, " ".join(lesson.terms())))
        return places

    def _saved(self) -> list[_Place]:
        """A sweep's sessions are one place."""
        grouped: dict[Path, list[Path]] = {}
        for path in map(Path.absolute, folders.all_sessions()):
            alone = folders.is_example(path) or path.parent == folders.root().absolute()
            grouped.setdefault(path if alone else path.parent, []).append(path)
        return [
            _Place(
                f"Session: {folders.name_of(folder)}",
                f"Replay {counted(len(paths), 'run')}",
                functools.partial(self._try, self._replay, paths),
            )
            for folder, paths in grouped.items()
        ]

    def _try(self, go: Callable[[T], object], where: T) -> None:
        try:
            go(where)
        except UsageError as error:
            self.app.say(error, error=True)

    def _take(self, file: Path) -> None:
        from pgterm.features.lessons.lesson import checked_lesson
        from pgterm.features.lessons.screen import LessonScreen

        self.app.open_over("learn", LessonScreen(checked_lesson(file)))

    def _replay(self, paths: list[Path]) -> None:
        from pgterm.store.columns import ColumnLog

        known = self.app.library | {run.folder: run for run in self.app.trainers.runs}
        logs = {path: ColumnLog(path) for path in paths if path not in known}
        self.app.replay([known.get(x) or Run(logs[x].header.config, logs[x]) for x in paths])

    def _set_up(self, env: str) -> None:
        self.app.kept(Draft).env = env
        self.app.action_tab("train")
        self.app.screen.post_message(ScreenResume())  # it may be on show already

    def _shown(self, text: str) -> Text:
        return Text(self.app.context.spelt(printable(text)))

    async def discover(self) -> Hits:
        for name, _, go, _ in self._lessons:
            yield DiscoveryHit(self._shown(name), go, name)

    async def search(self, query: str) -> Hits:
        words = query.casefold().split()

        def matches(text: str) -> bool:
            return all(word in text.casefold() for word in words)

        found = [x for x in self._places if matches(f"{x.name} {x.about} {x.terms}")]
        for rank, (name, about, go, _) in enumerate(found[:_MOST_FOUND]):
            # Above the commands' fuzzy matches, and those that match by name first.
            score = (2000 if matches(name) else 1000) - rank
            shown = self._shown(name).append(f"\n{self._shown(about[:200])}", "not bold dim")
            yield Hit(score, shown, go, name)
