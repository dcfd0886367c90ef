"""The GPU's memory, streams and events, through CUDA's driver."""

import ctypes
import functools
import math
import os
import weakref
from typing import Any, NamedTuple

import numpy as np
from numba import config
from numpy.typing import NDArray

SIMULATED = bool(config.ENABLE_CUDASIM)

Stream = Any
Event = Any

# With the usual 8 queues, a short kernel would wait behind another stream's long one.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


class GpuError(Exception):
    """The driver refused a call. After a kernel's fault, it refuses every one."""


class Facts(NamedTuple):
    """What decides how kernels are made and launched."""

    name: str
    compute_capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int  # the most that one block may have
    cuda_version: tuple[int, int]  # the newest that the driver can run


class Compiled(NamedTuple):
    """A kernel's code, with what the linker said of its registers and spills."""

    name: str
    ptx: str
    cubin: bytes
    report: str


class Gpu:
    """The first visible GPU. A call that takes a stream only queues its work there."""

    def __init__(self) -> None:
        from cuda.bindings import driver

        self._api: Any = driver
        self._context = None
        self._call("cuInit", 0)
        self._device = self._call("cuDeviceGet", 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", self._device)
        major, minor = divmod(self._call("cuDriverGetVersion"), 1000)
        self.facts = Facts(
            self._call("cuDeviceGetName", 256, self._device).split(b"\0")[0].decode(),
            (self._fact("COMPUTE_CAPABILITY_MAJOR"), self._fact("COMPUTE_CAPABILITY_MINOR")),
            self._fact("MULTIPROCESSOR_COUNT"),
            self._fact("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            (major, minor // 10),
        )

    def _call(self, name: str, *arguments: Any) -> Any:
        if self._context is not None:  # each thread has its own current context
            self._api.cuCtxSetCurrent(self._context)
        status, *results = getattr(self._api, name)(*arguments)
        if status == self._api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError("the GPU's memory is full")
        if status:
            raise GpuError(f"{name} gave {status.name}")
        return results[0] if results else None

    def _fact(self, name: str) -> int:
        attribute = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(self._call("cuDeviceGetAttribute", attribute, self._device))

    def _release_with(self, owner: object, release: str, handle: Any) -> None:
        weakref.finalize(owner, getattr(self._api, release), handle).atexit = False

    def free_bytes(self) -> float:
        return float(self._call("cuMemGetInfo"))

    def allocate(self, owner: object, size: int) -> int:
        """The address of that many zero bytes on the device, which last as long as their owner."""
        address = int(self._call("cuMemAlloc", size))
        self._release_with(owner, "cuMemFree", address)
        self._call("cuMemsetD8", address, 0, size)
        self._call("cuStreamSynchronize", 0)
        return address

    def pinned_bytes(self, size: int) -> NDArray[np.uint8]:
        """Host memory that the GPU can copy to and from while the host goes on."""
        address = int(self._call("cuMemAllocHost", size))
        memory = (ctypes.c_uint8 * size).from_address(address)
        self._release_with(memory, "cuMemFreeHost", address)
        return np.frombuffer(memoryview(memory), np.uint8)

    def copy(self, target: int, source: int, size: int, stream: Stream) -> None:
        self._call("cuMemcpyAsync", target, source, size, stream)

    def new_stream(self, owner: object, urgent: bool = False) -> Stream:
        apart = int(self._api.CUstream_flags.CU_STREAM_NON_BLOCKING)
        stream = self._call("cuStreamCreateWithPriority", apart, -1 if urgent else 0)
        self._release_with(owner, "cuStreamDestroy", stream)
        return stream

    def new_event(self, owner: object) -> Event:
        event = self._call("cuEventCreate", 0)
        self._release_with(owner, "cuEventDestroy", event)
        return event

    def mark(self, event: Event, stream: Stream) -> None:
        """Make the event happen once the stream has done all that it now holds."""
        self._call("cuEventRecord", event, stream)

    def hold_until(self, stream: Stream, event: Event) -> None:
        """Make the stream's later work wait for the event."""
        self._call("cuStreamWaitEvent", stream, event, 0)

    def has_happened(self, event: Event) -> bool:
        """Whether `wait_for` would return at once."""
        return bool(self._api.cuEventQuery(event)[0] != self._api.CUresult.CUDA_ERROR_NOT_READY)

    def wait_for(self, event: Event) -> None:
        self._call("cuEventSynchronize", event)

    def finish(self, stream: Stream) -> None:
        """Return once the stream is empty."""
        self._call("cuStreamSynchronize", stream)

    def seconds_between(self, first: Event, second: Event) -> float:
        return float(self._call("cuEventElapsedTime", first, second)) / 1000

    def load(self, compiled: Compiled, shared_bytes: int) -> Any:
        """A kernel that is ready to launch. More than 48 kB of shared memory must be asked for."""
        module = self._call("cuModuleLoadData", compiled.cubin)
        function = self._call("cuModuleGetFunction", module, compiled.name.encode())
        limit = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call("cuFuncSetAttribute", function, limit, shared_bytes)
        return function

    def launch(
        self,
        function: Any,
        grid: tuple[int, ...],
        threads: int,
        shared_bytes: int,
        stream: Stream,
        arguments: NDArray[np.int64],
    ) -> None:
        """Run a kernel on a grid of blocks, given the address of each of its arguments."""
        table = arguments.ctypes.data
        self._call("cuLaunchKernel", function, *grid, threads, 1, 1, shared_bytes, stream, table, 0)


class HostAsGpu(Gpu):
    """For Numba's simulator: memory is the host's, and work is done as soon as it is queued."""

    def __init__(self) -> None:
        self.facts = Facts("simulated", (7, 5), 1, 2**16, (13, 0))

    def free_bytes(self) -> float:
        return math.inf

    def allocate(self, owner: object, size: int) -> int:
        memory = np.zeros(size, np.uint8)
        weakref.finalize(owner, len, memory)  # which holds it until then
        return int(memory.ctypes.data)

    def pinned_bytes(self, size: int) -> NDArray[np.uint8]:
        return np.zeros(size, np.uint8)

    def copy(self, target: int, source: int, size: int, stream: Stream) -> None:
        ctypes.memmove(target, source, size)

    def has_happened(self, event: Event) -> bool:
        return True

    def seconds_between(self, first: Event, second: Event) -> float:
        return 0.0

    def _nothing(self, *_: Any, **__: Any) -> None:
        pass

    new_stream = new_event = mark = hold_until = wait_for = finish = _nothing


@functools.cache
def gpu() -> Gpu:
    return HostAsGpu() if SIMULATED else Gpu()


class DeviceArray:
    """A contiguous array on the GPU, of zeros at first. Kernels index it as NumPy would."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, address: int | None = None) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.address = address or gpu().allocate(self, max(self.nbytes, 1))
        self._base: DeviceArray | None = None

    def view(self, shape: tuple[int, ...], dtype: Any, offset: int = 0) -> "DeviceArray":
        """Another array on the same memory, from `offset` bytes on."""
        view = DeviceArray(shape, dtype, self.address + offset)
        view._base = self
        return view

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> "DeviceArray":
        return self.view(self.shape[1:], self.dtype, index * (self.nbytes // len(self)))

    def write(self, source: NDArray[Any], stream: Stream) -> None:
        """Copy a contiguous array to its start. A pinned one is read in stream order."""
        gpu().copy(self.address, source.ctypes.data, min(source.nbytes, self.nbytes), stream)

    def read_into(self, target: NDArray[Any], stream: Stream) -> None:
        """Copy its start to a contiguous array. A pinned one is filled in stream order."""
        gpu().copy(target.ctypes.data, self.address, min(target.nbytes, self.nbytes), stream)

    def read(self, stream: Stream) -> NDArray[Any]:
        """A copy on the host, as the stream's work so far leaves it."""
        copy = np.empty(self.shape, self.dtype)
        self.read_into(copy, stream)
        gpu().finish(stream)
        return copy


def zeros(*shape: int, dtype: Any = np.float32) -> Any:
    return DeviceArray(shape, dtype)


def uploaded(array: NDArray[Any], stream: Stream) -> Any:
    copy = DeviceArray(array.shape, array.dtype)
    copy.write(np.ascontiguousarray(array), stream)
    return copy


def pinned(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    """An uninitialised array on the host, for asynchronous copies."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    array: NDArray[Any] = gpu().pinned_bytes(size).view(dtype).reshape(shape)
    return array
