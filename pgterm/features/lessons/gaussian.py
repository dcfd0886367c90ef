"""A Gaussian policy, whose parameters are μ and ln σ: one update, and whole runs on two hills."""

import functools
import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rich.text import Text

from pgterm.features.lessons.exhibit import Exhibit, Staged, readout
from pgterm.ui.charts.lines import SMALLEST, Series, line_chart
from pgterm.ui.charts.looks import GREY_LOOK
from pgterm.ui.dials import Dial
from pgterm.ui.layout import beside, lines
from pgterm.ui.render import RenderContext
from pgterm.ui.worksheet import Stage, Term, Worksheet, factor, plain, signed

Numbers = NDArray[np.float64]

_MEAN = Dial("mean", "mean μ", 0, -10, 10, 0.5)
_STD = Dial("std", "σ", 1, 0.05, 10, 0.25)


def density(action: ArrayLike, mean: float, std: float) -> Numbers:
    """π(a) of the Gaussian policy."""
    z = (np.asarray(action, np.float64) - mean) / std
    return np.asarray(np.exp(-(z**2) / 2) / (std * math.sqrt(2 * math.pi)))


def log_density_gradients(z: ArrayLike, std: ArrayLike) -> Numbers:
    """∇ ln π along μ and along ln σ, for an action z standard deviations above the mean."""
    return np.array([np.divide(z, std), np.square(z) - 1])


class GaussianStepper(Staged):
    """One REINFORCE update of a Gaussian policy, a stage at a time."""

    STAGES = 6
    DIALS = (
        Dial("stage", "stage", 1, 1, STAGES, 1, whole=True),
        Dial("action", "action a", 2, -10, 10, 0.5),
        Dial("episode_return", "return G", 1, -10, 10, 1),
        Dial("alpha", "step size α", 0.1, 0, 1, 0.05),
        _MEAN,
        _STD,
    )
    ACTIONS: ClassVar = Staged.ACTIONS | {"u": "Another update"}
    FIGURES: ClassVar = {
        "μ": "The mean of the policy's actions.",
        "σ": "Their standard deviation. The policy learns ln σ, so that σ stays above 0.",
        "z": "(a − μ) / σ: how many standard deviations the action lay above the mean.",
        "∇ ln π": "z / σ along μ, and z² − 1 along ln σ.",
    }

    def facts(self) -> dict[str, float]:
        mean, std = self["mean"], self["std"]
        step = self["alpha"] * self["episode_return"]
        z = (self["action"] - mean) / std
        mean_slope, std_slope = log_density_gradients(z, std)
        return {
            "z": z,
            "mean_slope": mean_slope,
            "std_slope": std_slope,
            "mean_delta": step * mean_slope,
            "std_delta": step * std_slope,
            "new_mean": mean + step * mean_slope,
            "new_std": std * math.exp(min(step * std_slope, 100)),
            # What the usual slips give.
            "one_sigma_short": step * z,
            "without_minus_one": step * z**2,
            "unsquared": step * (z - 1),
        }

    def act(self, key: str) -> None:
        if key != "u":
            super().act(key)
            return
        facts = self.facts()
        for dial in (_MEAN, _STD):
            self.values[dial.name] = min(max(facts[f"new_{dial.name}"], dial.low), dial.high)
        self.values["stage"] = self.STAGES

    def _stages(self) -> list[Stage]:
        facts = self.facts()
        shown = {name: factor(value) for name, value in (self.values | facts).items()}
        shift = "towards" if self["episode_return"] > 0 else "away from"
        width = "widened" if facts["std_delta"] > 0 else "narrowed"
        outcome = f"The bell moved {shift} the action, and {width}."
        return [
            Stage(
                "parameters θ",
                [plain(self["mean"]), plain(math.log(self["std"]))],
                [f"σ = e^(ln σ) = {shown['std']}"],
                "The policy is a bell curve, with a centre μ and a width σ.",
            ),
            Stage(
                "action a",
                [plain(self["action"])],
                ["z = ({action} − {mean}) / {std} = {z}".format(**shown)],
                "The action was drawn from the bell, z widths above its centre.",
            ),
            Stage(
                "return G",
                [plain(self["episode_return"])],
                [],
                "The return says how far to go, and which way.",
            ),
            Stage(
                "∇ ln π(a)",
                [signed(facts["mean_slope"]), signed(facts["std_slope"])],
                ["z / σ = {z} / {std}".format(**shown), "z² − 1 = {z}² − 1".format(**shown)],
                "An action past one σ is likelier under a wider bell. A nearer one is not.",
            ),
            Stage(
                "change in θ",
                [signed(facts["mean_delta"]), signed(facts["std_delta"])],
                [
                    "{alpha} × {episode_return} × {mean_slope}".format(**shown),
                    "{alpha} × {episode_return} × {std_slope}".format(**shown),
                ],
                "Multiply the three terms, as for a softmax.",
            ),
            Stage(
                "new θ",
                [plain(facts["new_mean"]), plain(math.log(self["std"]) + facts["std_delta"])],
                ["μ: {mean} → {new_mean}".format(**shown), "σ: {std} → {new_std}".format(**shown)],
                outcome if facts["mean_delta"] and facts["std_delta"] else "",
            ),
        ]

    def worksheet(self) -> Worksheet:
        facts = self.facts()
        before = (self["mean"], math.log(self["std"]))
        after = facts["new_mean"], before[1] + facts["std_delta"]

        def pair(first: float, second: float) -> str:
            return f"[{first + 0.0:.3g}, {second + 0.0:.3g}]".replace("-", "−")

        rule = [
            Term("θ", pair(*after), known_from=5, lit_at=(6,)),
            Term("←"),
            Term("θ", pair(*before), lit_at=(1,)),
            Term("+"),
            Term("α", plain(self["alpha"]), lit_at=(5,)),
            Term("·"),
            Term("G", plain(self["episode_return"]), known_from=3, lit_at=(3, 5)),
            Term("·"),
            Term("∇ ln π(a)", pair(facts["mean_slope"], facts["std_slope"]), 4, (2, 4, 5)),
        ]
        problem = (
            f"With μ = {plain(self['mean'])} and σ = {plain(self['std'])}, the policy drew "
            f"a = {plain(self['action'])}. The episode returned {plain(self['episode_return'])}."
        )
        title = "One update of a Gaussian policy"
        return Worksheet(title, problem, [rule], ["μ", "ln σ"], self._stages(), picture=self._bells)

    def _bells(self, stage: int, room: RenderContext) -> list[Text]:
        if room.width < SMALLEST[0] or room.height < SMALLEST[1]:
            return []
        mean = self["mean"]
        std = self["std"]
        facts = self.facts()
        reach = max(3.5 * std, 1.2 * abs(self["action"] - mean))
        actions = np.linspace(mean - reach, mean + reach, 200)
        series = [Series("π", actions, density(actions, mean, std))]
        if stage == self.STAGES:
            new = density(actions, facts["new_mean"], max(facts["new_std"], 1e-9))
            series.append(Series("new π", actions, new))
        cursor = self["action"] if stage > 1 else None
        chart = line_chart(series, room, x_label="action", cursor=cursor)
        return list(chart.text.split(allow_blank=True))


NEAR, FAR, HILL_WIDTH, FAR_HEIGHT = 0.0, 4.0, 0.7, 3.0
RUNS, UPDATES, BATCH, STEP_SIZE = 100, 400, 20, 0.1
_ACTIONS = np.linspace(-3, 7, 200)
_RUNS_DRAWN = 8


def expected_reward(mean: ArrayLike, std: float, near_height: float) -> Numbers:
    """J, exactly: the two hills blurred by the policy's σ. At σ = 0 it is the reward itself."""
    width = math.hypot(HILL_WIDTH, std)
    near, far = (np.exp(-(((np.asarray(mean) - top) / width) ** 2) / 2) for top in (NEAR, FAR))
    return np.asarray(HILL_WIDTH / width * (near_height * near + FAR_HEIGHT * far))


class Climbs(NamedTuple):
    """Each has a row for each update, and a column for each run."""

    means: Numbers
    stds: Numbers


@functools.lru_cache(32)
def climbs(mean: float, std: float, near_height: float, entropy_bonus: float) -> Climbs:
    """Seeded runs of REINFORCE, with the batch's mean reward as its baseline."""
    random = np.random.default_rng(0)
    parameters = np.empty((UPDATES + 1, 2, RUNS))
    parameters[0] = [[mean], [math.log(std)]]
    for update in range(UPDATES):
        means, stds = parameters[update, 0], np.exp(parameters[update, 1])
        z = random.standard_normal((BATCH, RUNS))
        rewards = expected_reward(means + stds * z, 0, near_height)
        advantages = rewards - rewards.mean(axis=0)
        gradient = (advantages * log_density_gradients(z, stds)).mean(axis=1)
        gradient[1] += entropy_bonus  # as the entropy is ln σ and a constant
        parameters[update + 1] = parameters[update] + STEP_SIZE * gradient
    return Climbs(parameters[:, 0], np.exp(parameters[:, 1]))


class Hills(Exhibit):
    """Runs on a task of one step, whose reward has a low hill and, further off, a high one."""

    DIALS = (
        Dial("update", "update", UPDATES, 0, UPDATES, 20, whole=True),
        Dial("mean", "first μ", 1, -2, 6, 0.1),
        Dial("std", "first σ", 0.75, 0.25, 4, 0.25),
        Dial("near_height", "low hill", 1, 0, 2, 0.5),
        Dial("entropy_bonus", "entropy bonus", 0, 0, 0.5, 0.05),
    )
    LEAST_HEIGHT = 10
    FIGURES: ClassVar = {
        "reward": "What each action pays. An episode is one action.",
        "J": "The expected reward if μ were there, at the first run's σ. A wide bell blurs it.",
        "π": "The first run's policy at the chosen update, drawn at a height that fits.",
        "μ": "The first run's mean, in a band one σ wide each way. Other runs' means are faint.",
    }

    def _climbs(self) -> Climbs:
        return climbs(self["mean"], self["std"], self["near_height"], self["entropy_bonus"])

    def facts(self) -> dict[str, float]:
        means, stds = self._climbs()
        returns = [
            expected_reward(mean, std, self["near_height"])
            for mean, std in zip(means[-1], stds[-1], strict=True)
        ]
        return {
            "runs": RUNS,
            "on_low_hill": int((abs(means[-1] - NEAR) < HILL_WIDTH).sum()),
            "on_high_hill": int((abs(means[-1] - FAR) < HILL_WIDTH).sum()),
            "widest": round(float(np.median(stds.max(axis=0))), 2),
            "last_std": round(float(np.median(stds[-1])), 2),
            "last_return": round(float(np.median(returns)), 2),
            "best_return": FAR_HEIGHT,
        }

    def draw(self, context: RenderContext) -> Text:
        means, stds = self._climbs()
        at = int(self["update"])
        mean, std = means[at, 0], stds[at, 0]
        bell = density(_ACTIONS, mean, std) / density(mean, mean, std)
        rewards = expected_reward(_ACTIONS, 0, self["near_height"])
        landscape = [
            Series("reward", _ACTIONS, rewards, look=GREY_LOOK),
            Series("J", _ACTIONS, expected_reward(_ACTIONS, std, self["near_height"]), look=1),
            Series("π", _ACTIONS, 1.5 * bell, look=0),
        ]
        updates = np.arange(UPDATES + 1)
        paths = [Series("", updates, x, look=0, kind="faint") for x in means.T[1:_RUNS_DRAWN]]
        band = means[:, 0] - stds[:, 0], means[:, 0] + stds[:, 0]
        paths.append(Series("μ", updates, means[:, 0], band, "± σ", look=0))
        half = context.width // 2
        room = context.resized(half - 2, context.height - 1)
        left = line_chart(landscape, room, x_label="action")
        right = line_chart(paths, room, x_label="update", y_range=(-3, 7), cursor=at)
        on_high_hill = f"{self.facts()['on_high_hill']:.0f} of {RUNS}"
        said = readout(("μ", mean), ("σ", std), ("runs that end on the high hill:", on_high_hill))
        return lines([beside((left.text, half), (right.text, half)), said])
