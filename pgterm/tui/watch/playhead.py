"""Where on the x axis the viewer is. A run can end in a tenth of a second, so it is paced."""

from dataclasses import dataclass

SECONDS_TO_UNFOLD = 8
_SLOWEST_PACE = 5  # iterations a second, at normal speed
_SPEEDS = (1 / 8, 16)


def changed_speed(speed: float, factor: float) -> float:
    return min(max(speed * factor, _SPEEDS[0]), _SPEEDS[1])


@dataclass
class Playhead:
    position: float = 0.0
    revealed: float = 0.0  # what has been seen stays drawn, so going back reads it like a cursor
    playing: bool = True
    following: bool = False  # it keeps to the end, however fast that moves
    speed: float = 1.0

    def advance(self, seconds: float, logged: float, extent: float, iterations: float) -> None:
        """Move on, but never past what is logged. `extent` is the axis, in `iterations` steps."""
        if self.playing and self.following:
            self.follow(logged)
        elif self.playing:
            pace = extent / min(SECONDS_TO_UNFOLD, max(iterations, 1) / _SLOWEST_PACE)
            self.seek(min(self.position + self.speed * pace * seconds, logged), playing=True)

    def seek(self, position: float, playing: bool = False) -> None:
        self.position, self.playing, self.following = position, playing, False
        self.revealed = max(self.revealed, position)

    def follow(self, logged: float) -> None:
        self.seek(logged, playing=True)
        self.following = True

    def rewind(self) -> None:
        self.revealed = 0.0
        self.seek(0.0, playing=True)
