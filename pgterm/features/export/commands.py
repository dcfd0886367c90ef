"""`pgterm export`."""

import argparse
import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pgterm.config.spelling import updates_or_best
from pgterm.errors import UsageError, require_extra
from pgterm.features.compare.across import across_tasks, compare_each, read_scales
from pgterm.features.compare.choosing import chosen_curves, labelled, lag_of
from pgterm.features.compare.commands import add_curve_options, choice_from
from pgterm.features.compare.foreign.gathering import logs_named
from pgterm.features.compare.variants import read_logs
from pgterm.features.export import formats, tables
from pgterm.store import folders
from pgterm.store.files import export_to
from pgterm.store.housekeeping import session_holding
from pgterm.store.log import SessionLog
from pgterm.ui import output
from pgterm.ui.curves import picture
from pgterm.ui.dials import read_number
from pgterm.ui.options import Parser, for_argparse, permit_from
from pgterm.ui.words import printable

_FIGURES = ("png", "svg", "pdf")
_TABLES = {"md": tables.markdown, "tex": tables.latex}
_FORMATS = ("csv", "course", "tensorboard", "onnx", "toml", *_FIGURES, *_TABLES)
_SHORT_FORMATS = {"markdown": "md", "latex": "tex"}
_MOST_PANELS = 24
_SMALLEST, _LARGEST = 1.5, 30  # inches

# Each file's content is made only once all the paths are known to be free.
Planned = dict[Path, Callable[[], Iterable[bytes]]]


def add_export_arguments(parser: Parser) -> None:
    add_curve_options(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="PATH",
        help="a file; for tensorboard, or several course logs, a folder",
    )
    parser.add_argument(
        "--format",
        type=lambda word: _SHORT_FORMATS.get(word.lower(), word.lower()),
        choices=_FORMATS,
        help="default: by the ending of --out, and course for log.csv",
    )
    parser.add_argument(
        "--scores",
        action="store_true",
        help="for a figure or a CSV: the normalised scores across tasks, in place of the curves",
    )
    group = parser.add_argument_group("for a figure")
    group.add_argument("--title", help="default: the environment")
    group.add_argument("--xlabel", help="default: the axis")
    group.add_argument("--ylabel", help="default: the metric")
    group.add_argument(
        "--size", type=for_argparse(_inches), metavar="WxH", help="in inches, such as 3.25x2.5"
    )
    parser.add_argument(
        "--at",
        type=for_argparse(updates_or_best),
        metavar="K|best",
        help="for onnx: the policy after exactly K updates, or the best (default: the newest)",
    )
    parser.add_permit()
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser.add_json("the files written")


def run_export(arguments: argparse.Namespace) -> int:
    """Write runs as a CSV, TensorBoard's events, a figure or tables; or a policy, or settings."""
    out = Path(os.path.expanduser(arguments.out))  # noqa: PTH111
    ending = out.suffix.lower().lstrip(".")
    format = arguments.format or ("course" if out.name == "log.csv" else ending)
    if format not in _FORMATS:
        raise UsageError(
            "end --out with .csv, .png, .svg, .pdf, .md, .tex, .onnx or .toml, or give a --format"
        )
    if ending in _FIGURES and ending != format:
        raise UsageError(f"--out ends with .{ending}, but --format is {format}: change one")
    if arguments.at is not None and format != "onnx":
        raise UsageError("--at chooses the policy for an .onnx file: drop it")
    if format not in _FIGURES:
        drawing = [x for x in ("title", "xlabel", "ylabel", "size") if getattr(arguments, x)]
        if drawing or arguments.smooth > 1:
            option = drawing[0] if drawing else "smooth"
            raise UsageError(f"--{option} is for figures, not for {format}: drop it")
    if format in _TABLES or arguments.scores:
        planned = _statistics(arguments, out, format)
    elif arguments.normalize:
        raise UsageError("--normalize is for tables and --scores: add that, or drop it")
    elif format in _FIGURES:
        planned = _figure(arguments, out, format)
    else:
        planned = _data(arguments, out, format)
    for path in planned:
        if session := session_holding(path):
            raise UsageError(f"{path} is part of the session {session}: choose another --out")
        if os.path.lexists(path) and not arguments.force:
            raise UsageError(f"{path} exists: choose another --out, or replace it with --force")
    for path, content in planned.items():
        export_to(path, content())
    paths = [str(path) for path in planned]
    print(output.json_line(paths) if arguments.json else "\n".join(map(printable, paths)))
    return 0


def _inches(text: str) -> tuple[float, float]:
    with contextlib.suppress(ValueError):
        width, height = map(read_number, re.split("[x×*]", text.lower()))
        if min(width, height) >= _SMALLEST and max(width, height) <= _LARGEST:
            return width, height
    raise UsageError(f"give a width and a height from {_SMALLEST} to {_LARGEST} inches, as in 6x4")


def _figure(arguments: argparse.Namespace, out: Path, format: str) -> Planned:
    panels, axis, metric = chosen_curves(choice_from(arguments))
    if len(panels) > _MOST_PANELS:
        raise UsageError(f"a figure shows at most {_MOST_PANELS} environments, not {len(panels)}")
    from pgterm.ui.image_files import figure_bytes

    given = {"x_label": arguments.xlabel, "y_label": arguments.ylabel}
    title = ""  # above all the panels
    if len(panels) > 1:
        title = printable(arguments.title or "")
    else:
        given["title"] = arguments.title
    texts = {name: printable(text) for name, text in given.items() if text is not None}
    pictures = [
        picture(env, *panel, axis, metric, arguments.smooth) for env, panel in panels.items()
    ]
    shown = [each._replace(**texts) for each in pictures]  # type: ignore[arg-type]
    return {out: lambda: [figure_bytes(shown, format, arguments.size, title)]}


def _statistics(arguments: argparse.Namespace, out: Path, format: str) -> Planned:
    if format not in (*_TABLES, *_FIGURES, "csv"):
        raise UsageError(f"--scores is for figures and CSV, not for {format}: drop it")
    chosen = chosen_curves(choice_from(arguments))
    comparisons = compare_each(chosen, None)
    across = across_tasks(chosen, comparisons, read_scales(arguments.normalize))
    if format in _TABLES:
        lag = lag_of(curve for panel in chosen.panels.values() for curve in panel.tables)
        written = [
            _TABLES[format](table._replace(caption=f"{table.caption} {lag}".strip()))
            for table in tables.tables_of(comparisons, across, chosen.axis.label)
        ]
        return {out: lambda: ["\n".join(written).encode()]}
    if not across:
        raise UsageError("--scores needs a variant that has runs on several tasks")
    if format == "csv":
        return {out: lambda: [formats.scores_csv(across, comparisons)]}
    from pgterm.features.export.score_figure import score_figure

    title, x_label, y_label = (
        printable(text or "") for text in (arguments.title, arguments.xlabel, arguments.ylabel)
    )
    return {out: lambda: [score_figure(across, format, arguments.size, title, x_label, y_label)]}


def _data(arguments: argparse.Namespace, out: Path, format: str) -> Planned:
    names = labelled(arguments.runs)
    of_curves = [f"--{x}" for x in ("axis", "metric", "x", "y", "decimal") if getattr(arguments, x)]
    of_curves += ["NAME=" for label, _ in names if label]
    of_curves += ["another program's log" for _, name in names if logs_named(name)]
    if of_curves and format == "csv":
        curves = chosen_curves(choice_from(arguments))
        return {out: lambda: formats.curves_csv(curves)}
    if of_curves:
        raise UsageError(f"{of_curves[0]} is for figures and CSV, not for {format}: drop it")
    arguments.runs = [name for _, name in names]
    if format in ("onnx", "toml"):
        content = _of_one_session(arguments, format)
        return {out: lambda: [content]}
    logs = read_logs(folders.log_paths(arguments.runs))
    paths = [log.path for log in logs]
    if not paths:
        raise UsageError("none of those sessions has an iteration")
    if format == "csv":
        return {out: lambda: formats.tidy_csv(logs)}
    if format == "course":
        if out.suffix.lower() != ".csv":
            return _each(paths, out, "log.csv", formats.course_csv)
        if len(paths) > 1:
            raise UsageError(
                f"a course log holds one run, and there are {len(paths)}: make --out a folder"
            )
        return {out: lambda: [formats.course_csv(SessionLog(paths[0]))]}
    require_extra("tensorboard", "tensorboard", "--format tensorboard")
    return _each(paths, out, formats.EVENTS_FILE, formats.tensorboard_events)


def _of_one_session(arguments: argparse.Namespace, format: str) -> bytes:
    paths = folders.log_paths(arguments.runs)
    if len(paths) > 1:
        raise UsageError(
            f"a .{format} file holds one run, and there are {len(paths)}: name one. "
            "`pgterm sessions FOLDER` says which is best"
        )
    log = SessionLog(paths[0])
    if format == "toml":
        from pgterm.runs.origins import SessionOrigin, to_toml

        return to_toml(SessionOrigin(log).config).encode()
    require_extra("onnx", "onnx", "an .onnx file")
    from pgterm.features.export.onnx_policy import onnx_model
    from pgterm.runs.policy import saved_policy

    output.explain_compiling()
    with contextlib.redirect_stdout(sys.stderr):  # an environment may print
        model = onnx_model(saved_policy(log, permit_from(arguments), None, arguments.at))
    output.say("It acts as `play --greedy` does. Its inputs are:")
    for each in model.graph.input:
        output.say(f"  {each.name}: {each.doc_string}")
    return bytes(model.SerializeToString())


def _each(
    paths: Sequence[Path], out: Path, file: str, write: Callable[[SessionLog], bytes]
) -> Planned:
    """A folder for each session, named by as much of its path as tells it from the rest."""
    common = Path(os.path.commonpath([path.resolve().parent.parent for path in paths]))

    def place(path: Path) -> Path:
        name = path.resolve().parent.relative_to(common) if path.name == folders.LOG else path.stem
        return out / name / file

    def content(path: Path) -> list[bytes]:
        return [write(SessionLog(path))]

    return {place(path): functools.partial(content, path) for path in paths}
