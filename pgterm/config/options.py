"""An option, described once beside its field. Flags, checks and the TUI's dials derive from it."""

import dataclasses
from collections.abc import Callable
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from pgterm.errors import UsageError

LONGEST_TEXT = 200
SEED_LIMITS = (0, 2**63 - 1)


@dataclasses.dataclass(frozen=True)
class Option:
    """What a person may set a field to. It goes in its type: `Annotated[int, Option(…)]`."""

    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    importable: bool = False  # whether `module:name` will do too, or in Python the object itself
    aliases: tuple[str, ...] = ()
    flag: str = ""  # by default, the field's name with dashes
    metavar: str = ""
    read: Callable[[str], Any] | None = None  # for text that is not simply of the field's type
    label: str = ""  # of its dial; by default, the field's name
    step: float = 0  # of its dial; with none, that turns through 1, 2, 5, 10, ...
    # `options_of` takes these from the field.
    name: str = ""
    kind: type = str
    default: Any = None

    @property
    def short_flag(self) -> str | None:
        return next((alias for alias in self.aliases if not alias.startswith("--")), None)

    @property
    def named(self) -> str:
        """The option as messages name it, as in -n/--n-iter."""
        return f"{self.short_flag}/{self.flag}" if self.short_flag else self.flag

    @property
    def allowed(self) -> str:
        return " to ".join(f"{x:,}" if isinstance(x, int) else f"{x:g}" for x in self.limits or ())

    def check(self, value: Any) -> None:
        """Raise UsageError unless the value is None, or one that the option allows."""
        if value is None:
            return
        if self.choices and value not in self.choices and not (self.importable and ":" in value):
            own = "; your own is module:name" if self.importable else ""
            raise UsageError(
                f"{self.named} must be one of {', '.join(self.choices)}, not {value!r}{own}"
            )
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise UsageError(f"{self.named} must be from {self.allowed}, not {value}")
        if self.kind is str and not (0 < len(value) <= LONGEST_TEXT and value.isprintable()):
            raise UsageError(f"{self.named} must be 1 to {LONGEST_TEXT} printable characters")


def options_of(struct: type[msgspec.Struct]) -> dict[str, Option]:
    options = {}
    for field in msgspec.structs.fields(struct):
        for option in getattr(field.type, "__metadata__", ()):
            hint = get_args(field.type)[0]
            kind = get_args(hint)[0] if get_origin(hint) in (UnionType, Union) else hint
            options[field.name] = dataclasses.replace(
                option,
                flag=option.flag or "--" + field.name.replace("_", "-"),
                name=field.name,
                kind=get_origin(kind) or kind,
                default=None if field.default is msgspec.NODEFAULT else field.default,
            )
    return options
