"""import-linter holds the layers. Within each, no files may import each other in a circle."""

import ast
import graphlib

from running import TESTS


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{each.name}" for each in node.names)


def test_no_files_import_each_other_in_a_circle():
    graph = {}
    for folder, package in (("pgterm", "pgterm"), ("kernels", "pgterm.kernels")):
        root = TESTS.parent / folder
        for file in root.rglob("*.py"):
            name = ".".join([package, *file.relative_to(root).with_suffix("").parts])
            graph[name] = set(imported_by(file))
    order = list(graphlib.TopologicalSorter(graph).static_order())  # a circle raises CycleError
    assert order.index("pgterm.ui.tui.shell") < order.index("pgterm.app")
