"""An iteration's figures, under the names and in the units that the log uses."""

import hashlib
from typing import Any

import numpy as np

from pgterm.envs.players import Batch
from pgterm.errors import RunError
from pgterm.kernels import losses
from pgterm.kernels.arrays import Floats
from pgterm.kernels.moments import summarise
from pgterm.learn.learner import CriticReport, Plan, PolicyReport

# Adam squares each slope in float32, which overflows a little above this.
_LARGEST_GRADIENT = 1e18


def episode_figures(prefix: str, batch: Batch | None) -> dict[str, Any]:
    if batch is None or not len(batch.returns):
        return {}
    mean, deviation, least, greatest = summarise(batch.returns)
    return {
        f"{prefix}_return": mean,
        f"{prefix}_return_std": deviation,
        f"{prefix}_return_min": least,
        f"{prefix}_return_max": greatest,
        f"{prefix}_episodes": len(batch.returns),
        f"{prefix}_length": int(batch.lengths.sum()) / len(batch.lengths),
    }


def update_figures(
    plan: Plan, policy: PolicyReport, critic: CriticReport | None, reward_scale: float
) -> dict[str, Any]:
    """Values and advantages are given in units of return, whatever scale they were learnt on."""
    figures: dict[str, Any] = {
        "learning_rate": plan.policy_rate,
        "policy_loss": policy.loss,
        "entropy": policy.entropy,
        "kl": policy.kl,
        "grad_norm": policy.gradient_norm,
        "advantage_std": policy.advantage_std * reward_scale,
    }
    if critic:
        figures |= {
            "value_mean": critic.value_mean * reward_scale,
            "baseline_loss": critic.loss * reward_scale * reward_scale,
            "explained_variance": critic.explained_variance,
        }
    if plan.policy_loss.kind != losses.POLICY_GRADIENT:
        figures |= {
            "approx_kl": policy.approx_kl,
            "clip_fraction": policy.clip_fraction,
            "surrogate": policy.surrogate,
            "clipped_surrogate": policy.clipped_surrogate,
            "policy_steps": policy.steps,
        }
    if plan.policy_loss.kind == losses.KL_PENALTY:
        figures["kl_penalty"] = plan.policy_loss.kl_penalty
    return figures


def digest_if_sound(
    parameters: dict[str, Floats], policy: PolicyReport, critic: CriticReport | None
) -> str:
    """The policy's digest. Raises RunError if the update overflowed in either network."""
    for role, report, rate in (("policy", policy, "-lr"), ("critic", critic, "-blr")):
        if report and not (
            report.gradient_norm < _LARGEST_GRADIENT and np.isfinite(parameters[role]).all()
        ):
            raise RunError(
                f"the {role}'s gradient or weights are no longer finite in float32; "
                f"try a lower {rate}, --normalize-rewards or --normalize-observations"
            )
    return digest(parameters["policy"])


def digest(parameters: Floats) -> str:
    return hashlib.sha256(parameters.tobytes()).hexdigest()[:16]
