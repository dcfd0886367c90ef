"""Killing a run at a random moment. tests/robustness.py does it a hundred times."""

import functools
import time

import pgterm
from running import finish, launch, lines_in, results, wait_until

# Each takes a second or so, and PPO's copies stop in mid-episode.
RUNS = {
    "compiled": "--env Pendulum-v1 --estimator ppo -b 512 -n 150 --anneal-lr",
    "mujoco": "--env Hopper-v5 --stepper mujoco --estimator ppo-kl -b 128 -eb 40 -n 60",
    "gymnasium": "--env Acrobot-v1 --env-arg render_mode=null --estimator gae "
    "-b 90 -eb 0 --ep-len 45 -n 120",
}
# The long check goes through these too.
MORE_RUNS = {
    "planar": "--env Walker2d-v5 --estimator trpo -b 512 -n 60",
    "lander": "--env LunarLander-v3 --estimator ppo -b 256 -eb 40 -n 80",
    "table": "--env Taxi-v4 --estimator grpo -b 200 -eb 0 --ep-len 25 -n 100",
    "users-compiled": "--env compiled_envs:Dock --estimator ppo -b 256 -n 100",
    "workers": "--env small_envs:Unhurried-v0 --estimator ppo -b 256 -eb 0 -n 25",
}
EVERY_RUN = RUNS | MORE_RUNS


@functools.cache
def unbroken(stepper):
    assert finish(launch(f"train {EVERY_RUN[stepper]} --out unbroken-{stepper}")).status == 0
    return pgterm.load(f"unbroken-{stepper}").iterations


def kill_and_resume(stepper, folder, random):
    """Returns the status that the kill left, once the session has replayed and resumed."""
    whole = unbroken(stepper)
    trainer, lines = (
        launch(f"train {EVERY_RUN[stepper]} --out {folder}"),
        random.randint(1, len(whole) - 3),
    )
    wait_until(lambda: lines_in(folder) >= lines)
    time.sleep(random.uniform(0, whole[-1].wall_s / len(whole)))
    trainer.kill()
    finish(trainer)  # which waits for any worker too, as those share its stderr

    status = pgterm.load(folder).status()
    assert finish(launch(f"replay {folder}")).status == 0
    assert finish(launch(f"resume {folder} --env {EVERY_RUN[stepper].split()[1]}")).status == 0
    assert results(pgterm.load(folder).iterations) == results(whole)
    return status
