"""`pgterm train`, `resume` and `envs`."""

import argparse
from pathlib import Path

from pgterm.config import OPTIONS, configure
from pgterm.config.resolve import say_if_meant_as_minibatch, tuned_settings
from pgterm.envs.catalogue import CATALOGUE
from pgterm.ui import output
from pgterm.ui.options import (
    IDLE_FLAGS,
    Parser,
    add_origin_options,
    add_run_options,
    options_from,
    origin_from,
    permit_from,
    whole_number,
)

_OWN_CODE = """an estimator of your own, in mine.py, for --estimator mine:clipped:
  import pgterm

  @pgterm.estimator(like="ppo")  # or critic=True, or nothing
  def clipped(batch, cap=1.0):  # --estimator-arg cap=2, or --vary cap=1,2
      errors = batch.rewards + batch.discount * batch.next_values - batch.values
      return batch.discounted_sum(errors.clip(-cap, cap), batch.discount * 0.95)

  It returns an advantage for each step, and may add the critic's targets. batch
  also has ends, observations, actions, log_probs, reward_to_go() and gae(decay).

an environment of your own, in mine.py: --env mine:Class, or mine:Id-v0"""


def add_train_arguments(parser: Parser) -> None:
    parser.usage = "pgterm train [options]"
    parser.epilog = _OWN_CODE
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    add_run_options(parser)
    add_origin_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the session's folder")
    parser.add_threads()
    parser.add_json("the log's lines as they are written")


def run_train(arguments: argparse.Namespace) -> int:
    """Train a policy and save the session. Long options take - or _."""
    given = options_from(arguments)
    config = configure(**origin_from(arguments).merged(given))
    say_if_meant_as_minibatch(config, given)
    for flags, reason in IDLE_FLAGS.items():
        if getattr(arguments, flags[0]) is not None:
            output.say(f"--{flags[0][2:].replace('-', '_')} has no effect: {reason}.")

    from pgterm.features.train.progress import drive
    from pgterm.runs.start import start

    return drive(lambda: start(config, arguments.out, arguments.threads), arguments)


def add_resume_arguments(parser: Parser) -> None:
    parser.add_session()
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "-n", "--n-iter", type=whole_number, metavar="TOTAL", help="a new length, in iterations"
    )
    length.add_argument(
        "--total-steps", type=whole_number, metavar="TOTAL", help="a new length, in steps"
    )
    parser.add_permit()
    parser.add_argument(
        "--device", choices=OPTIONS["device"].choices, help="default: the run's own"
    )
    parser.add_threads()
    parser.add_json("the header, then the log's new lines as they are written")


def run_resume(arguments: argparse.Namespace) -> int:
    """Continue a stopped, killed or finished session, to the same bits as an unbroken run."""
    from pgterm.features.train.progress import drive
    from pgterm.runs.resume import resume

    names = "n_iter", "total_steps", "threads", "device"
    options = {name: getattr(arguments, name) for name in names}
    options["permit"] = permit_from(arguments)
    return drive(lambda: resume(arguments.session, **options), arguments)


def add_envs_arguments(parser: Parser) -> None:
    parser.add_json("the list")


def run_envs(arguments: argparse.Namespace) -> int:
    """List the environments that pgterm knows by name. Any other Gymnasium id trains too."""
    tuned = tuned_settings()
    listing = [
        {
            "id": entry.id,
            "stepper": entry.simulator,
            "inputs": entry.inputs,
            "actions": str(entry.actions),
            "time_limit": entry.time_limit,
            "solved": entry.solved,
            "tuned": entry.id in tuned,
            "summary": entry.summary,
        }
        for entry in CATALOGUE.values()
    ]
    if arguments.json:
        output.print_json(listing)
        return 0
    rows = []
    for row in listing:
        row["tuned"] = "yes" if row["tuned"] else "no"
        del row["summary"]
        rows.append(["-" if value is None else str(value) for value in row.values()])
    heading = "id", "stepper", "inputs", "actions", "limit", "solved", "tuned"
    output.print_table(heading, rows, right="inputs,limit,solved")
    output.say("Any other Gymnasium id works too, and so does your own: --env module:Id.")
    return 0
