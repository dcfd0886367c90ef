"""What the manual shows works."""

import re
from pathlib import Path

import pytest

import pgterm
from pgterm.estimators import ESTIMATORS
from pgterm.store.records import Iteration
from running import TESTS, finish, launch

ROOT = TESTS.parent


def test_the_documented_examples_run(capsys):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/python.md").read_text(), re.S)
    exec("\n".join(examples), {})
    assert capsys.readouterr().out
    assert pgterm.load("sessions/demo").status() == "finished"


def test_the_documented_environment_trains_with_the_documented_command():
    page = (ROOT / "docs/guide/environments.md").read_text(encoding="utf-8")
    Path("corridor.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    outcome = finish(launch(re.search(r"^pgterm (train .*)", page, re.M)[1] + " --json"))
    assert outcome.records[-2]["eval_return"] > -8  # seven steps is the shortest way


def test_the_documented_estimator_is_swept_against_gae_and_drawn():
    page = (ROOT / "docs/guide/extending.md").read_text(encoding="utf-8")
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page, re.S):
        Path(name).write_text(code)
        assert len(code.splitlines()) < 20
    lines = re.findall(r"^pgterm (.*)", page.replace("--seeds 10", "--seeds 2"), re.M)
    outcomes = [finish(launch(f"{line} --json")) for line in lines]
    assert [each.status for each in outcomes] == [0] * 4
    _, compared, _, surrogate = (each.records for each in outcomes)
    assert [each["seeds"] for each in compared[0]["variants"]] == [2, 2]
    assert Path("clipped-gae.png").stat().st_size
    assert surrogate[-2]["train_return"] > 5 * surrogate[1]["train_return"]


def test_the_docs_name_every_estimator_and_logged_field():
    pages = "".join(p.read_text(encoding="utf-8") for p in (ROOT / "docs").rglob("*.md"))
    names = [*ESTIMATORS, *(name for name in Iteration.__struct_fields__ if "eval_" not in name)]
    assert [name for name in names if f"`{name}`" not in pages] == []


@pytest.mark.parametrize("page", ["README.md", "docs/guide/tour.md"])
def test_the_quick_commands_run_in_order(page, cli):
    lines = re.findall(r"^pgterm ([^#\n]*)", (ROOT / page).read_text("utf-8"), re.M)
    assert len(lines) >= 8
    for line in lines:
        briefer = line.replace("reproduce cartpole", "reproduce cartpole --seeds 1")
        outcome = cli(briefer.replace("--budget 30", "--budget 3 -n 10"))
        assert outcome.status == 0, (line, outcome.err)
        assert outcome.out, line


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
                slugs = [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ]
                assert anchor in slugs, (page.name, file, anchor)
