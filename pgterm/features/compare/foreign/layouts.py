"""What other programs call the columns of their logs. A new layout is one row of `LAYOUTS`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pgterm.features.compare.foreign.spreadsheets import plain_name

COURSE_COLUMNS = {
    **{
        f"{ours}_{field}": f"{theirs}_{column}"
        for ours, theirs in (("eval", "Eval"), ("train", "Train"))
        for field, column in (
            ("return", "AverageReturn"),
            ("return_std", "StdReturn"),
            ("return_max", "MaxReturn"),
            ("return_min", "MinReturn"),
            ("length", "AverageEpLen"),
        )
    },
    "policy_loss": "Actor Loss",
    "baseline_loss": "Baseline Loss",
    "env_steps": "Train_EnvstepsSoFar",
    "wall_s": "TimeSinceStart",
    "iteration": "step",
}
FIRST_RETURN = "Initial_DataCollection_AverageReturn"  # on the first row only


ANY = "any figure"  # in place of one of pgterm's: the column holds whichever was downloaded
LENGTHS = "lengths"  # likewise: each row is an episode, and these add up to the steps


class Layout(NamedTuple):
    """For each of pgterm's figures, the headings that stand for it, best first."""

    name: str
    columns: Mapping[str, Sequence[str]]
    runs: Sequence[str] = ()  # the headings that tell apart several runs in one file
    by_episode: bool = False  # whether each row is one episode
    shares_steps: bool = False  # whether several rows may be of one step, and are then averaged


def _layout(
    name: str, runs: str = "", by_episode: bool = False, shares_steps: bool = False, **columns: str
) -> Layout:
    """A Layout, from each figure's headings with | between them."""
    figures = {"any": ANY, "is_success": "info/is_success"}
    headings = {figures.get(key, key): text.split("|") for key, text in columns.items()}
    return Layout(name, headings, runs.split(), by_episode, shares_steps)


LAYOUTS = (
    Layout("pgterm's export", {}, ["session"]),
    Layout("the coursework's log", {ours: [theirs] for ours, theirs in COURSE_COLUMNS.items()}),
    _layout(
        "Stable-Baselines3's monitor",
        by_episode=True,
        train_return="r",
        lengths="l",
        train_length="l",
        wall_s="t",
        is_success="is_success",
    ),
    _layout(
        "Stable-Baselines3's progress",
        env_steps="time/total_timesteps|time/total timesteps|total_timesteps|global_step",
        iteration="time/iterations",
        wall_s="time/time_elapsed",
        train_return="rollout/ep_rew_mean|eprewmean",
        train_length="rollout/ep_len_mean",
        eval_return="eval/mean_reward",
        eval_length="eval/mean_ep_length",
        is_success="rollout/success_rate",
        explained_variance="train/explained_variance",
        approx_kl="train/approx_kl",
        clip_fraction="train/clip_fraction",
    ),
    _layout(
        "Spinning Up's progress",
        env_steps="TotalEnvInteracts",
        iteration="Epoch",
        wall_s="Time",
        train_return="AverageEpRet",
        train_length="EpLen",
        eval_return="AverageTestEpRet",
        entropy="Entropy",
        kl="KL",
    ),
    _layout(
        "RLlib's progress",
        runs="trial_id",
        env_steps="num_env_steps_sampled_lifetime|timesteps_total",
        iteration="training_iteration",
        wall_s="time_total_s",
        train_return="env_runners/episode_return_mean|episode_reward_mean|"
        "env_runners/episode_reward_mean|sampler_results/episode_reward_mean",
        train_length="env_runners/episode_len_mean|episode_len_mean",
        eval_return="evaluation/env_runners/episode_return_mean|evaluation/episode_reward_mean",
    ),
    _layout(
        "CleanRL's charts",
        by_episode=True,
        shares_steps=True,
        env_steps="global_step",
        train_return="charts/episodic_return",
        train_length="charts/episodic_length",
        entropy="losses/entropy",
        approx_kl="losses/approx_kl",
        explained_variance="losses/explained_variance",
    ),
    _layout(
        "TensorBoard's download",
        shares_steps=True,
        env_steps="Step",
        wall_s="Wall time",
        any="Value",
    ),
    _layout(
        "a plain table",
        runs="run seed run_id trial",
        env_steps="timestep|timesteps|time steps|total_timesteps|total_steps|env_steps|global_step|"
        "steps|step|frames|_step",
        lengths="length|episode_length|ep_len",
        iteration="iteration|iterations|iter|epoch|update",
        wall_s="time|seconds|wall_time|elapsed|relative time (process)|_runtime",
        train_return="return|returns|reward|rewards|episode_return|episode_reward|episodic_return|"
        "mean_return|mean_reward|avg_return|avg_reward|average_return|average_reward|total_reward|"
        "score|train/return",
        eval_return="eval_return|eval_reward|test_return|test_reward|eval/return",
    ),
)
OWN, COURSE, *_, PLAIN = LAYOUTS
# The headings of figures that are the mean of the last hundred episodes.
LAGGING = re.compile("ep_?rew_?mean|success_rate|episode_(reward|return)_mean")
ENV_HEADINGS = ("env", "env_id", "env_name", "environment", "config/env")
VARIANT_HEADINGS = ("variant", "algo", "algorithm", "method", "estimator", "agent", "exp_name")

# Weights & Biases heads a column "RUN - FIGURE", and adds the least and greatest of a group.
_OF_A_RUN = re.compile(r"(.+) - (.+?)(__MIN|__MAX)?", re.IGNORECASE)


def run_and_figure(heading: str) -> tuple[str, str]:
    """The run and the figure that a heading names. Most name no run."""
    found = _OF_A_RUN.fullmatch(heading.strip())
    if not found:
        return "", heading.strip()
    run, figure, extreme = found.groups()
    return run, "" if extreme else figure


def layout_of(headings: Sequence[str]) -> Layout:
    """The first layout that has most of these headings."""
    names = {plain_name(run_and_figure(each)[1]) for each in headings}
    if names >= {"session", "policydigest"}:
        return OWN

    def known(layout: Layout) -> int:
        return len(names & {plain_name(x) for each in layout.columns.values() for x in each})

    return max(LAYOUTS, key=known) if any(map(known, LAYOUTS)) else PLAIN


def headings_for(figure: str, layout: Layout) -> list[str]:
    """The headings that may stand for one of pgterm's figures in a file of this layout."""
    return [*layout.columns.get(figure, ()), figure, *PLAIN.columns.get(figure, ())]


def figure_in(heading: str, layout: Layout) -> str | None:
    """Which of pgterm's figures a heading stands for, if any."""
    name = plain_name(heading)
    for columns in (layout.columns, PLAIN.columns):
        for figure, headings in columns.items():
            if figure not in (ANY, LENGTHS) and name in map(plain_name, headings):
                return figure
    return None
