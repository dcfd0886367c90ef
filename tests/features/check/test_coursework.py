"""`pgterm check` on a file that is laid out as CS 285's homework is."""

import sys
from pathlib import Path

import pytest

HELPERS = """
    def _discounted_return(self, rewards):
        return [sum(self.gamma**t * r for t, r in enumerate(rewards))] * len(rewards)

    def {to_go}(self, rewards):
        sums = [0.0]
        for reward in reversed(rewards):
            sums.append(reward + self.gamma * sums[-1])
        return sums[:0:-1]

    def _scan(self, rewards, values, terminals):
        values, advantages = np.append(values, 0), np.zeros(len(rewards) + 1)
        for t in reversed(range(len(rewards))):
            onward = values[t + 1] + self.gae_lambda * advantages[t + 1]
            advantages[t] = rewards[t] + self.gamma * (1 - terminals[t]) * onward - values[t]
        return advantages[:-1]
"""
YEARS = {
    2020: """
    def estimate_advantage(self, obs, q_values):
        return q_values
""",
    2021: """
    def estimate_advantage(self, obs, rews_list, q_values, terminals):
        assert self.nn_baseline and not self.standardize_advantages
        raw = self.actor.run_baseline_prediction(obs)
        values = (raw - raw.mean()) / raw.std() * q_values.std() + q_values.mean()
        return self._scan(np.concatenate(rews_list), values, terminals)
""",
    2023: """
    def _estimate_advantage(self, obs, rewards, q_values, terminals):
        assert self.critic is not None and not self.normalize_advantages
        values = self.critic.forward(utils.same(obs))[:, 0]
        assert values.shape == q_values.shape == obs.shape[:1]
        return self._scan(rewards, values, terminals)
""",
}
PATH = "hw 2/cs285/agents/pg_agent.py"


@pytest.fixture(autouse=True)
def forgets_the_homework(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in [x for x in sys.modules if x.startswith(("cs285", "_homework"))]:
        del sys.modules[name]


def hand_in(year, *edits):
    to_go = "_discounted_reward_to_go" if year > 2022 else "_discounted_cumsum"
    source = (
        "import numpy as np\nfrom cs285.infrastructure import utils\n"
        "from .base_agent import BaseAgent\n\n\nclass PGAgent(BaseAgent):\n"
        f"    def __init__(self, env, params): ...\n{HELPERS.format(to_go=to_go)}{YEARS[year]}"
    )
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    files = {
        PATH: source,
        "hw 2/cs285/agents/base_agent.py": "class BaseAgent: ...",
        "hw 2/cs285/infrastructure/utils.py": "def same(x): return x",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("year", YEARS)
@pytest.mark.parametrize("suffix", ["", ":PGAgent"])
def test_the_path_alone_checks_every_function(cli, year, suffix):
    hand_in(year)
    outcome = cli("check --json", PATH + suffix)
    likes = ["discounted-return", "reward-to-go", "gae"][: 2 if year == 2020 else 3]
    assert outcome.status == 0 and [x["like"] for x in outcome.records] == likes
    assert ("Not checked: PGAgent.estimate_advantage" in outcome.err) == (year == 2020)


@pytest.mark.parametrize(
    ("year", "edit", "mistake"),
    [
        (2021, ("(1 - terminals[t]) * ", ""), "bootstrapping a terminal state, and leaking"),
        (2023, ("self.gae_lambda * ", ""), "γ without λ"),
        (2023, ("advantages[:-1]", "advantages"), "a list one too long"),
        (2023, ("* len(rewards)\n", "* (len(rewards) - 1)\n"), "a list one short"),
        (2023, ("sums[:0:-1]", "sums[:1:-1]"), "a list one short"),
        (2021, ("sums[:0:-1]", "sums[1:]"), "reversed"),
        (
            2021,
            (
                "self.gamma * sums[-1])\n        return sums[:0:-1]",
                "sums[-1])\n        return sums[1:]",
            ),
            "no discount, and reversed",
        ),
    ],
)
def test_one_wrong_function_among_right_ones_is_named(cli, year, edit, mistake):
    hand_in(year, edit)
    outcome = cli("check", PATH)
    assert outcome.status == 1 and f"classic mistake: {mistake}" in outcome.out
    assert outcome.out.count("agrees") == 2


def test_a_method_is_named_after_its_file_and_needs_no_like(cli):
    hand_in(2023)
    assert "agrees with gae" in cli("check", f"{PATH}:PGAgent._estimate_advantage").out
    assert len(cli("check --json --like reward-to-go", PATH).records) == 1
    assert "Class.method" in cli("check --help").out


@pytest.mark.parametrize(
    "edit", [("import numpy", "import absent.nn, numpy"), ("sums = [0.0]", "import absent")]
)
def test_a_missing_library_is_no_wrong_answer(cli, edit):
    hand_in(2023, edit)
    outcome = cli("check", PATH)
    assert outcome.status == 2 and "imports absent, which this Python lacks" in outcome.err
    assert "Traceback" not in outcome.err


def test_a_path_to_nothing_is_explained(cli):
    assert "not a Python file" in cli("check", PATH).err
    Path("empty.py").write_text("def main(): ...")
    outcome = cli("check empty.py")
    assert outcome.status == 2 and "write empty.py:main" in outcome.err
