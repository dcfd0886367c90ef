"""Figures with dials, which lessons name. To add one, give its class a row in `EXHIBITS`."""

from pgterm.exhibits import baselines, corridor, gae, ppo, stepper, theorem
from pgterm.exhibits.exhibit import Exhibit

EXHIBITS: dict[str, type[Exhibit]] = {
    "update": stepper.Stepper,
    "random-update": stepper.RandomUpdate,
    "three-points": corridor.ThreePoints,
    "corridor": corridor.Corridor,
    "corridor-runs": corridor.CorridorRuns,
    "fork": theorem.Fork,
    "delayed-credit": theorem.DelayedCredit,
    "baseline": baselines.Baseline,
    "trap": baselines.Trap,
    "normalising": baselines.Normalising,
    "gae": gae.Gae,
    "actor-critic": gae.ActorCritic,
    "ppo": ppo.Objectives,
}
