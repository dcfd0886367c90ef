"""The runs' states on the device, and their snapshots, which are read back only on demand."""

import math

import numpy as np

from pgterm.envs.environment import Environment
from pgterm.errors import RunError
from pgterm.kernels.arrays import Floats
from pgterm.kernels.cuda.compiling import Launch
from pgterm.kernels.cuda.driver import DeviceArray, GpuError, Stream, gpu, zeros
from pgterm.kernels.cuda.intrinsics import THREADS
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import COPY, PROGRESS, ROLES, Copies, State, snapshot
from pgterm.store.checkpoints import Arrays
from pgterm.training.cuda.networks import ROLE_NAMES, NetworkRows, New

# Where a checkpoint's arrays lie among the device's.
_OF_COPIES = {
    "lane_episodes": "episode",
    "lane_ages": "age",
    "lane_returns": "total",
    "lane_discounted_returns": "discounted",
}
_OF_MOMENTS = {"observation_moments": slice(-1), "return_moments": slice(-1, None)}


class States:
    """A row for each run, and then `snapshot_rows` more for each."""

    def __init__(
        self,
        layout: Layout,
        env: Environment,
        copies: int,
        runs: int,
        snapshot_rows: int,
        new: New = zeros,
    ) -> None:
        assert env.numbers_of
        rows = runs * (1 + snapshot_rows)
        numbers = env.numbers_of(env.new_states(1))
        self._networks = NetworkRows(layout, rows, new)
        simulations = new(rows, copies, numbers.shape[1], dtype=numbers.dtype)
        self.arrays = State(
            networks=self._networks.arrays,
            copies=Copies(new(rows, copies, dtype=COPY), simulations),
            progress=new(rows, dtype=PROGRESS),
            running_moments=new(rows, 3, env.spaces.inputs + 1, dtype=np.float64),
        )
        self.free_snapshot_rows = [list(range(runs + run, rows, runs)) for run in range(runs)]
        self._reading = gpu().new_stream(self)

    def snapshot_launch(self, settings: DeviceArray) -> Launch:
        """The launch that copies each run's row to the snapshot row that its settings name."""
        networks, copies, progress, running_moments = self.arrays
        arrays = [networks.parameters[role] for role in ROLES]
        arrays += [networks.moments[role] for role in ROLES]
        arrays += [networks.scalers, *copies, progress, running_moments]
        words = [x.view((len(x), x.nbytes // len(x) // 4), np.uint32) for x in arrays]
        blocks = min(math.ceil(max(x.shape[1] for x in words) / (64 * THREADS)), 128)
        return snapshot.on((blocks, len(words), len(settings)), settings, tuple(words))

    def write(self, row: int, saved: Arrays, scaler: Floats, stream: Stream) -> None:
        """Set a row to a trainer's state."""
        state = self.arrays
        progress = np.zeros(1, PROGRESS)
        for role, name in enumerate(ROLE_NAMES):
            if name in saved:
                self._networks.write(row, role, saved, stream)
                progress["adam_steps"][0, role] = saved[f"{name}_adam_steps"][0]
        progress["env_steps"] = saved["counts"][1]
        progress["kl_penalty"] = saved.get("kl_penalty", 0)
        places = np.zeros(state.copies.places.shape[1], COPY)
        for name, field in _OF_COPIES.items():
            places[field] = saved.get(name, 0)
        moments = np.zeros(state.running_moments.shape[1:])
        for name, columns in _OF_MOMENTS.items():
            moments[:, columns] = saved.get(name, 0)
        state.progress[row].write(progress, stream)
        state.copies.places[row].write(places, stream)
        state.running_moments[row].write(moments, stream)
        state.networks.scalers[row].write(scaler, stream)
        if "lane_states" in saved:
            state.copies.states[row].write(saved["lane_states"], stream)

    def read(self, row: int) -> Arrays:
        """Every array that a state may have, but for its counts."""
        state = self.arrays
        stream = self._reading
        found = Arrays()
        progress = state.progress[row].read(stream)
        places = state.copies.places[row].read(stream)
        moments = state.running_moments[row].read(stream)
        for role, adam_steps in enumerate(progress["adam_steps"]):
            found |= self._networks.read(row, role, adam_steps, stream)
        found |= {name: moments[:, columns].copy() for name, columns in _OF_MOMENTS.items()}
        found |= {name: places[field].copy() for name, field in _OF_COPIES.items()}
        found["kl_penalty"] = progress["kl_penalty"].reshape(1)
        found["lane_states"] = state.copies.states[row].read(stream)
        return found


class HeldState:
    """A snapshot in one of its run's spare rows, which is free again once nothing refers to it."""

    __slots__ = ("_free", "_names", "_states", "counts", "snapshot_row")
    counts: tuple[int, int, int]  # iterations, training steps and evaluation steps

    def __init__(self, states: States, run: int, names: list[str]) -> None:
        self._states = states
        self._names = names
        self._free = states.free_snapshot_rows[run]
        self.snapshot_row = self._free.pop()

    def __del__(self) -> None:
        self._free.append(self.snapshot_row)

    def __call__(self) -> Arrays:
        try:
            found = self._states.read(self.snapshot_row)
        except GpuError as error:
            raise RunError(f"the GPU's state cannot be read: {error}") from error
        found["counts"] = np.array(self.counts, np.int64)
        return {name: found[name] for name in self._names}
