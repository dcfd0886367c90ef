"""RunConfig. The command line's flags, the checks and the log's header all derive from it."""

from dataclasses import dataclass, replace
from types import UnionType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from pgterm.estimators import ESTIMATORS, Estimator

MOST_STEPS = 10**15
LARGEST_BATCH = 10**8

# Past its horizon, an annealed run goes on at this share of its first learning rate.
RATE_PAST_HORIZON = 0.1


@dataclass(frozen=True)
class Option:
    help: str
    aliases: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    kind: type = str


def _about(help: str, *aliases: str, choices: tuple[str, ...] = ()) -> Option:
    return Option(help, aliases, choices=choices)


def _within(least: float, most: float, help: str, *aliases: str) -> Option:
    return Option(help, aliases, limits=(least, most))


class RunConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a run's results depend on. Make one with `configure`."""

    env: Annotated[str, _about("an environment's id, or module:Id", "--env-name")] = "CartPole-v1"
    env_args: Annotated[dict[str, Any], _about("passed to the environment; repeatable")] = {}
    estimator: Annotated[str, _about("how credit is assigned", choices=tuple(ESTIMATORS))] = (
        "reinforce"
    )
    seed: Annotated[int, _within(0, 2**63 - 1, "decides every random draw")] = 1
    exp_name: Annotated[str | None, _about("a name for the session")] = None

    n_iter: Annotated[int | None, _within(1, 10**9, "iterations to train for", "-n")] = 200
    total_steps: Annotated[int | None, _within(1, MOST_STEPS, "steps to train for, not -n")] = None
    target: Annotated[
        float | None, _within(-1e30, 1e30, "stop once fresh episodes confirm this mean return")
    ] = None
    batch_size: Annotated[int, _within(1, LARGEST_BATCH, "steps per iteration", "-b")] = 1000
    eval_batch_size: Annotated[
        int, _within(0, LARGEST_BATCH, "evaluation steps per iteration; 0 for none", "-eb")
    ] = 400
    ep_len: Annotated[int | None, _within(1, 10**7, "time limit, in place of the usual one")] = None
    time_limit: Annotated[
        str, _about("what a time limit means to the critic", choices=("bootstrap", "terminal"))
    ] = "bootstrap"
    raw_actions: Annotated[bool, _about("neither scale nor clip actions to their bounds")] = False
    action_noise_std: Annotated[
        float, _within(0, 1e6, "Gaussian noise added to each continuous action")
    ] = 0.0

    discount: Annotated[float, _within(0, 1, "gamma")] = 1.0
    gae_lambda: Annotated[float, _within(0, 1, "GAE's lambda")] = 0.95
    n_step: Annotated[int, _within(1, 10**7, "rewards before the critic takes over")] = 5
    normalize_advantages: Annotated[bool, _about("centre and rescale each batch's", "-na")] = False
    normalize_observations: Annotated[bool, _about("by their running mean and spread")] = False
    normalize_rewards: Annotated[bool, _about("by the running spread of returns")] = False

    n_layers: Annotated[int, _within(0, 64, "hidden layers; 0 is linear", "-l")] = 2
    layer_size: Annotated[int, _within(1, 8192, "units in each hidden layer", "-s")] = 64
    activation: Annotated[str, _about("of hidden units", choices=("tanh", "relu"))] = "tanh"
    init: Annotated[str, _about("the first weights", choices=("uniform", "orthogonal"))] = "uniform"
    log_std_init: Annotated[float, _within(-20, 20, "a Gaussian policy's first log-std")] = 0.0

    learning_rate: Annotated[float, _within(0, 1e6, "the policy's step size", "-lr")] = 5e-3
    baseline_learning_rate: Annotated[float, _within(0, 1e6, "the critic's", "-blr")] = 5e-3
    baseline_gradient_steps: Annotated[
        int, _within(1, 10**5, "the critic's steps per iteration", "-bgs")
    ] = 5
    anneal_lr: Annotated[bool, _about("lower both step sizes in a line towards 0")] = False
    anneal_horizon: Annotated[
        int | None, _within(1, MOST_STEPS, "where they reach 0, if not at the run's end")
    ] = None
    entropy_bonus: Annotated[float, _within(0, 1e6, "the weight of the policy's entropy")] = 0.0
    max_grad_norm: Annotated[float, _within(0, 1e30, "clip each network's; 0 for never")] = 0.0

    num_envs: Annotated[int, _within(1, 65536, "lanes that share the batch equally")] = 8
    epochs: Annotated[int, _within(1, 1000, "passes over each batch")] = 10
    minibatches: Annotated[int, _within(1, 65536, "steps in each pass")] = 8
    clip: Annotated[float, _within(1e-6, 100, "how far the ratio may move from 1")] = 0.2
    value_clip: Annotated[
        float, _within(0, 1e30, "the same for the critic's values, as in CleanRL; 0 for none")
    ] = 0.0
    target_kl: Annotated[
        float | None, _within(1e-9, 1e6, "the KL that ppo stops past, or ppo-kl aims at")
    ] = None
    kl_penalty: Annotated[float, _within(1e-6, 1e6, "the penalty's first weight")] = 1.0

    device: Annotated[str, _about("where to train", choices=("cpu", "cuda"))] = "cpu"

    @property
    def method(self) -> Estimator:
        return ESTIMATORS[self.estimator]

    @property
    def bootstraps_at_time_limit(self) -> bool:
        """Undiscounted, a task that could go on for ever has no finite value to bootstrap from."""
        return self.method.bootstraps and self.time_limit == "bootstrap" and self.discount < 1

    @property
    def length(self) -> int:
        """How long the run is, in the unit of `position`."""
        return self.total_steps or self.n_iter or 1

    @property
    def length_flag(self) -> str:
        return flag("total_steps" if self.total_steps else "n_iter")

    def position(self, iterations: int, env_steps: int) -> int:
        """How far a run has come: in steps under --total-steps, otherwise in iterations."""
        return env_steps if self.total_steps else iterations


def _option(hint: Any) -> Option:
    annotation, option = get_args(hint)
    kind = get_args(annotation)[0] if isinstance(annotation, UnionType) else annotation
    return replace(option, kind=get_origin(kind) or kind)  # type: ignore[no-any-return]


OPTIONS = {
    name: _option(hint) for name, hint in get_type_hints(RunConfig, include_extras=True).items()
}


def flag(name: str) -> str:
    """An option's long flag."""
    return "--env-arg" if name == "env_args" else "--" + name.replace("_", "-")
