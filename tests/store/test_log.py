import codecs
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import damaged_logs
from pgterm.errors import UsageError
from pgterm.store.log import LONGEST_LINE, SessionLog, ThinnedLog
from pgterm.store.records import encode
from running import FORMAT_1

LINES = damaged_logs.SOUND.splitlines(True)


def records(log):
    return [log.header, *log.iterations, *filter(None, [log.end])]


def read(content):
    Path("log.jsonl").write_bytes(content)
    return SessionLog(".")


@pytest.mark.parametrize(
    "content",
    [
        damaged_logs.SOUND.replace(b"\n", b"\r\n"),
        codecs.BOM_UTF8 + damaged_logs.SOUND,
        b"\n" + damaged_logs.SOUND.replace(b"\n", b"\n \n\n"),
        damaged_logs.SOUND.rstrip(),
        damaged_logs.SOUND.replace(b'{"type"', b'{"from a later pgterm": 1, "type"'),
    ],
    ids=["CRLF", "BOM", "blank lines", "no last newline", "more keys"],
)
def test_a_log_saved_another_way_reads_the_same(content):
    assert records(read(content)) == records(SessionLog(FORMAT_1))


@given(st.integers(len(LINES[0]), len(damaged_logs.SOUND)), st.sampled_from([b"", b"\0" * 50]))
def test_a_torn_last_line_is_harmless(length, zeros):
    found, whole = records(read(damaged_logs.SOUND[:length] + zeros)), records(SessionLog(FORMAT_1))
    assert found == whole[: len(found)]
    assert len(found) >= damaged_logs.SOUND[:length].count(b"\n")


@given(st.lists(st.integers(len(LINES[0]), len(damaged_logs.SOUND)), max_size=6))
def test_a_growing_log_is_followed_wherever_its_writes_fall(stops):
    log, written = read(LINES[0]), len(LINES[0])
    for stop in [*sorted(stops), len(damaged_logs.SOUND)]:
        with log.path.open("ab") as file:
            written += file.write(damaged_logs.SOUND[written:stop])
        log.refresh()
    assert records(log) == records(SessionLog(FORMAT_1))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([*LINES[:2], b"{oops\n", *LINES[3:]], "line 3, is not a pgterm record"),
        ([LINES[0], b"\n", LINES[1], LINES[3]], "line 4, holds iteration 2, not 1"),
        ([*LINES, LINES[1]], "line 7, is out of place"),
        ([LINES[0], b" " * LONGEST_LINE + b"1\n"], "line 2, is longer than the limit"),
        ([LINES[0].replace(b'"format":1', b'"format":4')], "install a newer pgterm"),
        ([b"step,return\n1,2\n"], "line 1, .* starts with a header"),
        ([damaged_logs.SOUND.decode().encode("utf-16")], "UTF-8"),
        ([b"[" * 100_000], "line 1"),
        ([], "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_names_its_line(lines, words):
    with pytest.raises(UsageError, match=words):
        read(b"".join(lines))


def test_a_thinned_log_is_bounded_and_keeps_a_collapse_and_the_newest_records():
    first = SessionLog(FORMAT_1).iterations[0]
    returns = [-1e4 if i == 1234 else i % 7 for i in range(30_000)]
    lines = [encode(replace(first, iteration=i, train_return=r)) for i, r in enumerate(returns)]
    whole, thinned = read(b"".join([LINES[0], *lines])), ThinnedLog(".")
    assert len(thinned.iterations) <= 4000 < thinned.length == whole.length
    assert whole.iterations[1234] in thinned.iterations
    assert thinned.iterations[-100:] == whole.iterations[-100:]


@settings(max_examples=200)
@given(content=damaged_logs.logs())
def test_any_damage_is_shown_safely_or_refused_clearly(cli, content):
    damaged_logs.shows_or_refuses(cli, content)
