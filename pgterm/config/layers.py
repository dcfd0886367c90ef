"""The text of --layers, such as conv16k3s2-gru64-64."""

import re
from collections.abc import Iterable

from pgterm.errors import UsageError

MOST_LAYERS, MOST_UNITS, LARGEST_FILTER = 64, 8192, 64

Layer = tuple[str, int, int, int]  # its kind, its units, and a convolution's size and stride

_NONE = "linear"
_LAYER = re.compile(r"(gru|)(\d{1,9})|(conv)(\d{1,9})k(\d{1,9})(?:s(\d{1,9}))?", re.ASCII)


def _read_layer(word: str) -> Layer:
    if not (found := _LAYER.fullmatch(word)):
        raise UsageError(
            f"--layers has no layer {word[:40]!r}: write 64 for a dense one, gru64 for memory, or "
            "conv16k3s2 for 16 filters of 3x3 at stride 2, and join them as in gru64-64"
        )
    kind, units = found[1] or found[3] or "dense", int(found[2] or found[4])
    size, stride = int(found[5] or 1), int(found[6] or 1)
    if not 1 <= units <= MOST_UNITS:
        raise UsageError(f"--layers: {word} must have from 1 to {MOST_UNITS:,} units")
    if not (1 <= size <= LARGEST_FILTER and 1 <= stride <= LARGEST_FILTER):
        raise UsageError(f"--layers: {word}'s size and stride must be from 1 to {LARGEST_FILTER}")
    return kind, units, size, stride


def read_layers(text: str) -> list[Layer]:
    """The hidden layers that the text names. Raises UsageError if they cannot be a network."""
    words = re.split(r"[-,\s]+", text.lower().strip("[]() "))
    layers = [] if words == [_NONE] else [*map(_read_layer, words)]
    if len(layers) > MOST_LAYERS:
        raise UsageError(f"--layers may have at most {MOST_LAYERS} layers")
    are_convolutions = [kind == "conv" for kind, *_ in layers]
    if are_convolutions != sorted(are_convolutions, reverse=True):
        raise UsageError("--layers must have its convolutions first, as other layers flatten")
    return layers


def spell_layers(layers: Iterable[Layer]) -> str:
    """The one way in which pgterm writes these layers."""
    words = []
    for kind, units, size, stride in layers:
        if kind == "conv":
            words.append(f"conv{units}k{size}" + (f"s{stride}" if stride > 1 else ""))
        else:
            words.append(f"gru{units}" if kind == "gru" else str(units))
    return "-".join(words) or _NONE
