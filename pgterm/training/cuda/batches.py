"""A batch that lies on the device, of which the host has only the figures for the log."""

import functools
import math
from typing import Any

import numpy as np

from pgterm.kernels.arrays import Floats
from pgterm.kernels.cuda import device, sums
from pgterm.kernels.cuda.device import THREADS, Scratch
from pgterm.kernels.cuda.sums import BLOCKS, COUNT, EPISODE_FIGURES
from pgterm.kernels.tape import CUT, Tape
from pgterm.training.batches import Batch, Episodes, checked_batch, spacing


class ResidentTape(Tape):
    """A tape of device arrays, which its collector's next batch overwrites."""

    @functools.cached_property
    def on_host(self) -> Tape:
        """A copy of the tape in host memory."""
        return Tape(*map(device.download, self))


class ResidentBatch(Batch):
    """Raises RunError, as `checked_batch` does, if any step must not be trained on."""

    tape: ResidentTape

    def __init__(self, tape: Tape, scratch: Scratch, purpose: str) -> None:
        self.tape, self.seconds, self.info, self._purpose = ResidentTape(*tape), 0.0, None, purpose
        steps, inputs = tape.observations.shape
        every, first = spacing(steps), BLOCKS * EPISODE_FIGURES
        rows = math.ceil(steps / every)
        out = scratch.take(first + rows * (inputs + tape.outputs.shape[1]))
        device.launch(sums.survey, BLOCKS, THREADS, tape, every, out)
        blocks, spaced = np.split(device.download(out), [first])
        self._blocks = blocks.reshape(BLOCKS, EPISODE_FIGURES)
        self._spaced = np.hsplit(spaced.reshape(rows, -1), [inputs])
        if self._blocks[:, sums.WORST_ENDING].max() > CUT:
            self.on_host()

    def on_host(self) -> Batch:
        """The whole batch, copied to host memory."""
        return checked_batch(self.tape.on_host, self.seconds, self._purpose)

    def episodes(self) -> Episodes | None:
        blocks = self._blocks[self._blocks[:, COUNT] > 0]
        if not (count := int(blocks[:, COUNT].sum())):
            return None
        mean, squares = sums.joined(blocks)
        least, greatest = blocks[:, sums.LEAST].min(), blocks[:, sums.GREATEST].max()
        figures: tuple[Any, ...] = mean, math.sqrt(squares / count), least, greatest
        return Episodes(count, int(blocks[:, sums.LENGTHS].sum()), *map(float, figures))

    def spaced_steps(self) -> tuple[Floats, Floats]:
        observations, outputs = (np.ascontiguousarray(each, np.float32) for each in self._spaced)
        return observations, outputs
