"""Ways for tests to run pgterm."""

import itertools
import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pgterm
from pgterm.config.layers import read_layers
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.losses import POLICY_GRADIENT, Loss
from pgterm.kernels.nn.shape import Hidden, Shape
from pgterm.runs.run import checked_environment
from pgterm.store.records import End, EnvironmentFacts, Header, Iteration, encode
from pgterm.training.trainer import Trainer

SUPPORT = Path(__file__).parent
TESTS = SUPPORT.parent
SHARED = TESTS.parent.parent / "shared"
FORMAT_1 = TESTS / "fixtures" / "format-1"
PATIENCE = float(os.environ.get("PGTERM_TEST_PATIENCE", 120))  # seconds

launched = []  # so that a failed test leaves no process behind


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line, parse_constant=_not_json) for line in self.out.splitlines()]


def _not_json(word):
    raise ValueError(f"{word} is not strict JSON")


def launch(line, variables=None, **options):
    """pgterm in a process of its own, which can import the probe environments."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(
        [sys.executable, "-m", "pgterm", *shlex.split(line)],
        env=os.environ | {"PYTHONPATH": str(SUPPORT)} | (variables or {}),
        text=True,
        **streams | options,
    )
    launched.append(process)
    return process


def finish(process):
    out, err = process.communicate(timeout=300)
    return Outcome(process.returncode, out, err)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)


def lines_in(folder):
    log = Path(folder, "log.jsonl")
    return log.read_bytes().count(b"\n") if log.exists() else 0


def train(out=None, threads=1, **options):
    return list(pgterm.train(pgterm.configure(**options), out, threads))


def results(records):
    """Every field that a config and seed determine, which is all but the timings."""
    return [
        {name: getattr(each, name) for name in each.__struct_fields__ if not name.endswith("_s")}
        for each in records
    ]


def trainer_for(threads=1, **options):
    config = pgterm.configure(**options)
    return Trainer(config, checked_environment(config), ThreadPool(threads))


def iterate_and_keep_rollout(trainer):
    """One iteration's record, and the batch that it trained on."""
    before, batch = trainer.state(), trainer.collect()
    trainer.restore(before)
    return trainer.iterate(), batch.rollout


def gradients_of_parts(trainer, stops_of):
    """Make one update. Returns its figures, its parts' mean gradients and sizes, and its steps."""
    before, batch = trainer.state(), trainer.collect()
    trace = trainer.learn(batch)
    trainer.restore(before)
    edges, steps = [0, *stops_of(batch)], np.arange(len(trace.samples.targets))
    gradients = []
    for start, stop in itertools.pairwise(edges):
        weights = ((start <= steps) & (steps < stop)) * len(steps) / (stop - start)
        own = trace.samples._replace(targets=trace.samples.targets * weights)
        gradients.append(trainer.policy.gradient(Loss(POLICY_GRADIENT), own)[0])
    return trace.figures, np.array(gradients, np.float64), np.diff(edges), len(steps)


def shape_of(layers, inputs, outputs=2, relu=False, **more):
    return Shape(inputs, (*map(Hidden._make, read_layers(layers)),), outputs, relu, **more)


def parameters_of(trainer):
    return {role: model.parameters() for role, model in trainer.models.items()}


def write_log(folder, length=None, solved=None, options=None, **columns):
    """A session whose figures are made up."""
    config = pgterm.configure(**options or {})
    length = length or len(next(iter(columns.values())))
    facts = EnvironmentFacts("compiled", 4, 2, 500, solved)
    records = [Header(config=config, versions={}, environment=facts)]
    for i in range(length):
        figures = {name: float(values[i]) for name, values in columns.items()}
        figures |= {name: int(figures[name]) for name in figures if name.endswith("_episodes")}
        totals = {"env_steps": 1000 * (i + 1), "eval_steps": 0, "wall_s": (i + 1) / 100}
        records.append(Iteration(iteration=i, policy_digest="0" * 16, **totals, **figures))
    Path(folder).mkdir(parents=True)
    Path(folder, "log.jsonl").write_bytes(b"".join(map(encode, [*records, End("finished")])))
    return folder
