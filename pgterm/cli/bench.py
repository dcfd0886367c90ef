"""Measure this machine's rates, and their share of its multiply-add peak. It saves nothing."""

import argparse

from pgterm.cli import output
from pgterm.cli.parser import Parser
from pgterm.views.words import count

_COLUMNS = "{:<26} {:>7} {:>16} {:>8} {:>8}"


def add_arguments(parser: Parser) -> None:
    parser.add_threads()
    parser.add_json("the CPU and its rates")


def run(arguments: argparse.Namespace) -> int:
    from pgterm.cli.compiling import explain_compiling
    from pgterm.kernels import cpu
    from pgterm.studies.speed import rates

    explain_compiling()
    if arguments.json:
        measured = [rate._asdict() for rate in rates(arguments.threads)]
        output.print_json({"cpu": cpu.NAME, "tiling": cpu.TILING.name, "rates": measured})
        return 0
    print(f"{cpu.NAME}, with {cpu.TILING.name} tiles")
    print(_COLUMNS.format("", "threads", "a second", "GFLOP/s", "of peak"), flush=True)
    for rate in rates(arguments.threads):
        figures = f"{count(rate.per_second)} {rate.unit:<7}", f"{rate.gflops:.1f}"
        share = f"{rate.share_of_peak:.0%}"
        print(_COLUMNS.format(rate.name, rate.threads, *figures, share), flush=True)
    output.say("GFLOP/s counts the networks' multiply-adds, not the environment's arithmetic.")
    return 0
