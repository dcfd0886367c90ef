"""HalfCheetah's physics alone: eight simulations in mujoco.batch.Batch, under random actions."""

import json
import time
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from mujoco.batch import Batch

SIMULATIONS, EPISODES, LENGTH = 8, 15, 1000

path = Path(gymnasium.__file__).parent / "envs/mujoco/assets/half_cheetah.xml"
batch = Batch(mujoco.MjModel.from_xml_path(str(path)), SIMULATIONS, nthread=1)
controls = batch.bind("ctrl")
# As an untrained policy draws them.
actions = np.random.default_rng(0).normal(size=(EPISODES, LENGTH, *controls.shape)).clip(-1, 1)
started = time.perf_counter()
for episode in actions:
    batch.reset()
    for action in episode:
        controls[:] = action
        batch.step(nstep=5)
steps = SIMULATIONS * EPISODES * LENGTH
print(json.dumps({"env_steps": steps, "wall_s": time.perf_counter() - started}))
