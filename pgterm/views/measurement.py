"""A real run's measured gradients: their table, and the advice that it supports."""

from collections.abc import Iterator

from rich.text import Text

from pgterm.reports.variance import Advice, Measured, Measurement
from pgterm.views.layout import Column, lines, table_heading, table_row
from pgterm.views.words import count, figure, listed

_MOST_TIED_NAMED = 3


def about(found: Measurement) -> Text:
    said = Text(
        f"The networks before update {found.update}, on {found.batches} batches of "
        f"{found.batch_size:,} steps. The reference is {found.reference} on "
        f"{found.reference_batches} more. ± is 95%."
    )
    if not found.matches_log:
        said.append(
            " These are NOT the recorded networks: recomputing them gave another digest.",
            "bold red",
        )
    return said


def _with_margin(measured: Measured | None, unit: float = 1) -> str:
    """To the digits that the margin supports."""
    if measured is None:
        return "-"
    value, margin = measured.value / unit, (measured.high - measured.value) / unit
    if max(abs(value), margin) >= 1000:
        return f"{value:.1e}±{margin / abs(value or 1):.0%}".replace("e+0", "e")
    digits = 0 if margin >= 5 else 1 if margin >= 0.5 else 2 if margin >= 0.02 else 3
    return f"{round(value, digits) + 0.0:.{digits}f}±{margin:.{digits}f}"


def _unit(found: Measurement) -> tuple[float, str]:
    """Errors mean most beside the gradient's own size, where that could be measured."""
    if found.best_aimed:
        return found.gradient_sq.value, "‖gradient‖²"
    return min(
        (each.variance.value for each in found.estimators if each.variance.value > 0), default=1
    ), "the least variance"


def table(found: Measurement, ascii_only: bool) -> Text:
    unit, _ = _unit(found)
    headings = {"variance": 12, "bias sq.": 13, "error": 12, "signal/noise": 12, "cosine": 12}
    columns = [
        Column("estimator", 12),
        *(Column(name, width, True) for name, width in headings.items()),
    ]
    rows = []
    for each in found.estimators:
        sizes = [_with_margin(size, unit) for size in (each.variance, each.bias_sq, each.mse)]
        cells = [*sizes, _with_margin(each.snr), _with_margin(each.cosine)]
        rows.append(
            table_row(
                columns,
                [each.name, *(cell.replace("±", "+-") if ascii_only else cell for cell in cells)],
            )
        )
    return lines([table_heading(columns), *rows])


def _choice(best: str, tied: list[str]) -> str:
    if len(tied) > _MOST_TIED_NAMED:
        return f"the data cannot tell among {len(tied) + 1} of them"
    return f"{best} (tied with {listed(tied)})" if tied else best


def _by_batch(advice: list[Advice]) -> Iterator[str]:
    """Neighbouring sizes with the same answer are said together."""
    choices = [_choice(each.best, each.tied) for each in advice]
    first = 0
    for index, choice in enumerate(choices):
        if choices[index + 1 : index + 2] != [choice]:
            sizes = dict.fromkeys(count(advice[at].batch_size) for at in (first, index))
            yield f"at {' to '.join(sizes)} steps, {choice}"
            first = index + 1


def advice(found: Measurement) -> Iterator[str]:
    unit, name = _unit(found)
    within = f" ± {(found.gradient_sq.high - unit) / unit:.0%}" if found.best_aimed else ""
    yield f"Variance, bias and error are in units of {name}, which is {figure(unit)}{within}."
    yield f"Least error: {'; '.join(_by_batch(found.advice))}."
    if not found.best_aimed:
        yield (
            "The true gradient cannot be told from zero here, so a low error may only mean a small "
            "estimate, and there is no direction or batch size to advise. More --batches may help."
        )
        return
    best = next(each for each in found.estimators if each.name == found.best_aimed[0])
    yield (
        "Adam ignores scale, so the cosine may matter more: "
        f"{_choice(best.name, found.best_aimed[1:])}."
    )
    if best.snr and best.snr.low > 0:
        least, most = (count(found.batch_size / snr) for snr in (best.snr.high, best.snr.low))
        yield f"With {best.name}, signal passes noise at a batch of {least} to {most} steps."
    else:
        yield f"The data cannot tell what batch would lift {best.name}'s signal above its noise."
