"""Gradient descent on every network of a group: all its epochs and minibatches in one launch.

A step is a list of tasks: each chunk of the minibatch gets its gradient, each slice of the
parameters gets its sum over the chunks, and each slice takes Adam's step. As on the CPU, blocks
claim tasks from a counter, and wait only for tasks that were claimed before. So any number of
blocks can serve a network, whether or not they all fit on the GPU at once, with the same result.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import cuda, int64

from pgterm.kernels.cuda.adam import adam_step_for, ordered_sum_for
from pgterm.kernels.cuda.compiling import Kernel, Launch
from pgterm.kernels.cuda.driver import gpu, zeros
from pgterm.kernels.cuda.forward import forward_pass_for, network_kernel
from pgterm.kernels.cuda.gradient import chunk_gradient_for
from pgterm.kernels.cuda.intrinsics import inline
from pgterm.kernels.cuda.layout import Layout
from pgterm.kernels.cuda.state import DESCENT, ROLES, GroupSamples, Networks, Workspace
from pgterm.kernels.nn.descent import REPORTED
from pgterm.kernels.nn.losses import MEASURES

MOST_CHUNKS = 192  # both networks' then fit on an H100 at once

_CHUNK_WORK = 150_000  # parameters times tiles, that a chunk should have
_MOST_TILES = 8  # in a chunk, while there could be more chunks
_SLICE_WORK = 48  # parameters for each thread, while there could be more slices
_MOST_PARTIALS = 2**28  # floats, for one network
_SPARE_MULTIPROCESSORS = 4  # for evaluation, which goes on beside the next descent
_CLAIMED, _FINISHED = range(2)  # a descent's counters of tasks
_ENDED = 2**48  # added to the finished tasks, to release every block


def blocks_at_once(layout: Layout) -> int:
    """How many blocks share a multiprocessor: as many as its registers and memory allow."""
    fitting = gpu().facts.shared_bytes // (4 * layout.shared_floats + 2048)
    return max(min(layout.most_blocks, fitting), 1)


def chunk_count(layout: Layout, minibatch: int) -> int:
    """How many chunks a minibatch of about this many rows is cut into, in a group of any size."""
    tiles = max(min(_CHUNK_WORK // layout.parameters, _MOST_TILES), 1)
    fitting = _MOST_PARTIALS // layout.parameters
    most = min(MOST_CHUNKS, _blocks_in_all(layout) // len(ROLES), fitting)
    return max(min(math.ceil(minibatch / (tiles * layout.rows)), most), 1)


def _slice_count(layout: Layout, chunks: int) -> int:
    """Enough slices of the parameters to keep the chunks' blocks busy, or more if they are many."""
    turns = math.ceil((layout.parameters + MEASURES) / layout.threads)
    return max(min(chunks, turns), min(math.ceil(turns / _SLICE_WORK), MOST_CHUNKS))


def _blocks_in_all(layout: Layout) -> int:
    return max(gpu().facts.multiprocessors - _SPARE_MULTIPROCESSORS, 1) * blocks_at_once(layout)


def _blocks_each(layout: Layout, runs: int, tasks: int) -> int:
    return max(min(_blocks_in_all(layout) // (runs * len(ROLES)), tasks), 1)


def new_workspace(
    layout: Layout, runs: int, minibatch: int, steps: int, new: Any = zeros
) -> Workspace:
    """Room for descents of at most that many steps."""
    chunks = chunk_count(layout, minibatch)
    roles = len(ROLES)
    slices = _slice_count(layout, chunks)
    blocks = runs * roles * _blocks_each(layout, runs, max(chunks, slices))
    return Workspace(
        descents=new(runs, roles, dtype=DESCENT),
        reports=new(runs, roles, steps, REPORTED, dtype=np.float64),
        partials=new(runs, roles, chunks, layout.total_floats),
        squares=new(runs, roles, slices, dtype=np.float64),
        scratch=new(blocks, layout.scratch_floats),
    )


def descend(
    layout: Layout,
    choices: tuple[int, ...],
    networks: Networks,
    samples: GroupSamples,
    room: Workspace,
) -> Launch:
    """The launch that makes each descent of the workspace."""
    runs, roles = room.descents.shape
    grid = len(room.scratch) // (runs * roles), roles, runs
    return _descent_kernel(layout, choices).on(grid, networks, samples, room)


@inline
def _next_task(descent: Any, last: int, chunks: int, slices: int) -> int:
    """Finish this block's last task, claim another, and wait for those that it depends on."""
    board = cuda.shared.array(1, int64)
    counters = descent.counters
    cuda.syncthreads()
    if cuda.gridDim.x == 1:
        return last + 1
    if cuda.threadIdx.x == 0:
        if last >= 0:
            cuda.threadfence()
            cuda.atomic.add(counters, _FINISHED, 1)
        task = cuda.atomic.add(counters, _CLAIMED, 1)
        step, index = divmod(task, chunks + 2 * slices)
        if step < descent.epochs * descent.minibatches:
            first_of_its_kind = task - (index if index < chunks else (index - chunks) % slices)
            finished = cuda.atomic.add(counters, _FINISHED, 0)
            while finished < first_of_its_kind:
                cuda.nanosleep(100)
                finished = cuda.atomic.add(counters, _FINISHED, 0)
            cuda.threadfence()
            if finished >= _ENDED:
                task += _ENDED
        board[0] = task
    cuda.syncthreads()
    return int(board[0])


@functools.cache
def _descent_kernel(layout: Layout, choices: tuple[int, ...]) -> Kernel:
    network = forward_pass_for(layout)
    chunk_gradient = chunk_gradient_for(layout, choices)
    sum_slice = ordered_sum_for(layout)
    adam_slice = adam_step_for(layout)

    def descend(networks: Networks, samples: GroupSamples, room: Workspace) -> None:
        role, run = cuda.blockIdx.y, cuda.blockIdx.z
        descent = room.descents[run, role]
        if not descent.epochs:
            return
        partials, squares = room.partials[run, role], room.squares[run, role]
        parameters, moments = networks.parameters[role, run], networks.moments[role, run]
        held = network.hold(parameters, room.scratch)
        chunks, slices = len(partials), len(squares)
        task = refreshed_at = -1
        while True:
            task = _next_task(descent, task, chunks, slices)
            step, index = divmod(task, chunks + 2 * slices)
            if task >= _ENDED or step >= descent.epochs * descent.minibatches:
                return
            if index < chunks:
                if refreshed_at != step:
                    network.refresh(held)
                    refreshed_at = step
                chunk_gradient(held, descent, samples, networks.scalers[run], step, index, partials)
            elif index < chunks + slices:
                sum_slice(partials, index - chunks, squares)
            else:
                index -= chunks + slices
                report = room.reports[run, role, step]
                gradient = partials[0]
                going_on = adam_slice(
                    descent, step, index, gradient, squares, parameters, moments, report
                )
                if not going_on:
                    if index == 0 and cuda.threadIdx.x == 0:  # which wrote the report
                        cuda.atomic.add(descent.counters, _FINISHED, _ENDED)
                    return

    return network_kernel(descend, layout, blocks_at_once(layout), choices)
