"""Register tiles for the CPU that Numba compiles for."""

import os
import platform
from typing import NamedTuple

from llvmlite import binding
from numba import config

# A "vector" is 16 floats on every CPU; LLVM splits it over narrower registers. The layout of
# the weights and the order of every sum are therefore the same everywhere.
VECTOR = 16


class Tiling(NamedTuple):
    """Tile shapes that fill the registers without spilling."""

    name: str
    rows: int
    vectors: int
    single_row_vectors: int


TILINGS = {
    tiling.name: tiling
    for tiling in (
        Tiling("avx512", rows=4, vectors=4, single_row_vectors=4),  # 16 of 32 registers
        Tiling("avx2", rows=6, vectors=1, single_row_vectors=4),  # 12 of 16
        Tiling("neon", rows=4, vectors=1, single_row_vectors=4),  # 16 of 32
        Tiling("generic", rows=2, vectors=1, single_row_vectors=2),  # 8 of 16
    )
}

NAME: str = config.CPU_NAME or binding.get_host_cpu_name()
FEATURES: str = (
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES
)


def choose_tiling(machine: str, features: str) -> Tiling:
    """The widest tiling that these LLVM feature flags allow."""
    flags = set(features.split(","))
    if machine.lower() in ("arm64", "aarch64"):
        return TILINGS["neon"]
    if "+avx512f" in flags:
        return TILINGS["avx512"]
    return TILINGS["avx2" if {"+avx2", "+fma"} <= flags else "generic"]


# Any tiling is correct on any CPU, so PGTERM_TILING lets one machine test them all.
_forced = TILINGS.get(os.environ.get("PGTERM_TILING", ""))
TILING = _forced or choose_tiling(platform.machine(), FEATURES)
