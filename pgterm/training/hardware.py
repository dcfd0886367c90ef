"""Whether there is a GPU to train on, and what a log says of the hardware."""

import importlib
import platform

from pgterm.config import RunConfig
from pgterm.errors import UsageError, require_extra
from pgterm.kernels.compiler import cpu


def require_cuda() -> None:
    """Raise UsageError unless the cuda extra and a usable GPU are there."""
    require_extra("cuda", "numba_cuda", "--device cuda")
    from pgterm.training.cuda.readiness import check_gpu

    check_gpu()


def has_gpu() -> bool:
    try:
        require_cuda()
    except UsageError:
        return False
    return True


def describe(config: RunConfig) -> dict[str, str]:
    """The hardware that a run's bits depend on."""
    found = {"cpu": f"{platform.machine()} {cpu.NAME} {cpu.TILING.name}"}
    if config.device == "cuda":
        from pgterm.kernels.cuda.driver import gpu

        found["gpu"] = gpu().facts.name
        found["numba-cuda"] = importlib.import_module("numba_cuda").__version__
    return found
