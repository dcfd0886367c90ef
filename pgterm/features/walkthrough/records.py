"""What the walkthrough asks its worker, and all that one update shows."""

import msgspec

from pgterm.features.inspector.records import Episode, OpenedStep, Outcome, Step
from pgterm.features.play.records import Scene
from pgterm.jobs.messages import Request

# As `configure` takes them. The batch is small enough to read through, and so needs small steps.
SETTINGS = {"env": "CartPole-v1", "batch_size": 500, "discount": 0.99, "learning_rate": 0.002}
ESTIMATORS = ("reinforce", "reward-to-go", "baseline", "gae", "actor-critic")


class WalkRequest(Request, frozen=True):
    """The update that follows those of `history`, which names the estimator of each."""

    ANSWERED_BY = "pgterm.features.walkthrough.updates"
    history: tuple[str, ...] = ()
    estimator: str = "reward-to-go"
    episode: int = 0
    t: int = 0


class Weight(msgspec.Struct, frozen=True):
    """One weight's way through Adam."""

    name: str
    gradient: float
    mean: float  # the running mean of its gradients, corrected for starting at 0
    root_mean_square: float
    change: float
    before: float


class Walk(msgspec.Struct, frozen=True):
    """One update, from its episodes to the policy that it leaves."""

    request: WalkRequest
    returns: list[float]  # each batch's mean, up to this one's
    episodes: list[Episode]
    bias_terms: list[float]  # each episode's sum of Â ∇ ln π, along the first of `weights`
    steps: list[Step]  # of the chosen episode
    scenes: list[Scene]
    opened: OpenedStep
    weights: list[Weight]
    outcome: Outcome
    return_before: float
    policy_digest: str
    # π(right) against the pole's angular velocity, with all else at 0.
    spins: list[float]
    right_before: list[float]
    right_after: list[float]
