"""RunConfig. The command line's flags, the checks and the log's header all derive from it."""

from typing import Annotated, Any

import msgspec

from pgterm.config.layers import MOST_LAYERS, MOST_UNITS, read_layers
from pgterm.config.options import SEED_LIMITS, Option, options_of
from pgterm.config.plugins import Plugin
from pgterm.estimators import ESTIMATORS, Estimator

MOST_STEPS = 10**15
LARGEST_BATCH = 10**8


def _about(help: str, *aliases: str, **more: Any) -> Option:
    return Option(help, aliases=aliases, **more)


def _within(least: float, most: float, help: str, *aliases: str, **more: Any) -> Option:
    return Option(help, (least, most), aliases=aliases, **more)


class Parent(msgspec.Struct, frozen=True, omit_defaults=True):
    """The moment of another run at which a branch starts."""

    session: str
    updates: Annotated[int, msgspec.Meta(ge=0, le=10**9)]  # in that run's own log
    digest: str  # of its policy then
    # These two count from the first of its ancestors, so that random streams and schedules go on.
    iterations: Annotated[int, msgspec.Meta(ge=0, le=MOST_STEPS)]
    annealed: Annotated[int, msgspec.Meta(ge=0, le=MOST_STEPS)] = 0
    variant: str = ""  # a digest of its settings, which its other seeds share
    untrained_return: float | None = None  # where the first ancestor began, to judge a collapse by
    # The first ancestor's seed, which decides what the environment's constructor draws. Without
    # it, a branch starts with new copies of the environment.
    seed: Annotated[int, msgspec.Meta(ge=SEED_LIMITS[0], le=SEED_LIMITS[1])] | None = None


class RunConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a run's results depend on. Make one with `configure`."""

    env: Annotated[
        str,
        _about("an environment's id, or module:Id", "--env-name", metavar="ID", importable=True),
    ] = "CartPole-v1"
    env_args: Annotated[
        dict[str, Any], _about("passed to the environment; repeatable", flag="--env-arg")
    ] = {}
    wrappers: Annotated[
        list[str],
        _about(
            "wraps the environment, innermost first; repeatable",
            flag="--wrapper",
            metavar="'module:Name(KEY=VALUE)'",
            importable=True,
        ),
    ] = []
    estimator: Annotated[
        str,
        _about(
            "how advantages are estimated",
            choices=tuple(ESTIMATORS),
            metavar="NAME",
            importable=True,
        ),
    ] = "reinforce"
    estimator_args: Annotated[
        dict[str, Any], _about("passed to your own estimator; repeatable", flag="--estimator-arg")
    ] = {}
    seed: Annotated[int, _within(*SEED_LIMITS, "decides every random draw")] = 1
    exp_name: Annotated[str | None, _about("a name for the session", metavar="NAME")] = None

    n_iter: Annotated[int | None, _within(1, 10**9, "iterations to train for", "-n")] = 200
    total_steps: Annotated[int | None, _within(1, MOST_STEPS, "steps to train for, not -n")] = None
    target: Annotated[
        float | None, _within(-1e30, 1e30, "stop once fresh episodes confirm this mean return")
    ] = None
    batch_size: Annotated[int, _within(1, LARGEST_BATCH, "steps per iteration", "-b")] = 1000
    eval_batch_size: Annotated[
        int, _within(0, LARGEST_BATCH, "evaluation steps per iteration; 0 for none", "-eb")
    ] = 400
    eval_greedy: Annotated[bool, _about("evaluate the likeliest actions, not sampled ones")] = False
    ep_len: Annotated[int | None, _within(1, 10**7, "time limit, in place of the usual one")] = None
    time_limit: Annotated[
        str, _about("what a time limit means to the critic", choices=("bootstrap", "terminal"))
    ] = "bootstrap"
    raw_actions: Annotated[bool, _about("neither scale nor clip actions to their bounds")] = False
    action_masks: Annotated[
        bool,
        _about(
            "keep to the legal actions, which a task flags with 1 in info['action_mask'] or "
            "action_masks(), with an action's discrete parts end to end"
        ),
    ] = True
    action_noise_std: Annotated[
        float, _within(0, 1e6, "Gaussian noise added to each continuous action")
    ] = 0.0

    discount: Annotated[float, _within(0, 1, "gamma", label="γ", step=0.05)] = 1.0
    gae_lambda: Annotated[float, _within(0, 1, "GAE's lambda", label="λ", step=0.05)] = 0.95
    n_step: Annotated[int, _within(1, 10**7, "rewards before the critic takes over", label="n")] = 5
    group_size: Annotated[int, _within(2, 4096, "episodes that share each start")] = 8
    normalize_advantages: Annotated[
        bool, _about("standardise each batch's advantages", "-na", label="normalise")
    ] = False
    normalize_observations: Annotated[
        bool, _about("by their running mean and standard deviation")
    ] = False
    normalize_rewards: Annotated[
        bool,
        _about("by the running standard deviation of returns"),
    ] = False

    n_layers: Annotated[int, _within(0, MOST_LAYERS, "dense hidden layers; 0 is linear", "-l")] = 2
    layer_size: Annotated[int, _within(1, MOST_UNITS, "units in each of those", "-s")] = 64
    layers: Annotated[
        str | None,
        _about("in place of -l and -s: 256-128, gru64-64 or conv16k3s2-64", metavar="A-B"),
    ] = None
    activation: Annotated[str, _about("of dense layers", choices=("tanh", "relu"))] = "tanh"
    init: Annotated[str, _about("the first weights", choices=("uniform", "orthogonal"))] = "uniform"
    log_std_init: Annotated[float, _within(-20, 20, "a Gaussian policy's first log-std")] = 0.0

    learning_rate: Annotated[
        float, _within(0, 1e6, "the policy's step size", "-lr", label="-lr")
    ] = 5e-3
    baseline_learning_rate: Annotated[
        float,
        _within(0, 1e6, "the critic's step size", "-blr"),
    ] = 5e-3
    baseline_gradient_steps: Annotated[
        int, _within(1, 10**5, "the critic's steps per iteration", "-bgs")
    ] = 5
    schedule: Annotated[
        dict[str, str],
        _about(
            "move lr, blr, entropy-bonus, clip, gae-lambda or an option of your own estimator in "
            "a line over the run, as in lr=0.01..0.001; repeatable",
            metavar="OPTION=A..B",
        ),
    ] = {}
    anneal_lr: Annotated[bool, _about("short for --schedule lr=..0")] = False
    anneal_horizon: Annotated[
        int | None, _within(1, MOST_STEPS, "where schedules end, if not at the run's end")
    ] = None
    entropy_bonus: Annotated[float, _within(0, 1e6, "the weight of the policy's entropy")] = 0.0
    max_grad_norm: Annotated[float, _within(0, 1e30, "clip each network's; 0 for never")] = 0.0

    num_envs: Annotated[int, _within(1, 65536, "parallel environments that share a batch")] = 8
    epochs: Annotated[int, _within(1, 1000, "passes over each batch; with trpo, the critic's")] = 10
    minibatches: Annotated[int, _within(1, 65536, "steps in each pass")] = 8
    clip: Annotated[float, _within(1e-6, 100, "how far the ratio may move from 1")] = 0.2
    value_clip: Annotated[
        float, _within(0, 1e30, "the same for the critic's values, as in CleanRL; 0 for none")
    ] = 0.0
    target_kl: Annotated[
        float | None,
        _within(1e-9, 1e6, "the KL that ppo stops past, ppo-kl aims at or trpo keeps within"),
    ] = None
    kl_penalty: Annotated[float, _within(1e-6, 1e6, "the penalty's first weight")] = 1.0
    cg_iterations: Annotated[int, _within(1, 1000, "of conjugate gradients")] = 15
    cg_damping: Annotated[float, _within(1e-6, 1e6, "added to the Fisher matrix's diagonal")] = 0.1

    stepper: Annotated[
        str | None,
        _about(
            "the simulator; by default, the fastest", choices=("compiled", "mujoco", "gymnasium")
        ),
    ] = None
    device: Annotated[str, _about("where to train", choices=("cpu", "cuda"))] = "cpu"
    tf32: Annotated[bool, _about("let a GPU round factors to 10 bits, which is faster")] = False

    # These two follow from what the options name.
    plugin: Plugin | None = None
    parent: Parent | None = None

    @property
    def method(self) -> Estimator:
        return method_of(self.estimator, self.plugin)

    @property
    def is_known(self) -> bool:
        """False for a later pgterm's estimator, whose sessions still have curves to show."""
        if ":" in self.estimator:
            return bool(self.plugin and self.plugin.like in ESTIMATORS)
        return self.estimator in ESTIMATORS and not self.plugin

    @property
    def group(self) -> int:
        """How many episodes in a row of a training batch share a start."""
        return self.group_size if self.method.plays_groups else 1

    @property
    def copies(self) -> int:
        """How many copies of the environment share a batch. Whole episodes count as one copy."""
        return self.num_envs if self.method.has_fixed_batches else 1

    @property
    def passes(self) -> int:
        """How many times the policy's update goes over each batch."""
        return self.epochs if self.method.reuses_batch else 1

    @property
    def steps_in_a_pass(self) -> int:
        """How many minibatches a batch is cut into."""
        return self.minibatches if self.method.reuses_batch else 1

    def has_layer(self, kind: str) -> bool:
        return bool(self.layers and any(each[0] == kind for each in read_layers(self.layers)))

    @property
    def construction_seed(self) -> int:
        """The seed for what an environment's constructor draws, which is part of its task."""
        inherited = self.parent.seed if self.parent else None
        return self.seed if inherited is None else inherited

    @property
    def annealed_before(self) -> int:
        """How far along its schedules a branch begins."""
        return self.parent.annealed if self.parent else 0

    @property
    def bootstraps_at_time_limit(self) -> bool:
        """Whether the critic's value stands in for what a time limit cuts off.

        Undiscounted, a task that could go on for ever has no finite value to bootstrap from.
        """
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


OPTIONS = options_of(RunConfig)


def method_of(estimator: str, plugin: Plugin | None) -> Estimator:
    return plugin.as_estimator(estimator) if plugin else ESTIMATORS[estimator]


def flag(name: str) -> str:
    return OPTIONS[name].flag if name in OPTIONS else "--" + name.replace("_", "-")
