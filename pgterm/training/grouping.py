"""Which runs a GPU can train together. This loads no Numba, so that a scheduler can ask."""

from collections.abc import Hashable
from typing import Any

from pgterm.config import RunConfig
from pgterm.config.layers import read_layers
from pgterm.config.permits import Permit
from pgterm.envs.catalogue import CATALOGUE

_ON_GPU = ("classic", "robot", "table")
_DESCENDING = ("gradient-step", "clipped-epochs", "penalised-epochs")


def shape_of(config: RunConfig) -> Hashable | None:
    """What the runs of a group have in common, or None if this one cannot join any.

    It is all that decides a kernel or the size of an array. The rest may differ from run to run.
    """
    entry = CATALOGUE.get(config.env)
    if config.device != "cuda" or not entry or Permit.of(config).imports():
        return None
    if entry.family not in _ON_GPU or (config.stepper or entry.simulator) != "compiled":
        return None
    if config.method.update_rule not in _DESCENDING:
        return None
    if config.env_args and entry.family != "table":
        return None
    if config.layers and any(kind != "dense" for kind, *_ in read_layers(config.layers)):
        return None
    task = config.env, repr(config.env_args), config.ep_len, config.raw_actions, config.action_masks
    copies = config.method.has_fixed_batches, config.copies
    batch = config.batch_size, config.eval_batch_size, config.group, config.steps_in_a_pass
    network = config.n_layers, config.layer_size, config.layers, config.activation, config.tf32
    return task, copies, batch, network


def joins_groups(config: RunConfig, env: Any) -> bool:
    """Whether a run is trained in a group, given the Environment that its config opened."""
    return bool(env.runs_on_gpu and shape_of(config))
