"""A toy-text task on the compiled simulator, from Gymnasium's own table of its transitions."""

from typing import Any

import numpy as np

from pgterm.envs.environment import Spaces
from pgterm.kernels.envs import STATE_SIZE
from pgterm.kernels.envs.table import CELL, NUMBERS, Table
from pgterm.kernels.rollout.buffer import GOING, TERMINATED


def compiled_table(task: Any, spaces: Spaces, legal: Any) -> dict[str, Any]:
    """An Environment's parts. P[state][action] lists (probability, next state, reward, ended)."""
    most = max(len(outcomes) for row in task.P.values() for outcomes in row.values())
    table = np.zeros((4, len(task.P), task.action_space.n, most))
    for state, row in task.P.items():
        for action, outcomes in row.items():
            table[:, state, action, : len(outcomes)] = np.transpose(outcomes)
    probabilities, successors, rewards, terminated = table
    dynamics = Table(
        starts=np.cumsum(task.initial_state_distrib, dtype=np.float64),
        outcomes=probabilities.cumsum(axis=-1),
        successors=successors.astype(np.int64),
        rewards=rewards,
        endings=np.where(terminated, TERMINATED, GOING).astype(np.int64),
        legal=(np.ones(table.shape[1:3]) if legal is None else legal).astype(np.uint8),
    )
    return {
        "spaces": spaces._replace(one_hot=True),
        "dynamics": dynamics,
        "new_states": lambda count: np.zeros((count, STATE_SIZE), np.int64),
        "numbers_of": lambda states: states[:, : len(NUMBERS)],
        "are_states": lambda rows: set(rows[:, CELL].tolist()) <= task.P.keys(),
        "runs_on_gpu": True,
    }
