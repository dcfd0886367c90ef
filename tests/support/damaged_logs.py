"""Damaged logs, for the property tests and for the longer fuzzing run in robustness.py."""

import json
from pathlib import Path

from hypothesis import strategies as st

from running import FORMAT_1

SOUND = (FORMAT_1 / "log.jsonl").read_bytes()

_EDGES = [-1, 0, 2**63, 10**400, 1e308, -1e308, 5e-324, "", "\x1b[2J[bold]\x9b\u202e", "a:b"]
_VALUES = st.sampled_from(_EDGES) | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@st.composite
def _spliced(draw):
    start = draw(st.integers(0, len(SOUND)))
    stop = start + draw(st.sampled_from([0, 1, 5, 900, len(SOUND)]))
    return SOUND[:start] + draw(st.binary(max_size=6)) + SOUND[stop:]


@st.composite
def _edited(draw):
    records = [json.loads(line) for line in SOUND.splitlines()]
    for _ in range(draw(st.integers(1, 3))):
        table = draw(
            st.sampled_from(
                [t for r in records for t in (r, *r.values()) if isinstance(t, dict) and t]
            )
        )
        table[draw(st.sampled_from(sorted(table)))] = draw(_VALUES)
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def logs():
    reordered = st.lists(st.sampled_from(SOUND.splitlines(True)), max_size=8).map(b"".join)
    return st.one_of(_spliced(), _edited(), _edited(), reordered)


def shows_or_refuses(cli, content):
    Path("sessions/run").mkdir(parents=True, exist_ok=True)
    Path("sessions/run/log.jsonl").write_bytes(content)
    for line in ("replay run", "replay run --json", "sessions", "sessions --json"):
        outcome = cli(line)
        assert outcome.status == 0 or (outcome.status == 2 and "log.jsonl" in outcome.err)
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()
        if "--json" in line and outcome.status == 0:
            assert outcome.records
