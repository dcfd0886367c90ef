"""An inspected update as text: its verdict and findings, and tables of its parts."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.text import Text

from pgterm.features.inspector.records import Episode, Epoch, Inspection, Outcome, Step, Trial
from pgterm.ui.charts import looks
from pgterm.ui.charts.looks import bar, signed_bar
from pgterm.ui.layout import Column, Table, beside, lines, table_heading, table_row
from pgterm.ui.render import RenderContext
from pgterm.ui.words import counted, number, printable

_LONG_STEP_KL = 0.1

_LONGEST_BAR = 81

_SHARE = "Its part of the gradient. Shares add up to 100%, and a negative one pulled against it."
_KL = "The KL divergence from the old policy to the new: how far the update moved it."

# By the inspector's section.
FIGURES = {
    "Overview": {
        "matches the log": "The update was computed again, and gave exactly the logged weights.",
        "share": _SHARE,
        "gradient norm": "The length of the estimated gradient, for a layer or the whole network.",
        "step's length": "How far the weights moved.",
        "angle": "0° would be a step straight along the gradient, and over 90° one against it.",
        "KL": _KL,
    },
    "Episodes": {
        "ending": "Terminated by the task, stopped by its time limit, or cut by the batch's end.",
        "mean adv.": "The mean of its steps' advantages, as the update used them.",
        "share": _SHARE,
    },
    "Steps": {
        "prob., dens.": "π(a|s): the action's probability, or its density if it is continuous.",
        "after": "The same, once the whole update is made.",
        "to-go": "The discounted rewards from this step on. With a *, the episode was cut short, "
        "and the critic's value stands in for the rest: it is bootstrapped.",
        "value": "V(s): the critic's estimate of the reward-to-go.",
        "TD": "The TD error, r + γ V(s') − V(s).",
        "adv.": "The advantage, as the estimator gave it.",
        "norm.": "The normalised advantage, which the update used.",
        "share": _SHARE,
    },
    "Epochs": {
        "ratios": "Each action's probability now, over what it was when the action was taken.",
        "outside": "The share of the ratios that are past the clip.",
        "clipped": "The share that are past it on the side where they give no gradient.",
        "KL": _KL,
    },
    "Line search": {
        "share of step": "How much of the full step along the natural gradient was tried.",
        "surrogate gain": "The rise in the mean of ratio × advantage.",
        "KL": _KL,
    },
    "What if": {
        "gradient norm": "The length of the estimated gradient.",
        "step's length": "How far the weights moved.",
        "KL moved": _KL,
        "return after": "The updated policy's mean return in a short trial, from fixed starts.",
    },
}


def verdict(seen: Inspection) -> Text:
    """Whether the recomputed update is the one that the log recorded, in a sentence."""
    if seen.matches_log:
        source = f"checkpoint {seen.recomputed_from}" if seen.recomputed_from else "the start"
        return Text.assemble(
            (f"Update {seen.update}", "bold"),
            f", recomputed from {source}. ",
            ("It matches the log, bit for bit.", "green"),
        )
    return Text.assemble(
        (f"This is NOT the recorded update {seen.update}.", "bold red"),
        f" Recomputing gives digest {seen.policy_digest[:8]} where the log has "
        f"{printable(seen.logged_digest[:8])}, and differs from update {seen.first_difference} on. "
        "The device or a library differs, your environment or estimator was edited, or the "
        "environment ignores its seed.",
    )


def _degrees(angle: float | None) -> str:
    return "-" if angle is None else f"{angle:.0f}°"


def findings(seen: Inspection) -> Text:
    """What the batch held and what the step did, in the sentences that its figures call for."""
    return Text(" ".join([*_of_the_batch(seen), *_of_the_step(seen)]))


def _of_the_batch(seen: Inspection) -> Iterator[str]:
    episodes = seen.episodes
    returns = sorted({each.episode_return for each in episodes if each.ending != "cut"})
    size = f"The batch: {counted(seen.batch_steps, 'step')} in {counted(len(episodes), 'episode')}"
    if len(returns) > 1:
        yield f"{size}, with returns from {number(returns[0])} to {number(returns[-1])}."
    else:
        yield size + (f", with a return of {number(returns[0])}." if returns else ".")
    steps = seen.steps + seen.largest_steps
    unvaried = len(returns) == 1 and len({step.reward for step in steps}) == 1
    if (count := seen.group_size) > 1:
        groups = [episodes[first : first + count] for first in range(0, len(episodes), count)]
        level = sum(not any(each.mean_advantage for each in group) for group in groups)
        yield f"They are {counted(len(groups), 'group')} of {count}, each from one start."
        if level:
            yield f"In {level} of those all returns are equal, which teaches nothing."
    if not seen.outcome.grad_norm:
        yield "Its gradient is zero, so any movement is momentum from earlier batches."
    elif unvaried and steps[0].value is None:
        yield "No episode did better than another, so nothing tells good actions from bad."
    elif len(episodes) > 1:
        most = max(episodes, key=lambda each: abs(each.gradient_share))
        past_all = ": over 100%, as the rest pull against it"
        said = f"Episode {most.episode} gives {most.gradient_share:.0%} of the gradient"
        yield f"{said}{past_all}." if most.gradient_share > 1.005 else f"{said}."


def _of_the_step(seen: Inspection) -> Iterator[str]:
    made = seen.outcome
    if seen.line_search:
        last = seen.line_search[-1]
        tried = counted(len(seen.line_search), "step")
        took = f"took {last.fraction:.0%} of the full one" if last.accepted else "took none"
        yield f"Along the natural gradient, the line search tried {tried} and {took}."
    elif not seen.epochs and (made.step_angle or 0) > 90:
        yield "Momentum carried the step against this gradient."
    elif made.step_angle:
        yield (
            f"The step lies {_degrees(made.step_angle)} from the gradient, as Adam gives each "
            "weight its own scale and keeps momentum."
        )
    long = ", which is a long step" if made.kl > _LONG_STEP_KL else ""
    yield f"The policy moved by KL {number(made.kl)}{long}."
    if seen.std_before and seen.mean_shift is not None:
        shift = number(seen.mean_shift)
        std = number(statistics.fmean(seen.std_before))
        yield f"Its mean action shifted by {shift} times its standard deviation, σ = {std}."
    before, after = number(seen.return_before), number(made.return_after)
    yield f"In a short trial from the same starts, it scores {before} before and {after} after."


def layers_table(seen: Inspection, context: RenderContext) -> Text:
    length = max((context.width - 32) // 2, 1)

    def measured(value: float, largest: float, colour: str) -> Text:
        drawn = bar(value / (largest or 1), length, colour, context)
        return Text.assemble(drawn, f" {number(value):<9}")

    largest_gradient = max(layer.gradient_norm for layer in seen.layers)
    largest_step = max(layer.step_norm for layer in seen.layers)
    rows = [Text(f"{'layer':<11}{'gradient norm':<{length + 10}}step's length", "dim")]
    for layer in seen.layers:
        gradient = measured(layer.gradient_norm, largest_gradient, looks.BLUE)
        step = measured(layer.step_norm, largest_step, looks.ORANGE)
        rows.append(Text.assemble(f"{layer.name:<11}", gradient, step))
    made = seen.outcome
    whole = f"{'whole':<11}{number(made.grad_norm):<{length + 10}}{number(made.step_norm)}"
    return lines([*rows, whole])


def what_if_table(seen: Inspection) -> Text:
    """The update's outcome beside the what-if's."""
    assert seen.what_if
    names = ["estimator", "step size", "gradient norm", "step's length", "KL moved", "return after"]

    def column(heading: str, made: Outcome) -> Text:
        figures = made.learning_rate, made.grad_norm, made.step_norm, made.kl, made.return_after
        columns = [Column(heading, 19, True)]
        cells = [made.estimator, *map(number, figures)]
        return lines([table_heading(columns), *(table_row(columns, [cell]) for cell in cells)])

    table = beside(
        (lines(["", *(Text(name, "dim") for name in names)]), 14),
        (column("as trained" if seen.matches_log else "as recomputed", seen.outcome), 19),
        (column("what if", seen.what_if.outcome), 19),
    )
    angle = seen.what_if.angle
    between = "One of the gradients is zero."
    if angle is not None:
        between = f"The two gradients lie {angle:.1f}° apart."
    before = f"Returns are from a short trial. Before the update: {number(seen.return_before)}."
    return lines([table, "", Text(between, "bold"), before])


def _short(value: float | None) -> str:
    """A number for a column six cells wide."""
    if value is None:
        return "-"
    if 100 <= abs(value) < 1e5:
        return f"{value:.0f}"
    if abs(value) >= 0.1 or not value:
        return f"{value:.3g}"
    return f"{value:.3f}" if abs(value) >= 5e-4 else f"{value:.0e}"


def _share(share: float) -> str:
    return f"{share:+.0%}" if abs(share) >= 0.1 else f"{share:+.1%}"


def _with_shares(
    columns: list[Column],
    items: Sequence[Any],
    cells: Callable[[Any], list[str]],
    context: RenderContext,
) -> Table:
    room = min(context.width - sum(column.width + 1 for column in columns), _LONGEST_BAR)
    largest = max((abs(each.gradient_share) for each in items), default=0) or 1

    def row(item: Any) -> Text:
        text = table_row(columns, cells(item))
        if room >= 7:
            drawn = signed_bar(item.gradient_share / largest, room, looks.ORANGE, context)
            text.append(" ").append(drawn)
        return text

    return Table(table_heading(columns), items, row)


def episodes_table(seen: Inspection, episodes: Sequence[Episode], context: RenderContext) -> Table:
    columns = [Column("episode", 7, True), Column("steps", 6, True), Column("return", 8, True)]
    columns += [Column(" ending", 11), Column("mean adv.", 11, True), Column("share", 7, True)]
    grouped = seen.group_size > 1
    if grouped:
        columns.insert(0, Column("group", 5, True))

    def cells(each: Episode) -> list[str]:
        row = [str(each.episode), str(each.length), _short(each.episode_return)]
        row += [f" {each.ending}", _short(each.mean_advantage), _share(each.gradient_share)]
        return [str(each.episode // seen.group_size), *row] if grouped else row

    return _with_shares(columns, episodes, cells, context)


def action_of(step: Step, continuous: bool) -> str:
    return " ".join(_short(each) if continuous else f"{each:.0f}" for each in step.action)


def steps_table(seen: Inspection, steps: Sequence[Step], context: RenderContext) -> Table:
    """Each step's figures, without the columns that say nothing for this run."""
    critic = any(step.value is not None for step in steps[:1])
    one_episode = len({step.episode for step in steps}) == 1 and steps is seen.steps
    rescaled = any(step.normalised_advantage != step.advantage for step in steps)
    probability = "dens." if seen.continuous else "prob."
    shown: list[tuple[str, Callable[[Step], str], bool]] = [
        ("step", lambda s: str(s.t) if one_episode else f"{s.episode}:{s.t}", True),
        ("action", lambda s: action_of(s, seen.continuous) if len(s.action) == 1 else "…", True),
        (probability, lambda s: _short(s.probability), True),
        ("after", lambda s: _short(s.probability_after), True),
        ("reward", lambda s: _short(s.reward), True),
        ("to-go", lambda s: _short(s.reward_to_go) + ("*" if s.bootstrapped else ""), True),
        ("value", lambda s: _short(s.value), critic),
        ("TD", lambda s: _short(s.td_error), critic),
        ("adv.", lambda s: _short(s.advantage), True),
        ("norm.", lambda s: _short(s.normalised_advantage), rescaled),
        ("share", lambda s: _share(s.gradient_share), True),
    ]
    kept = [(heading, cell) for heading, cell, wanted in shown if wanted]
    columns = [Column(heading, 6 if context.width < 100 else 8, True) for heading, _ in kept]
    return _with_shares(columns, steps, lambda step: [cell(step) for _, cell in kept], context)


def step_in_full(step: Step, continuous: bool) -> Text:
    """A step's whole action and observation, on one line."""
    observation = " ".join(map(_short, step.observation))
    return Text.assemble(
        ("action ", "dim"), action_of(step, continuous), ("   observation ", "dim"), observation
    )


def about_step(step: Step) -> Text:
    """What may puzzle a reader in a step's row, and how to see more."""
    said = Text()
    if step.normalised_advantage * (step.probability_after - step.probability) < 0:
        said.append("It moved against its advantage: enter shows why. ", looks.ORANGE)
    else:
        said.append("Enter works through it. ")
    if step.bootstrapped:
        said.append("* ends in the critic's value.")
    return said


def epochs_table(epochs: Sequence[Epoch]) -> Table:
    """The quantiles of the probability ratios after each epoch."""
    headings = "epoch", "steps", "least", "5%", "median", "95%", "most", "outside", "clipped", "KL"
    columns = [Column(heading, max(len(heading) + 1, 6), True) for heading in headings[:-1]]
    columns.append(Column(headings[-1], 7, True))

    def row(numbered: tuple[int, Epoch]) -> Text:
        index, epoch = numbered
        shares = f"{epoch.outside_clip:.1%}", f"{epoch.clipped:.1%}", f"{epoch.kl:.4f}"
        return table_row(
            columns, [str(index), str(epoch.steps), *map(_short, epoch.ratios), *shares]
        )

    return Table(table_heading(columns), list(enumerate(epochs, 1)), row)


def line_search_table(trials: Sequence[Trial]) -> Table:
    columns = [Column(each, 14, True) for each in ("share of step", "surrogate gain", "KL")]
    columns.append(Column(" verdict", 26))

    def row(trial: Trial) -> Text:
        why = "no gain" if not trial.gain > 0 else "past the KL's limit"
        figures = f"{trial.fraction:.0%}", number(trial.gain), number(trial.kl)
        return table_row(columns, [*figures, " taken" if trial.accepted else f" {why}"])

    return Table(table_heading(columns), trials, row)
