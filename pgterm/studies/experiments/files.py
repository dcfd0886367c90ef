"""An experiment's file, and the runs that it asks for."""

import math
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from pgterm.config import configure
from pgterm.store import folders
from pgterm.studies.sweep.grid import Job

NAMES = ("cartpole", "baseline", "gae", "pendulum")


class Variant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str
    seconds: float  # that one run takes on a recent core
    options: dict[str, Any] = {}


class Plot(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    variants: list[str]
    metric: str = "train_return"
    smoothing: int = 1


class Test(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Either `of` has more of the measure than `above` has, or its measure is within a range."""

    measure: str
    of: str
    above: str | None = None
    within: tuple[float, float] = (-math.inf, math.inf)
    level: float = 0.0  # for the measures that take one
    beside: str | None = None  # for those that look at another variant


class Claim(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    says: str
    tests: list[Test]


class Experiment(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    seeds: int
    options: dict[str, Any]
    variants: dict[str, Variant]
    plots: list[Plot]
    claims: list[Claim]

    def folder(self, out: Path | None = None) -> Path:
        return (
            out.expanduser() / self.name if out else folders.root() / f"reproduce-{self.name}"
        ).absolute()

    def options_of(self, variant: str) -> dict[str, Any]:
        return self.options | self.variants[variant].options

    def jobs(self, seeds: int, out: Path | None = None) -> dict[str, list[Job]]:
        """By variant, for seeds 1 and up."""
        return {
            name: [
                Job(
                    configure(**self.options_of(name), seed=seed),
                    self.folder(out) / f"{name}_seed={seed}",
                    variant.seconds,
                )
                for seed in range(1, seeds + 1)
            ]
            for name, variant in self.variants.items()
        }


def read_experiment(name: str) -> Experiment:
    text = Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text) | {"name": name}, Experiment)
