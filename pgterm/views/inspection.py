"""An inspected update in words: whether it is the recorded one, and what it did."""

import statistics
from collections.abc import Iterator

from rich.text import Text

from pgterm.charts import looks
from pgterm.charts.bars import bar
from pgterm.reports.inspection import Inspection, Outcome
from pgterm.views.layout import Column, beside, lines, table_heading, table_row
from pgterm.views.words import counted, number, printable

_LONG_STEP_KL = 0.1


def verdict(seen: Inspection) -> Text:
    if seen.matches_log:
        source = f"checkpoint {seen.recomputed_from}" if seen.recomputed_from else "the start"
        return Text.assemble(
            (f"Update {seen.update}", "bold"),
            f", recomputed from {source}. ",
            ("Its digest matches the log.", "green"),
        )
    return Text.assemble(
        (f"This is NOT the recorded update {seen.update}.", "bold red"),
        f" Recomputing gives digest {seen.policy_digest[:8]} where the log has "
        f"{printable(seen.logged_digest[:8])}, and differs from update {seen.first_difference} on. "
        "The device or a library differs, or the environment was edited or ignores its seed.",
    )


def _degrees(angle: float | None) -> str:
    return "-" if angle is None else f"{angle:.0f}°"


def findings(seen: Inspection) -> Text:
    """Each sentence is there only when its figures call for it."""
    return Text(" ".join([*_of_the_batch(seen), *_of_the_step(seen)]))


def _of_the_batch(seen: Inspection) -> Iterator[str]:
    episodes = seen.episodes
    returns = sorted({each.episode_return for each in episodes if each.ending != "cut"})
    size = f"The batch: {counted(seen.batch_steps, 'step')} in {counted(len(episodes), 'episode')}"
    if len(returns) > 1:
        yield f"{size}, with returns from {number(returns[0])} to {number(returns[-1])}."
    else:
        yield size + (f", with a return of {number(returns[0])}." if returns else ".")
    steps = seen.steps + seen.hardest_steps
    unvaried = len(returns) == 1 and len({step.reward for step in steps}) == 1
    if not seen.outcome.grad_norm:
        yield "Its gradient is zero, so any movement is Adam's momentum from earlier batches."
    elif unvaried and steps[0].value is None:
        yield "No episode did better than another, so nothing tells good actions from bad."
    elif len(episodes) > 1:
        most = max(episodes, key=lambda each: abs(each.push))
        yield f"Episode {most.episode} gives {most.push:.0%} of the gradient."


def _of_the_step(seen: Inspection) -> Iterator[str]:
    made = seen.outcome
    if not seen.epochs and (made.step_angle or 0) > 90:
        yield "Adam's momentum carried the step against this gradient."
    long = ", which is a long step" if made.kl > _LONG_STEP_KL else ""
    yield f"The policy moved by KL {number(made.kl)}{long}."
    if seen.std_before and seen.mean_shift is not None:
        shift, std = number(seen.mean_shift), number(statistics.fmean(seen.std_before))
        yield f"Its mean action shifted by {shift} times its noise, σ = {std}."
    before, after = number(seen.return_before), number(made.return_after)
    yield f"In a short trial from the same starts, it scores {before} before and {after} after."


def layers_table(seen: Inspection, width: int, ascii_only: bool) -> Text:
    length = max((min(width, 110) - 32) // 2, 1)
    largest = [
        max(getattr(each, name) for each in seen.layers) or 1
        for name in ("gradient_norm", "step_norm")
    ]
    rows = [Text(f"{'layer':<11}{'gradient norm':<{length + 10}}step's length", "dim")]
    for layer in seen.layers:
        rows.append(Text(f"{layer.name:<11}"))
        for value, most, colour in zip(
            (layer.gradient_norm, layer.step_norm), largest, (looks.BLUE, looks.ORANGE), strict=True
        ):
            rows[-1].append(bar(value / most, length, colour, ascii_only)).append(
                f" {number(value):<9}"
            )
    made = seen.outcome
    whole = f"{'whole':<11}{number(made.grad_norm):<{length + 10}}{number(made.step_norm)}"
    angle = "" if made.step_angle is None else f", at {_degrees(made.step_angle)} to the gradient"
    return lines([*rows, whole + angle])


def what_if_table(seen: Inspection) -> Text:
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
    between = (
        "One of the gradients is zero."
        if angle is None
        else f"The two gradients lie {angle:.1f}° apart."
    )
    return lines(
        [
            table,
            "",
            Text(between, "bold"),
            f"Returns are from a short trial. Before the update: {number(seen.return_before)}.",
        ]
    )
