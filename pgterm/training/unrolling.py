"""Taking a network through a batch in order of time, to find its memory at every step."""

from typing import NamedTuple

import numpy as np

from pgterm.kernels.arrays import Floats, Ints
from pgterm.kernels.nn.sequences import LONGEST, NO_MEMORY, Memory
from pgterm.kernels.rollout.buffer import GOING
from pgterm.store.checkpoints import Arrays
from pgterm.training.batches import Batch
from pgterm.training.models import Model


class Unrolled(NamedTuple):
    """A network's outputs at each step, and its memory before the step and after it."""

    outputs: Floats
    memory: Memory
    after: Floats

    def at_next_step(self, model: Model, batch: Batch, ends: Ints) -> Floats:
        """The outputs for the observations that follow these last steps of their episodes."""
        memory = Memory(self.after, NO_MEMORY.follows)
        return model.forward(batch.rollout.final_observations, ends, memory)


def unrolled(model: Model, batch: Batch, carried: Floats) -> Unrolled:
    """Run a network over a batch. Episodes under way start from their copies' `carried` memory."""
    rollout = batch.rollout
    rows = np.arange(len(rollout.rewards))
    if not model.network.memory:
        outputs, after = model.forward_with_states(rollout.observations, rows)
        return Unrolled(outputs, NO_MEMORY, after)

    lengths = np.diff(batch.ends, prepend=-1)
    starts = batch.ends + 1 - lengths
    before, after = np.zeros((2, len(rows), model.network.memory), np.float32)
    began_earlier = rollout.lengths[batch.ends] > lengths
    for start in starts[began_earlier]:
        before[start] = carried[start * len(carried) // len(rows)]

    sequence, step = np.divmod(rows - starts.repeat(lengths), LONGEST)
    memory = Memory(before, (step > 0).astype(np.uint8))
    outputs = np.empty((len(rows), model.shape.outputs), np.float32)
    for index in range(sequence.max() + 1):  # a long episode's sequences must go in turn
        some = np.flatnonzero(sequence == index)
        outputs[some], after[some] = model.forward_with_states(rollout.observations, some, memory)
        going = some[rollout.endings[some] == GOING]
        before[going + 1] = after[going]
    return Unrolled(outputs, memory, after)


class CriticsMemory:
    """Where the critic's memory stands in each copy. The collector keeps the policy's."""

    _NAME = "lane_critic_memories"

    def __init__(self, copies: int, size: int) -> None:
        self.carried = np.zeros((copies, size), np.float32)

    def move_on(self, through: Unrolled) -> None:
        """Go to the end of a batch."""
        if self.carried.size:
            length = len(through.after) // len(self.carried)
            self.carried = through.after[length - 1 :: length].copy()

    def state(self) -> Arrays:
        return {self._NAME: self.carried} if self.carried.size else {}

    def restore(self, saved: Arrays) -> None:
        self.carried = saved.get(self._NAME, self.carried)
