"""A trainer's state, set aside within the GPU's memory and fetched only for a checkpoint."""

from typing import Any

import numpy as np

from pgterm.errors import RunError
from pgterm.kernels.cuda import device, sums
from pgterm.kernels.cuda.device import THREADS, DeviceArray
from pgterm.stats.shortlist import SHORTLISTED
from pgterm.store.checkpoints import Arrays
from pgterm.training.collectors import actions_taken
from pgterm.training.devices import Snapshot

# A run holds its shortlist, the newest state and the one before, while it takes the next.
HELD = SHORTLISTED + 3


class Snapshots:
    """Copies a trainer's state within GPU memory, reusing the buffers of dropped snapshots."""

    def __init__(self) -> None:
        self._free: list[DeviceArray] = []
        self._words: dict[str, tuple[DeviceArray, DeviceArray]] = {}

    def take(self, state: dict[str, Any]) -> Snapshot:
        """Copy, by one launch, those of the arrays that lie on the device."""
        there = {name: x for name, x in state.items() if not isinstance(x, np.ndarray)}
        first = not self._words
        for name, array in there.items():
            if self._words.get(name, [None])[0] is not array:
                self._words[name] = array, array.ravel().view(np.uint32)
        words = [self._words[name][1] for name in there]
        if not self._free:
            size = sum(map(len, words))
            self._free += [device.empty(size, dtype=np.uint32) for _ in range(HELD if first else 1)]
        padded, buffer = (*words, *[words[0]] * (sums.MOST_COPIED - len(words))), self._free.pop()
        device.launch(sums.copy_words, (sums.BLOCKS, len(words)), THREADS, padded, buffer)
        return _Held(state, buffer, self._free)


class _Held:
    def __init__(self, state: dict[str, Any], buffer: DeviceArray, free: list[DeviceArray]) -> None:
        self._state, self._buffer, self._free = state, buffer, free

    def __del__(self) -> None:
        self._free.append(self._buffer)

    def __call__(self) -> Arrays:
        try:
            rest, state = device.download(self._buffer).view(np.uint8), dict(self._state)
        except Exception as error:  # after a fault, a GPU answers nothing more
            raise RunError(f"the GPU's state cannot be read: {error}") from error
        for name, array in self._state.items():
            if not isinstance(array, np.ndarray):
                own, rest = np.split(rest, [array.nbytes])
                state[name] = own.copy().view(array.dtype).reshape(array.shape)
        if "lane_actions" in state and state["lane_actions"].ndim == 3:
            state["lane_actions"] = actions_taken(state["lane_actions"], state["lane_ages"])
        return state
