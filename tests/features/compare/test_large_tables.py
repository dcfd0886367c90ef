from pathlib import Path

import numpy as np
import pytest

from pgterm.errors import UsageError
from pgterm.features.compare.foreign import spreadsheets

ROWS = 3500


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_CELLS_IN_A_BLOCK", 1)


def read(rows):
    Path("log.csv").write_text("\n".join(["A title", "run;x;y", *rows]))
    sheet, _ = spreadsheets.find_header(Path("log.csv"), lambda row: "x" in row or None)
    return sheet.read([1, 2], [0], None)


def test_blocks_of_different_kinds_make_one_exact_table():
    values = np.random.default_rng(0).normal(size=ROWS) * np.logspace(-30, 30, ROWS)
    values[:1200] = np.arange(1200)  # so that the first block shows no decimal mark
    runs = ["01"] * 1500 + ["1"] * 1500 + ["01"] * 500
    cells = [repr(x).removesuffix(".0").replace(".", ",") for x in values.tolist()]
    cells[2500], values[2500] = "n/a", np.nan
    rows = [f"{run};{x};{y}" for x, (run, y) in enumerate(zip(runs, cells, strict=True))]
    rows[3100:3100] = ["", "Total;;5", "run;x;y"]
    (x, y), members, groups = read(rows)
    assert np.array_equal(x, np.arange(ROWS))
    assert np.array_equal(y, values, equal_nan=True)
    assert [groups[member] for member in members] == [(run,) for run in runs]


@pytest.mark.parametrize(
    ("row", "said"),
    [("a;1;oops", "line 2503 has 'oops'"), ("a;1;2;3", "line 2503 has more"), ('"a;1', "never")],
)
def test_a_fault_in_a_later_block_is_named(row, said):
    rows = ["a;1;2.5"] * ROWS
    rows[2500] = row
    with pytest.raises(UsageError, match=said):
        read(rows)
