"""Which iteration is on show. A run can end in a tenth of a second, so it is paced."""

from dataclasses import dataclass

SECONDS_TO_UNFOLD = 8
_SLOWEST_PACE = 5  # iterations a second, at normal speed
_SPEEDS = (1 / 8, 16)


@dataclass
class Playhead:
    position: float = 0.0
    playing: bool = True
    speed: float = 1.0

    @property
    def shown(self) -> int:
        """How many iterations are on show."""
        return int(self.position)

    def advance(self, seconds: float, logged: int, expected: int) -> None:
        """Move on, but never past what the log holds."""
        pace = self.speed * max(expected / SECONDS_TO_UNFOLD, _SLOWEST_PACE) * self.playing
        self.position = min(self.position + pace * seconds, logged)

    def step(self, iterations: int, logged: int) -> None:
        self.playing = False
        self.position = min(max(self.shown + iterations, 1), logged)

    def change_speed(self, factor: float) -> None:
        self.speed = min(max(self.speed * factor, _SPEEDS[0]), _SPEEDS[1])
