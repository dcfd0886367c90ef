from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgterm.errors import UsageError
from pgterm.features.compare.foreign.columns import Wanted
from pgterm.features.compare.foreign.gathering import read_first


def read(content, decimal=None):
    Path("a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    ((curve, *_),) = read_first(
        [[Path("a.csv")]], Wanted("env_steps", "train_return", decimal=decimal)
    )
    return [*zip(curve.x.tolist(), curve.y.tolist(), strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        "env_steps,return\n1000,-2.5\n2000,1234.5\n",
        "\ufeffENV STEPS;Return\r\n1000;-2,5\r\n2000;1234,5\r\n",
        "sep=;\nMy run, take 2;;\n\n;Env_Steps;return\n;1.000;−2,5\n;;\n;1.500;\n;2.000;1.234,5\n",
        'env_steps,return\n"2,000","1,234.5"\n"1,000",-2.5e0\n',
        'env_steps,return\n1000,"-2,5"\nenv_steps,return\n1500,NaN\n2000,"1234,5"\n',
        "note\tenv_steps\treturn\n\t1 000\t-2.5\nok\t2\u00a0000\t1'234.5\t\n",
        "```\ntime,env_steps,return\n1,1000,-2.5\n2,2000,1234.5\nTotal,3000,1232\n```\n",
        "Résultats\renv_steps, return\r1000, -2.5\r2000, 1234.5".encode("cp1252"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert read(content) == [(1000, -2.5), (2000, 1234.5)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("env_steps;return\n1.000;3\n", "1.000 on line 2 is ambiguous: add --decimal"),
        ("env_steps;return\n1;2,5\n2;3.5\n", "line 3 has 3.5 and line 2 has 2,5"),
        ("env_steps,return\n1,2,5\n", "line 2 has more cells than the header"),
        ("env_steps,return\n1,2\nlast,2\n", "line 3 has 'last'"),
        ("env_steps,return\n1,inf\n", "line 2 has 'inf'"),
        ("env_steps,return\n1,2\n1,3\n", "env_steps is 1 on several rows"),
        ("env_steps,return,Return\n1,2,3\n", "two columns are called return"),
        ("a;b\n1;2\n", "--x and --y from a, b"),
        ("env_steps,return\n1,\n", "no row has both"),
        ("env_steps,return\n".encode("utf-16"), "save it as CSV UTF-8"),
        ("", "it is empty"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(content, words):
    with pytest.raises(UsageError, match=words):
        read(content)


def test_the_decimal_mark_is_taken_from_the_option_or_from_other_columns():
    assert read("env_steps;return\n1.000;3\n", "comma") == [(1000, 3)]
    assert read("env_steps;return\n1.000;3\n", "point") == [(1, 3)]
    assert read("env_steps;return;loss\n1;3,125;0,5\n") == [(1, 3.125)]


@given(st.text('0123456789.,;\t\n" -e', max_size=40))
def test_any_body_gives_rising_finite_points_or_a_message(body):
    try:
        points = read(f"env_steps;return\n{body}")
    except UsageError as error:
        assert str(error).startswith("a.csv: ")
    else:
        assert points == sorted(points) and all(abs(x + y) < float("inf") for x, y in points)
