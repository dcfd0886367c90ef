"""A stand-in for an H100, on which the kernels' real PTX runs on the CPU, through gcc.

Importing this package installs it. It checks bounds, alignment and barriers. Blocks run one after
another, so it shows nothing of races between them, nor of time.
"""

import collections
import ctypes
import subprocess
import tempfile
import types
from pathlib import Path

import numpy as np
from numba.cuda import dispatcher
from numba.cuda.cudadrv import devices

from pgterm.kernels.compiler import cache, sharing
from pgterm.kernels.cuda import driver
from stand_in.ptx import translated

FAULTS = {1: "went out of bounds", 2: "has threads at different barriers", 4: "is misaligned"}
RUNTIME = Path(__file__).with_name("runtime.h")


def _built(source):
    """gcc's library for this C, which is kept beside the kernels."""
    name = cache.name_for("stand_in", (source, RUNTIME.read_text()))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")

        def build():
            flags = ["-O0", "-w", "-fwrapv", "-mfma", "-ffp-contract=off", "-shared", "-fPIC"]
            command = ["gcc", *flags, "-I", RUNTIME.parent, "-xc", "-", "-o", library, "-lm"]
            subprocess.run(command, input=source.encode(), check=True)
            return library.read_bytes()

        library.write_bytes(sharing.obtain(name, build))
        return ctypes.CDLL(str(library))


class StandIn(driver.HostAsGpu):
    """`counts` has the launches, copies and allocations. Without `runs_kernels`, it only counts."""

    def __init__(self):
        self.facts = driver.Facts("stand-in", (9, 0), 132, 227 * 1024, (13, 0))
        self.counts, self.loaded, self.runs_kernels = collections.Counter(), [], True
        self._sizes = {}

    def allocate(self, owner, size):
        self.counts["allocations"] += 1
        self._sizes[address := super().allocate(owner, size)] = size
        return address

    def copy(self, target, source, size, stream):
        self.counts["copies"] += 1
        super().copy(target, source, size, stream)

    def load(self, compiled, shared_bytes):
        self.loaded.append((compiled, shared_bytes))
        return types.SimpleNamespace(compiled=compiled, library=None)

    def launch(self, function, grid, threads, shared_bytes, stream, arguments):
        self.counts["launches"] += 1
        assert min(grid) > 0 and max(grid[1:]) < 2**16 and shared_bytes <= self.facts.shared_bytes
        if not self.runs_kernels:
            return
        function.library = function.library or _built(translated(function.compiled.ptx))
        words = np.frombuffer(ctypes.string_at(int(arguments[0]), 8 * len(arguments)), np.int64)
        # An array is two null pointers, its count, its item size and its address.
        arrays = [
            (address, address + count * size)
            for one, two, count, size, address in zip(*(words[i:] for i in range(5)), strict=False)
            if one == two == 0 and address > 2**20
        ]
        regions = np.array(arrays, np.int64)
        given = words.ctypes.data_as(ctypes.c_void_p), regions.ctypes.data_as(ctypes.c_void_p)
        fault = function.library.launch(*given, len(regions), *grid, threads, shared_bytes)
        assert not fault, f"{function.compiled.name[:80]} {FAULTS.get(fault, fault)}"


GPU = StandIn()
driver.Gpu = lambda: GPU
driver.gpu.cache_clear()
# numba-cuda asks which GPU it compiles device functions for.
_device = types.SimpleNamespace(compute_capability=GPU.facts.compute_capability)
dispatcher.get_current_device = lambda: _device
devices.get_context = lambda *_: types.SimpleNamespace(device=_device)
