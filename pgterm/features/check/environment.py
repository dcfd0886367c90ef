"""`pgterm check --env`: what training would make of an environment, with nothing saved."""

import contextlib

import msgspec

from pgterm.config import RunConfig
from pgterm.config.layers import spell_layers
from pgterm.errors import InterfaceFault, RunError, notices_to
from pgterm.jobs.messages import failed_with
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.runs.run import checked_environment
from pgterm.training.shapes import reading_of
from pgterm.training.trainer import Trainer


class EnvironmentReport(msgspec.Struct, tag="environment"):
    """What --json prints. With a `fault`, the figures after it are missing."""

    env: str
    remarks: list[str]
    fault: str | None = None
    inputs: int | None = None
    outputs: int | None = None
    continuous: bool | None = None
    means: int | None = None  # how many of the outputs are a continuous action's
    layers: str | None = None
    masked: bool | None = None
    time_limit: int | None = None
    stepper: str | None = None
    episodes: int | None = None  # these four are of an untrained policy
    mean_return: float | None = None
    mean_length: float | None = None
    steps_per_second: float | None = None
    info: list[str] = []


def check_environment(config: RunConfig) -> EnvironmentReport:
    """Open the environment as training does, and play one batch with an untrained policy."""
    remarks: list[str] = []
    try:
        with notices_to(remarks.append), contextlib.closing(env := checked_environment(config)):
            trainer = Trainer(config, env, ThreadPool(1))
            trainer.play(0, 1)  # so that no compiling is timed
            batch = trainer.collect()
    except (InterfaceFault, RunError) as error:
        return EnvironmentReport(config.env, remarks, failed_with(error).error)
    if env.spaces.picture:
        remarks.append(f"The observation is {reading_of(env.spaces)}.")
    if not batch.rollout.rewards.any():
        remarks.append("Every reward was 0. Nothing is learnt until some episode finds another.")
    return EnvironmentReport(
        config.env,
        remarks,
        inputs=env.spaces.inputs,
        outputs=env.spaces.outputs,
        continuous=bool(env.spaces.means),
        means=env.spaces.means,
        layers=spell_layers(trainer.policy.shape.hidden),
        masked=env.spaces.masked,
        time_limit=env.time_limit,
        stepper=env.simulator,
        episodes=len(batch.returns),
        mean_return=float(batch.returns.mean()),
        mean_length=float(batch.lengths.mean()),
        steps_per_second=len(batch.rollout.rewards) / batch.seconds,
        info=list(batch.info or ()),
    )
