"""Numbers that a person can turn or type."""

import ast
import contextlib
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pgterm.config.options import Option
from pgterm.errors import UsageError

_NUMBER = r"((?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)(%?)"
_IN_PYTHON = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "x": "*", "^": "**", "²": "**2"}
)
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_LONGEST_SUM = 200  # characters
_ROUND = (1, 2, 5)


def _value_of(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=float(value)):
            return value
        case ast.Name(id="e"):
            return math.e
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_value_of(operand))
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_value_of(left), _value_of(right))
    raise ValueError


def read_number(text: str) -> float:
    """A number or a sum as people write one: 0.3, +.3, 0,3, 30%, 3/10 or 0.1 × 4 (1 − 0.25)."""

    def as_float(number: re.Match[str]) -> str:
        return repr(float(number[1].replace(",", ".")) / (100 if number[2] else 1))

    with contextlib.suppress(SyntaxError, ValueError, KeyError, ArithmeticError):
        source = re.sub(_NUMBER, as_float, text.strip().lower().translate(_IN_PYTHON))
        source = re.sub(r"(?<=[\d)])\s*\(", "*(", source)
        if len(text) <= _LONGEST_SUM:
            value = _value_of(ast.parse(source, mode="eval").body)
            if math.isfinite(value):
                return value
    raise UsageError(f"{text[:20]!r} is not a number; write one such as -.3, 3/10 or 0.1*(4-1)")


class Dial(NamedTuple):
    """A number or a choice that a person can turn or type, and its range."""

    name: str
    label: str
    default: float
    low: float
    high: float
    step: float = 0  # with none, it turns through 1, 2, 5, 10, ...
    names: tuple[str, ...] = ()  # for a choice, whose values are 0, 1, 2, ...
    whole: bool = False

    def show(self, value: float) -> str:
        if self.names:
            return self.names[int(value)]
        return f"{value:.7g}" if self.whole else f"{value:.4g}"

    def checked(self, value: float) -> float:
        """The value, or UsageError if the dial cannot stand there."""
        if not self.low <= value <= self.high or (self.whole and value % 1):
            kind = "a whole number " if self.whole else ""
            raise UsageError(f"{self.label} must be {kind}from {self.low:g} to {self.high:g}")
        return value

    def turned(self, value: float, by: int) -> float:
        """One notch up or down, onto a round value. A choice goes round."""
        if self.names:
            return (value + by) % len(self.names)
        if self.step:
            notches = value / self.step + by * 1e-6
            value = (math.ceil(notches) if by > 0 else math.floor(notches)) * self.step
        elif value or by > 0:
            power = math.floor(math.log10(value or 1e-6))
            near = [digit * 10.0**p for p in range(power - 1, power + 2) for digit in _ROUND]
            onward = [each for each in near[::by] if (each - value) * by > 1e-6 * value]
            value = onward[0]
        return min(max(float(f"{value:.10g}"), self.low), self.high)


def choice(name: str, label: str, *names: str, default: int = 0) -> Dial:
    return Dial(name, label, default, 0, len(names) - 1, 1, names, whole=True)


def dial_for(option: Option, value: Any) -> Dial:
    """The dial of a request's option, set to this value."""
    label = option.label or option.name
    if option.kind is bool:
        return choice(option.name, label, "off", "on", default=int(value))
    if option.choices:
        return choice(option.name, label, *option.choices, default=option.choices.index(value))
    assert option.limits
    return Dial(option.name, label, value, *option.limits, option.step, whole=option.kind is int)


def option_values(options: Iterable[Option], values: Mapping[str, float]) -> dict[str, Any]:
    """Where the dials of these options stand, in their fields' own types."""
    return {
        each.name: each.choices[int(value)] if each.choices else each.kind(value)
        for each in options
        if (value := values.get(each.name)) is not None
    }
