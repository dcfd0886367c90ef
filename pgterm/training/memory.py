"""Refusing, before anything is compiled or written, a run that cannot fit in memory."""

import math

from pgterm.config import RunConfig
from pgterm.envs.catalogue import STEP_CAP
from pgterm.envs.environment import Environment, Spaces
from pgterm.errors import UsageError
from pgterm.kernels.nn.building import memory_size
from pgterm.kernels.nn.descent import chunk_count
from pgterm.kernels.nn.network import padded
from pgterm.kernels.nn.sequences import block_size, most_rows
from pgterm.kernels.nn.shape import Shape, affines, parameter_count
from pgterm.machine import memory_bytes
from pgterm.training.shapes import shapes

MOST_PARAMETERS = 50_000_000  # in one network; its checkpoints then stay within their limit


def _workspace_bytes(shape: Shape) -> int:
    """The size of the activations that one row leaves in a forward pass."""
    widths = [shape.inputs]
    for each in affines(shape):
        gates = 4 if each.kind in ("gates", "recurrence") else 1
        widths.append(gates * padded(each.gives[0]) * math.prod(each.gives[1:]))
    return 4 * sum(widths)


def check_size(config: RunConfig, spaces: Spaces) -> int:
    """The number of weights in both networks, if it is within the limit."""
    weights = [parameter_count(shape) for shape in shapes(config, spaces).values()]
    if max(weights) > MOST_PARAMETERS:
        remedy = "lower -s/--layer-size or -l/--n-layers"
        if config.layers or spaces.picture:
            remedy = "give --layers with fewer units, or longer strides"
        raise UsageError(
            f"the network would have {max(weights):,} parameters, past the limit of "
            f"{MOST_PARAMETERS:,}: {remedy}"
        )
    return sum(weights)


def longest_expected(config: RunConfig, env: Environment) -> int:
    """The steps to allow for in an episode. pgterm's own cap says nothing of how long they are."""
    return 0 if env.time_limit == STEP_CAP and not config.ep_len else env.time_limit


def check_fits(config: RunConfig, env: Environment) -> None:
    """Raise UsageError, naming the option to lower, if the run cannot fit in memory."""
    spaces = env.spaces
    # A batch may be held twice, as threads played it and in order, beside the scans' arrays.
    step = 2 * 4 * (2 * spaces.stored_size + spaces.outputs + spaces.action_size + 12) + 64
    shape = shapes(config, spaces)["policy"]
    memory = memory_size(shape)
    row = _workspace_bytes(shape)
    step += 5 * 4 * memory  # each network's, before each step and after it
    minibatches = config.steps_in_a_pass
    simulator = max(env.new_states(1).nbytes, 2**10) if env.simulator == "compiled" else 2**20
    vectors = 16 + chunk_count(config.batch_size, minibatches)  # as long as the weights
    longest = longest_expected(config, env)
    if config.method.update_rule == "trust-region":  # which keeps the batch's activations
        step += row
    # Each of two networks has values and deltas, on at least one thread.
    rows = most_rows(block_size(row // 4, memory), memory)
    workspaces = 4 * row * min(rows, config.batch_size + longest)
    networks = 4 * vectors * check_size(config, spaces) + workspaces
    needs = {
        "--group-size": (config.group - 1) * longest * step,
        "-b/--batch-size": config.batch_size * (step + 8 * config.passes),
        "-eb/--eval-batch-size": config.eval_batch_size * step,
        "--ep-len": longest * step,
        "--num-envs": config.copies * (4 * longest * spaces.action_size + simulator),
        "--minibatches": 2 * 64 * config.epochs * minibatches,
        "--layers" if config.layers or spaces.picture else "-s/--layer-size": networks,
    }
    if sum(needs.values()) > memory_bytes():
        raise UsageError(
            f"this run needs about {sum(needs.values()) / 1e9:,.1f} GB of memory, and there is "
            f"{memory_bytes() / 1e9:.1f} GB: lower {max(needs, key=lambda option: needs[option])}"
        )
