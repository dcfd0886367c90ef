import os

import gymnasium
import msgspec
import numpy as np
import pytest

from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.gym.registry import find_spec
from pgterm.envs.mujoco_warnings import silence_mujoco
from pgterm.features.play import stills
from pgterm.features.play.scenery import scenery_of
from pgterm.features.play.view import draw_scene
from pgterm.ui.render import RenderContext

# Some are shown off their rest, where they say more.
POSES = {
    "CartPoleNoVel": [0, 0, -0.17, 0],
    "CartPole": [0, 0, 0.17, 0],
    "Pendulum": [0.7, 0],
    "Acrobot": [0.9, 0.9, 0, 0],
}


def drawn_afresh(id):
    silence_mujoco()
    env = gymnasium.make(find_spec(RunConfig(env=id))).unwrapped
    env.reset(seed=3)
    if pose := POSES.get(id.partition("-")[0]):
        env.state = np.array(pose)
    for _ in range(45 * id.startswith("LunarLander")):
        env.step(np.zeros(2) if env.continuous else 0)
    scene = scenery_of(env).draw(env, 2.0 if id == "LunarLander-v3" else 1.0)
    return rounded(msgspec.to_builtins(scene, enc_hook=float))


def rounded(value):
    if isinstance(value, list | tuple):
        return [*map(rounded, value)]
    return round(value, 3) if isinstance(value, float) else value


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_still_is_its_environments_picture():
    pytest.importorskip("Box2D")
    fresh = {id: drawn_afresh(id) for id in CATALOGUE}
    if os.environ.get("PGTERM_SNAPSHOTS") == "write":
        rows = (f'"{id}":{msgspec.json.encode(x).decode()}' for id, x in fresh.items())
        stills.FILE.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")
    room = RenderContext(40, 12)
    for id, scene in msgspec.convert(fresh, dict[str, stills.Scene]).items():
        saved, now = (np.array([*draw_scene(x, room).plain]) for x in (stills.stills()[id], scene))
        assert (saved != now).mean() < 0.02 < (saved != " ").mean() - 1 / 41, id
