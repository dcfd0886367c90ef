"""Refusing a config that cannot run, with a message that names the option."""

from typing import Any

from pgterm.config.run import OPTIONS, RunConfig, flag
from pgterm.errors import UsageError

LONGEST_TEXT = 200
MOST_ENV_ARG_CHARACTERS = 100_000


def named(name: str) -> str:
    """An option as messages name it: with its short flag, if it has one."""
    short = [alias for alias in OPTIONS[name].aliases if not alias.startswith("--")]
    return "/".join([*short, flag(name)])


def limits_of(name: str) -> str:
    limits = OPTIONS[name].limits or ()
    return " to ".join(f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in limits)


def check_value(name: str, value: Any) -> None:
    option = OPTIONS[name]
    if value is None:
        return
    if option.choices and value not in option.choices:
        raise UsageError(f"{named(name)} must be one of {', '.join(option.choices)}, not {value!r}")
    if option.limits and not option.limits[0] <= value <= option.limits[1]:
        raise UsageError(f"{named(name)} must be from {limits_of(name)}, not {value}")
    if option.kind is str and not (0 < len(value) <= LONGEST_TEXT and value.isprintable()):
        raise UsageError(f"{named(name)} must be 1 to {LONGEST_TEXT} printable characters")


def check(config: RunConfig) -> None:
    """Raise UsageError unless every value is in range and they all fit together."""
    for name in OPTIONS:
        check_value(name, getattr(config, name))
    if len(repr(config.env_args)) > MOST_ENV_ARG_CHARACTERS:
        raise UsageError(f"--env-arg holds at most {MOST_ENV_ARG_CHARACTERS:,} characters in all")
    if (config.n_iter is None) == (config.total_steps is None):
        raise UsageError("give the run's length with either -n/--n-iter or --total-steps")
    if config.target is not None and not config.eval_batch_size:
        raise UsageError("--target needs evaluation: raise -eb/--eval-batch-size above 0")
    if config.anneal_lr != (config.anneal_horizon is not None):
        raise UsageError("--anneal-horizon has no effect without --anneal-lr: add that, or drop it")
    if config.method.is_ppo:
        _check_ppo(config)


def _check_ppo(config: RunConfig) -> None:
    size, lanes = config.batch_size, config.num_envs
    if size % lanes:
        raise UsageError(
            f"-b/--batch-size {size} does not divide into {lanes} equal lanes: "
            f"use -b {size + -size % lanes}, or change --num-envs"
        )
    if config.minibatches > size:
        raise UsageError(f"--minibatches must be at most the batch size, {size}")
    if config.method.update == "kl-penalty" and config.target_kl is None:
        raise UsageError("ppo-kl needs a --target-kl to aim at")
