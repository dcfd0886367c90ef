"""`pgterm check`."""

import argparse
import re
from collections.abc import Iterator
from inspect import isclass
from typing import TYPE_CHECKING, Any

from pgterm.config import configure
from pgterm.config.spelling import read_option
from pgterm.errors import UsageError
from pgterm.features.check.exercises import EXERCISES
from pgterm.ui import output
from pgterm.ui.options import Parser
from pgterm.ui.render import spelt_out
from pgterm.ui.words import count, counted, number, printable

if TYPE_CHECKING:
    from pgterm.features.check.environment import EnvironmentReport
    from pgterm.features.check.marking import Report

_MOST_NAMED = 6
_SIGNATURES = """signatures:
  --like discounted-return  function(rewards, gamma)
                            returns sum_t gamma^t r_t, once or at every step
  --like reward-to-go       function(rewards, gamma), or (rewards, gamma, dones)
                            returns sum_{u>=t} gamma^(u-t) r_u at each step t
  --like gae                function(rewards, values, dones, gamma, lam)
                            returns each step's advantage

dones[t] is 1 where step t is the last of its episode, and otherwise 0. values
has V(s_t) for each step, and may have one more, for the state after the last.
Lists and NumPy arrays both work, and parameters with the usual names may come
in any order, with next_values or last_value among them.

A method, as FILE:Class.method, gets a self with gamma and gae_lambda. CS 285's
estimate_advantage gets a critic too, in the signature of any year with GAE.

examples:
  pgterm check cs285/agents/pg_agent.py     every such function, by its name
  pgterm check mine.py:returns --like reward-to-go"""


def add_check_arguments(parser: Parser) -> None:
    parser.usage = "pgterm check FILE[:FUNCTION] [--like NAME] | pgterm check --env ID"
    parser.epilog = _SIGNATURES
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "function",
        nargs="?",
        metavar="FILE[:FUNCTION]",
        help="a Python file or module, and after a colon a function, Class or Class.method",
    )
    parser.add_argument(
        "--like",
        type=lambda name: name.lower().replace("_", "-"),
        choices=list(EXERCISES),
        metavar="NAME",
        help=f"what it should compute, if its name does not say: {', '.join(EXERCISES)}",
    )
    parser.add_argument("--env", metavar="ID", help="look at an environment instead")
    for flag, metavar in (("--env-arg", "KEY=VALUE"), ("--wrapper", "MODULE:NAME")):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help="as for train")
    parser.add_json("the report, on a line for each function")


def run_check(arguments: argparse.Namespace) -> int:
    """Check your own functions against their definitions. It exits with 1 if any differs."""
    if arguments.env and not (arguments.function or arguments.like):
        return _check_environment(arguments)
    if not arguments.function or arguments.env or arguments.env_arg or arguments.wrapper:
        raise UsageError("give a Python file, or FILE:FUNCTION; or else only an --env")
    with output.results_only() as results:
        reports = list(_reports(arguments.function, arguments.like))
        for index, report in enumerate(reports):
            both_agree = report.agrees and reports[index - 1].agrees
            if index and not arguments.json and not both_agree:
                print(file=results)
            _print(report, _about_function(report), arguments, results)
    return 0 if all(report.agrees for report in reports) else 1


def _reports(typed: str, like: str | None) -> Iterator["Report"]:
    """A report on the function that was named, or on each one of a file or a class."""
    from pgterm.features.check.finding import exercises_for, functions_in, module_of
    from pgterm.features.check.marking import Unsuited, mark

    def best_report(function: Any, name: str, likes: list[str]) -> "Report":
        return min((mark(function, name, each) for each in likes), key=lambda x: x.failed)

    named = re.fullmatch(r"(.+):([\w.]*)", typed)  # the colon of a drive is followed by a slash
    place, own = named.groups() if named else (typed, "")
    module = module_of(place)
    found: Any = module
    for part in filter(None, own.split(".")):
        found = getattr(found, part, None)
    if callable(found) and not isclass(found):
        if not (likes := [like] if like else exercises_for(own)):
            raise UsageError(f"add what it should compute: --like {' or '.join(EXERCISES)}")
        yield best_report(found, f"{place}:{own}", likes)
        return

    is_any_checked = False
    functions = functions_in(found, module) if isclass(found) or not own else ()
    for name, function in functions:
        if likes := [each for each in exercises_for(name) if like in (each, None)]:
            try:
                yield best_report(function, name, likes)
                is_any_checked = True
            except Unsuited as error:
                output.say(f"Not checked: {error}")
    if not is_any_checked:
        lacks = f"function whose name and parameters suit {like or 'a return or GAE'}"
        if own and not isclass(found):
            lacks = f"function {own!r}"
        names = [name for name, _ in functions_in(module, module) if not name.endswith("__")]
        written = " or ".join(f"{place}:{name}" for name in names[:_MOST_NAMED] or ["FUNCTION"])
        raise UsageError(f"{place} has no {lacks}: write {written}")


def _check_environment(arguments: argparse.Namespace) -> int:
    from pgterm.features.check.environment import check_environment

    given = {k: x for text in arguments.env_arg for k, x in read_option("env_args", text).items()}
    config = configure(env=arguments.env, env_args=given, wrappers=arguments.wrapper)
    output.explain_compiling()
    with output.results_only() as results:
        report = check_environment(config)
        _print(report, _about_environment(report), arguments, results)
    return 1 if report.fault else 0


def _print(record: Any, words: Iterator[str], arguments: argparse.Namespace, results: Any) -> None:
    if arguments.json:
        print(output.json_line(record), file=results, flush=True)
        return
    spelt = spelt_out if output.only_ascii(arguments.ascii) else str
    for line in words:
        print(printable(spelt(line)), file=results, flush=True)


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return value if isinstance(value, str) else f"{value + 0.0:.6g}"


def _about_function(report: "Report") -> Iterator[str]:
    if report.agrees:
        yield f"{report.function} agrees with {report.like} on all {report.cases} cases."
        if report.advice:
            yield report.advice
        return
    failed = f"{report.failed} of {report.cases} cases"
    yield f"{report.function} differs from {report.like} on {failed}."
    yield "The smallest:"
    rows = [*(report.input or {}).items(), ("expected", report.expected), ("got", report.got)]
    width = max(len(name) for name, _ in rows)
    yield from (f"  {name:<{width}}  {_shown(value)}" for name, value in rows)
    if report.mistake:
        yield f"This is a classic mistake: {report.mistake}."
    if report.advice:
        yield from report.advice.splitlines()


def _about_environment(report: "EnvironmentReport") -> Iterator[str]:
    if report.fault:
        yield f"{report.env} cannot train: {report.fault}"
    else:
        means = report.means or 0
        kinds = {"continuous action": means, "discrete action": (report.outputs or 0) - means}
        mask = ", under an action mask" if report.masked else ""
        yield f"{report.env} can train."
        inputs = counted(report.inputs or 0, "input")
        outputs = " and ".join(counted(number, kind) for kind, number in kinds.items() if number)
        speed = count(report.steps_per_second or 0)
        yield f"  policy      {inputs}, {outputs}{mask}"
        yield f"  layers      {report.layers}"
        yield f"  time limit  {report.time_limit:,} steps"
        yield f"  speed       {speed} steps/s, on the {report.stepper} simulator"
        yield (
            f"  untrained   a mean return of {number(report.mean_return)} in "
            f"{number(report.mean_length)} steps, over {counted(report.episodes or 0, 'episode')}"
        )
        if report.info:
            yield f"  info        {', '.join(report.info)}"
    yield from report.remarks
