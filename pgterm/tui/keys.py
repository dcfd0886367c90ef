"""One table of keys for each screen drives its footer, its help and the command palette."""

from collections.abc import Iterator, Mapping

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import key_to_character

Keys = list[BindingType]

_NAMES = {
    "escape": "esc",
    "pageup": "pgup",
    "pagedown": "pgdn",
    "space": "space",
    "slash": "/",
    "minus": "-",
    "plus": "+",
}


def key(
    keys: str, action: str, does: str, footer: str = "", shown: str = "", first: bool = False
) -> Binding:
    """With a `footer` word it shows there, under `shown`. A `first` key is taken before widgets."""
    display = shown or key_names(keys).split()[0]
    return Binding(keys, action, footer, bool(footer), display, first, does)


def key_names(keys: str) -> str:
    def name(word: str) -> str:
        character = key_to_character(word)
        return _NAMES.get(word) or (character if character and character.isprintable() else word)

    return " ".join(map(name, keys.split(",")))


def key_hints(keys: Mapping[str, str]) -> Text:
    """For keys that a widget takes, which the footer does not know."""
    hints = (
        Text.assemble((name, "bold"), (f" {does.lower()}", "dim")) for name, does in keys.items()
    )
    return Text("  ", no_wrap=True).join(hints)


def keys_of(node: DOMNode) -> Iterator[Binding]:
    """Those made by `key` that apply just now."""
    for kind in type(node).__mro__:
        for each in vars(kind).get("BINDINGS", ()) if kind.__module__.startswith("pgterm") else ():
            if each.tooltip and node.check_action(each.action.partition("(")[0], ()):
                yield each
