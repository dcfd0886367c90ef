"""Train a policy and save the session. Long options take - or _."""

import argparse
from pathlib import Path
from typing import Any

from pgterm.cli import output
from pgterm.cli.parser import Parser, for_argparse, number, whole_number
from pgterm.config import OPTIONS, RunConfig, configure, flag
from pgterm.config.resolve import DEFAULT_TARGET_KL, PPO_DEFAULTS, SWITCHES, users_of
from pgterm.config.spelling import key_value, spell
from pgterm.estimators import ESTIMATORS

# RunConfig's fields come in groups; these are the first of each.
_HEADINGS = {
    "env": "what to train",
    "n_iter": "how much",
    "discount": "advantages",
    "n_layers": "networks",
    "learning_rate": "updates",
    "num_envs": "PPO",
    "device": "running",
}
_METAVARS = {"env": "ID", "estimator": "NAME", "exp_name": "NAME"}

# The coursework's flags that change nothing here, and why.
_IDLE_FLAGS = {
    ("--no-gpu", "-ngpu"): "pgterm trains on the CPU",
    ("--which-gpu", "-gpu-id"): "pgterm trains on the CPU",
    ("--video-log-freq",): "pgterm records no video",
    ("--scalar-log-freq",): "pgterm logs every iteration",
}


def add_arguments(parser: Parser) -> None:
    parser.usage = "pgterm train [options]"
    add_run_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the session's folder")
    parser.add_threads()
    parser.add_json("the log's lines as they are written")


def add_run_options(parser: Parser) -> None:
    for name in OPTIONS:
        if name in _HEADINGS:
            group = parser.add_argument_group(_HEADINGS[name])
        group.add_argument(*OPTIONS[name].aliases, flag(name), dest=name, **_argument(name))
        if name == "estimator":
            group.add_argument(
                "--tuned",
                action="store_true",
                help="measured settings for this environment; other options override them",
            )

    group = parser.add_argument_group("the coursework's flags")
    group.add_argument(
        "-rtg", "--use-reward-to-go", action="store_true", help="in place of --estimator"
    )
    group.add_argument(
        "--use-baseline", action="store_true", help="likewise; with --gae-lambda, it means gae"
    )
    for flags in _IDLE_FLAGS:
        kind: dict[str, Any] = {"type": whole_number, "metavar": "N"}
        kind = {"action": "store_const", "const": True} if "--no-gpu" in flags else kind
        group.add_argument(*flags, dest=flags[0], help="accepted; it has no effect", **kind)


def _argument(name: str) -> dict[str, Any]:
    option = OPTIONS[name]
    if option.kind is dict:
        pair = for_argparse(key_value)
        return {"help": option.help, "type": pair, "action": "append", "metavar": "KEY=VALUE"}
    if option.kind is bool:
        switch = argparse.BooleanOptionalAction
        return {"help": _help(name), "action": switch, "default": None}
    choices = "|".join(option.choices) or ("N" if option.kind is int else "X")
    kind = {int: whole_number, float: number}.get(option.kind, str)
    return {"help": _help(name), "type": kind, "metavar": _METAVARS.get(name, choices)}


def _help(name: str) -> str:
    default, users = getattr(RunConfig(), name), users_of(name)
    notes = [] if default is None else [f"default {spell(default)}"]
    ppo = PPO_DEFAULTS | {"baseline_learning_rate": "as -lr"}
    notes += [f"with PPO, {spell(ppo[name])}"] if name in ppo else []
    notes += [f"with ppo-kl, default {DEFAULT_TARGET_KL}"] if name == "target_kl" else []
    notes += [f"only for {', '.join(users)}"] if len(users) <= 3 else []
    listing = f": {', '.join(ESTIMATORS)}" if name == "estimator" else ""
    return OPTIONS[name].help + listing + (f" ({'; '.join(notes)})" if notes else "")


def options_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """What was given, as `configure` takes it."""
    options = {name: getattr(arguments, name) for name in OPTIONS}
    options["env_args"] = dict(options["env_args"] or ()) or None
    switches = {name: True for name in SWITCHES if getattr(arguments, name)}
    return {name: value for name, value in options.items() if value is not None} | switches


def run(arguments: argparse.Namespace) -> int:
    config = configure(**options_from(arguments))
    for flags, reason in _IDLE_FLAGS.items():
        if getattr(arguments, flags[0]) is not None:
            output.say(f"--{flags[0][2:].replace('-', '_')} has no effect: {reason}.")

    from pgterm.cli.driving import drive
    from pgterm.learn.run import start

    return drive(lambda: start(config, arguments.out, arguments.threads), arguments)
