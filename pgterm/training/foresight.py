"""The large kernels that a run will call, so that other cores can compile them meanwhile.

Only the types of the arguments count, so these are made for the smallest of networks.
"""

import numpy as np

from pgterm.config import RunConfig
from pgterm.envs.environment import Environment
from pgterm.kernels.arrays import aligned_zeros
from pgterm.kernels.compiler.dispatch import Job
from pgterm.kernels.compiler.jit import job
from pgterm.kernels.nn import descent, fisher, losses, passes
from pgterm.kernels.nn.adam import new_adam
from pgterm.kernels.nn.building import any_kind, new_network
from pgterm.kernels.nn.network import new_workspace
from pgterm.kernels.nn.sequences import NO_MEMORY
from pgterm.kernels.nn.shape import Shape
from pgterm.kernels.rollout import acting, lockstep
from pgterm.kernels.rollout.buffer import new_rollout
from pgterm.training.batches import samples_of
from pgterm.training.shapes import shapes


def kernels_of(config: RunConfig, env: Environment) -> list[Job]:
    """Those that the run will reach last come first, as it compiles its next one itself."""
    kind = any_kind(shapes(config, env.spaces)["policy"])
    network = new_network(Shape(1, (), 1))[0]._replace(any_kind=kind)
    floats, float_table = aligned_zeros(1), aligned_zeros(1, 1)
    ints, int_table = np.zeros(1, np.int64), np.zeros((1, 1), np.int64)
    work = new_workspace(network, 1)
    rollout = new_rollout(0, 1, 1, 1)
    samples = samples_of(rollout, float_table, ints)

    schedule = descent.Schedule(int_table, 1, 1, 0.0)
    adam = new_adam(floats, 0.0)
    loss = losses.Loss(losses.POLICY_GRADIENT)
    shared = descent.new_shared(float_table, float_table, schedule)
    jobs = [
        job(descent.descend, network, adam, loss, samples, schedule, shared, work),
        job(passes.predict, network, work, float_table, NO_MEMORY, ints, float_table, float_table),
    ]
    if config.method.update_rule == "trust-region":
        kept = fisher.new_kept(network, samples)
        jobs += [
            job(fisher.add_products, network, network, ints, kept, work, float_table, ints),
            job(fisher.keep, network, samples, ints, kept, work),
        ]
    else:
        jobs.append(job(losses.mean_divergence, network, samples, ints, float_table, floats))
    if env.simulator == "gymnasium":
        return jobs

    actor = acting.Actor(network, ints, float_table, 0.0, work, floats)
    player = env.dynamics, env.new_states(1), actor, acting.new_slots(1, actor, 1)
    if config.eval_batch_size or not config.method.has_fixed_batches:
        quota = lockstep.new_quota([(0, 1, 1, False)], 1, 1)
        jobs += [
            job(lockstep.sort_steps, rollout, int_table, 0, ints, rollout),
            job(lockstep.play_episodes, *player, quota, rollout, int_table, 0, 0),
        ]
    if config.method.has_fixed_batches:
        copies = acting.new_copies(1, 1, 1, 0)
        jobs.append(job(lockstep.play_copies, *player, copies, rollout, ints))
    return jobs
