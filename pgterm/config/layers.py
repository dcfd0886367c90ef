"""The text of --layers, such as conv16k3s2-gru64-64."""

import re
from collections.abc import Iterable

from pgterm.errors import UsageError

MOST_LAYERS = 64
MOST_UNITS = 8192
_LARGEST_FILTER = 64

Layer = tuple[str, int, int, int]  # its kind, its units, and a convolution's size and stride

_NONE = "linear"
_DENSE_OR_GRU = re.compile(r"(gru)?(\d{1,9})", re.ASCII)
_CONVOLUTION = re.compile(r"conv(\d{1,9})k(\d{1,9})(?:s(\d{1,9}))?", re.ASCII)


def _read_layer(word: str) -> Layer:
    if found := _DENSE_OR_GRU.fullmatch(word):
        layer = found[1] or "dense", int(found[2]), 1, 1
    elif found := _CONVOLUTION.fullmatch(word):
        layer = "conv", int(found[1]), int(found[2]), int(found[3] or 1)
    else:
        raise UsageError(
            f"--layers has no layer {word[:40]!r}: write 64 for a dense one, gru64 for memory, or "
            "conv16k3s2 for 16 filters of 3x3 at stride 2, and join them as in gru64-64"
        )
    _, units, size, stride = layer
    if not 1 <= units <= MOST_UNITS:
        raise UsageError(f"--layers: {word} must have from 1 to {MOST_UNITS:,} units")
    if not (1 <= size <= _LARGEST_FILTER and 1 <= stride <= _LARGEST_FILTER):
        raise UsageError(f"--layers: {word}'s size and stride must be from 1 to {_LARGEST_FILTER}")
    return layer


def read_layers(text: str) -> list[Layer]:
    """The hidden layers that the text names. Raises UsageError if they cannot be a network."""
    words = re.split(r"[-,\s]+", text.lower().strip("[]() "))
    layers = [] if words == [_NONE] else [_read_layer(word) for word in words]
    if len(layers) > MOST_LAYERS:
        raise UsageError(f"--layers may have at most {MOST_LAYERS} layers")
    are_convolutions = [kind == "conv" for kind, *_ in layers]
    if are_convolutions != sorted(are_convolutions, reverse=True):
        raise UsageError("--layers must have its convolutions first, as other layers flatten")
    return layers


def spell_layers(layers: Iterable[Layer]) -> str:
    words = []
    for kind, units, size, stride in layers:
        if kind == "conv":
            words.append(f"conv{units}k{size}" + (f"s{stride}" if stride > 1 else ""))
        else:
            words.append(str(units) if kind == "dense" else f"{kind}{units}")
    return "-".join(words) or _NONE
