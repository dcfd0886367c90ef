"""Numba's report on code that it cannot compile, cut from pages to a line."""

import re


def plain_report(error: Exception) -> str:
    """The whole report, without its colours."""
    return re.sub(r"\x1b\[\d*m", "", str(error))


def first_fault(error: Exception) -> str:
    """The user's line and the innermost cause, worded to follow a function's name."""
    report = plain_report(error)
    lines = (line.strip() for line in report.splitlines())
    cause = next((x for x in lines if x and not x.startswith("Failed in")), "").rstrip(".:")
    cause = re.sub(r"Unknown attribute '(\w+)' of type Module.*", r"it cannot use .\1", cause)
    cause = "no such call" if re.match("- Resolution|No implementation", cause) else cause
    places = [*re.finditer(r'File "([^"]+)", line (\d+):\n(?:.*\n)*?(.*)\n\s*\^', report)]
    place = next((x for x in places if not re.search(r"numba[/\\]", x[1])), None)
    where = f", at {place[1]}, line {place[2]}, `{place[3].strip()}`" if place else ""
    return f"{where}: {cause}"
