"""`pgterm bench`."""

import argparse

from pgterm.config import OPTIONS
from pgterm.ui import output
from pgterm.ui.options import Parser
from pgterm.ui.words import count

_COLUMNS = "{:<26} {:>7} {:>16} {:>8} {:>8}"


def add_bench_arguments(parser: Parser) -> None:
    parser.add_argument("--device", choices=OPTIONS["device"].choices, default="cpu")
    parser.add_threads()
    parser.add_json("the device and its rates")


def run_bench(arguments: argparse.Namespace) -> int:
    """Measure this machine's rates, and their share of its multiply-add peak. It saves nothing."""
    from pgterm.features.bench.cpu import rates
    from pgterm.kernels.compiler import cpu

    output.explain_compiling()
    if arguments.device == "cuda":
        return _on_gpu(arguments)
    if arguments.json:
        measured = [rate._asdict() for rate in rates(arguments.threads)]
        output.print_json({"cpu": cpu.NAME, "tiling": cpu.TILING.name, "rates": measured})
        return 0
    print(f"{cpu.NAME}, with {cpu.TILING.name} tiles")
    print(_COLUMNS.format("", "threads", "a second", "GFLOP/s", "of peak"), flush=True)
    for rate in rates(arguments.threads):
        speed = f"{count(rate.per_second)} {rate.unit:<7}"
        share = f"{rate.share_of_peak:.0%}"
        print(
            _COLUMNS.format(rate.name, rate.threads, speed, f"{rate.gflops:.1f}", share), flush=True
        )
    output.say("GFLOP/s counts the networks' multiply-adds, not the environment's arithmetic.")
    return 0


def _on_gpu(arguments: argparse.Namespace) -> int:
    from pgterm.training.hardware import require_cuda

    require_cuda()
    from pgterm.features.bench.cuda import rates
    from pgterm.kernels.cuda.driver import gpu

    if arguments.json:
        measured = [rate._asdict() for rate in rates(arguments.threads)]
        output.print_json({"gpu": gpu().facts.name, "rates": measured})
        return 0
    print(gpu().facts.name)
    for name, unit, per_second, beside, ratio in rates(arguments.threads):
        print(
            f"{name:<32}{count(per_second):>6} {unit + '/s':<10} {ratio:.3g} times {beside}",
            flush=True,
        )
    return 0
