"""Answering a request: for a subcommand, or as the TUI's worker process."""

import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from pgterm.cli import output
from pgterm.cli.compiling import explain_compiling
from pgterm.errors import RunError, UsageError, notices_to
from pgterm.kernels.cache import compile_listeners
from pgterm.reports.messages import Answer, Done, Notice, Progress, Request

# By each request's tag. Each module has `answer(request)`, and is imported only when asked.
_ANSWERED_BY = {
    "play": "pgterm.learn.playing",
    "inspect": "pgterm.studies.inspector.answer",
    "exact": "pgterm.studies.variance.exact",
    "measure": "pgterm.studies.variance.measured",
    "continuing": "pgterm.studies.variance.continuing",
}


def _answer(request: Request) -> Iterator[Answer]:
    module = importlib.import_module(_ANSWERED_BY[str(request.__struct_config__.tag)])
    yield from module.answer(request)


def print_answer(request: Request, in_words: Callable[[Any], str] | None) -> None:
    """Each record as `in_words` puts it, or as a line of JSON."""
    explain_compiling()
    with output.results_only() as results, output.ProgressLine() as progress:
        for record in _answer(request):
            if isinstance(record, Progress):
                progress.show_progress(record)
                continue
            progress.clear()
            print((in_words or output.json_line)(record), file=results, flush=True)


def serve() -> None:
    """Read a request from each line of stdin, and write its answer's lines, ending with Done."""
    with output.results_only() as results:

        def send(record: Answer) -> None:
            print(output.json_line(record), file=results, flush=True)

        compile_listeners[:] = [lambda _: send(Progress("Compiling kernels for this CPU"))]
        with notices_to(lambda text: send(Notice(text))):
            for line in sys.stdin:
                try:
                    for record in _answer(msgspec.json.decode(line, type=Request)):
                        send(record)
                except (UsageError, RunError) as error:
                    send(Done(str(error).encode(errors="replace").decode()))
                else:
                    send(Done())


if __name__ == "__main__":
    serve()
