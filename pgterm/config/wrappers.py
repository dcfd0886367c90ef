"""The text of a --wrapper: `module:Name`, and any arguments as they would be written in Python."""

import ast
import re
from typing import Any, NamedTuple

from pgterm.errors import UsageError
from pgterm.usercode.imports import Named

_JSON_WORDS = {"true": True, "false": False, "null": None}


class WrapperCall(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def name_in(text: str) -> str:
    """A wrapper's `module:Name`, without its arguments."""
    return text.partition("(")[0].strip() if "(" in text else text


def read_wrapper(text: str) -> WrapperCall:
    """The call that a --wrapper describes. Arguments are literals, so reading them runs nothing."""
    if isinstance(text, Named):
        return WrapperCall(text, (), {})
    name, bracket, rest = text.partition("(")
    try:
        call = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        if not (re.fullmatch(r"[\w.]+:[\w.<>]+", name.strip()) and isinstance(call, ast.Call)):
            raise ValueError
        keywords = {each.arg or "": _literal(each.value) for each in call.keywords}
        return WrapperCall(name.strip(), tuple(map(_literal, call.args)), keywords)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise UsageError(
            "--wrapper needs module:Name, with any numbers, quoted text or lists in brackets, as "
            f"in 'gymnasium.wrappers:FrameStackObservation(stack_size=4)', not {text[:80]!r}"
        ) from None


def tidied(text: str) -> str:
    """A --wrapper spelt in one way, whatever its spaces and quotes were."""
    if "(" not in text:
        return text
    name = read_wrapper(text).name
    call = ast.parse("f(" + text.partition("(")[2])
    return name + ast.unparse(call).removeprefix("f")


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _JSON_WORDS:
        return _JSON_WORDS[node.id]
    return ast.literal_eval(node)


def read_wrappers(text: str) -> list[str]:
    """Several wrappers with spaces between them, or "none"."""
    text = text.strip()
    return [] if text.lower() in ("", "none") else re.split(r"\s+(?=[\w.]+:[^\W\d])", text)
