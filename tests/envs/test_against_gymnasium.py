"""pgterm's own environments beside Gymnasium's, from the same states with the same actions."""

import gymnasium
import numpy as np
import pytest

import pgterm
from pgterm.config import RunConfig
from pgterm.envs.catalogue import CATALOGUE
from pgterm.envs.gym.registry import find_spec
from pgterm.envs.gym.spaces import Translator
from pgterm.envs.opening import open_environment
from pgterm.kernels import rng
from pgterm.kernels.compiler.thread_pool import ThreadPool
from pgterm.kernels.nn.shape import affines
from pgterm.kernels.rollout import acting
from pgterm.kernels.rollout.buffer import TERMINATED, TIME_LIMIT
from pgterm.store.records import BUILT_IN
from pgterm.training.batches import BatchRequest
from pgterm.training.collectors import EpisodeCollector
from pgterm.training.models import new_models

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# The rest drift from their references within an episode, so other tests take single steps in them.
EXACT = [entry.id for entry in CATALOGUE.values() if entry.family in ("classic", "robot")]
NEVER_TERMINATE = ("Pendulum-v1", "HalfCheetah-v4", "HalfCheetah-v5")


def make(id, **options):
    return gymnasium.make(find_spec(RunConfig(env=id)), **options)


def opened(id, **options):
    config = pgterm.configure(env=id, n_layers=0, **options)
    return config, open_environment(config)


def pumping(id, policy):
    """Linear policies that reach the goals which a random one would not."""
    parameters, (layer,) = policy.parameters(), affines(policy.shape)
    weights, _ = layer.split(parameters[: layer.size])
    if id.startswith("MountainCar"):  # push the way it is moving
        slopes = [-1e4, 0, 1e4] if id == "MountainCar-v0" else [1e3]
        weights[:, 1] = slopes
    if id == "Acrobot-v1":  # torque the way the elbow is turning
        weights[:, 5] = [-5, 0, 5]
    policy.set_parameters(parameters)


def play(id, steps, **options):
    """A rollout from the rollout kernel, and the state that began each of its episodes."""
    stepper = "mujoco" if CATALOGUE[id].family == "robot" else None
    config, env = opened(id, stepper=stepper, **options)
    policy = new_models(config, env.spaces, ThreadPool(1))["policy"]
    if "ep_len" not in options:
        pumping(id, policy)
    collector = EpisodeCollector(env, config, ThreadPool(1))
    batch = collector.collect(policy, BatchRequest("training", 7, steps))
    return batch, first_states(env, 7, len(batch.ends))


def first_states(env, stream, count):
    copies = acting.new_copies(1, 1, env.spaces.action_size, 0)
    copies.streams[0], states, found = stream, env.new_states(1), []
    for episode in range(count):
        copies.episodes[0] = episode
        acting.replay(env.dynamics, states, copies)
        found.append(
            state_of(env.new_states.owned[-1]) if env.simulator == "mujoco" else states[0].copy()
        )
    return np.array(found)


def state_of(data):
    return np.concatenate([data.qpos, data.qvel])


def start_from(theirs, state):
    theirs.reset(seed=0)
    inner = theirs.unwrapped
    if hasattr(inner, "model"):
        import mujoco

        mujoco.mj_resetData(inner.model, inner.data)
        inner.set_state(state[: inner.model.nq], state[inner.model.nq :])
    else:
        inner.state = state[: len(inner.state)].copy()


def follow(id, batch, starts, raw_actions=False, ep_len=None):
    """Repeat the rollout's actions in Gymnasium, checking each step. Returns the endings seen."""
    theirs, rollout = make(id, max_episode_steps=ep_len), batch.rollout
    space = theirs.action_space
    # Gymnasium rounds these two to float32 as it goes; they are kept in float64 here.
    tolerance = 1e-4 if id == "MountainCarContinuous-v0" else 1e-5
    for first, last, state in zip([0, *batch.ends[:-1] + 1], batch.ends, starts, strict=True):
        start_from(theirs, state)
        total = 0.0
        for row in range(first, last + 1):
            action = rollout.actions[row].astype(np.float64)
            if isinstance(space, gymnasium.spaces.Discrete):
                action = int(action[0])
            elif not raw_actions:
                action = action.clip(space.low, space.high)
            observation, reward, terminated, truncated, _ = theirs.step(action)
            ours = rollout.final_observations[row] if row == last else rollout.observations[row + 1]
            np.testing.assert_allclose(ours, observation, rtol=1e-6, atol=tolerance)
            assert rollout.rewards[row] == pytest.approx(reward, rel=1e-6, abs=1e-6)
            assert rollout.endings[row] == (TERMINATED if terminated else TIME_LIMIT * truncated)
            total += reward
        assert rollout.returns[last] == pytest.approx(total, rel=1e-6, abs=1e-6)
    return set(rollout.endings[batch.ends])


@pytest.mark.parametrize("id", EXACT)
def test_through_whole_episodes(id):
    endings = follow(id, *play(id, 1001))
    assert (TIME_LIMIT if id in NEVER_TERMINATE else TERMINATED) in endings


@pytest.mark.parametrize("id", EXACT)
def test_through_a_short_time_limit_with_raw_actions(id):
    options = {"ep_len": 3, "raw_actions": True}
    assert TIME_LIMIT in follow(id, *play(id, 60, **options), **options)


@pytest.mark.parametrize("id", CATALOGUE)
def test_first_observations_are_distributed_as_gymnasiums(id):
    count, theirs = 1000, make(id)
    firsts = (theirs.reset(seed=seed)[0] for seed in range(count))
    flat = [gymnasium.spaces.flatten(theirs.observation_space, each) for each in firsts]
    expected = np.sort(flat, axis=0)
    config, env = opened(id, ep_len=1)
    policy = new_models(config, env.spaces, ThreadPool(1))["policy"]
    request = BatchRequest("training", rng.stream(1, rng.Purpose.TRAINING), count)
    found = np.sort(
        env.spaces.unpacked(
            EpisodeCollector(env, config, ThreadPool(1))
            .collect(policy, request)
            .rollout.observations
        ),
        axis=0,
    )
    for ours, reference in zip(found.T, expected.T.astype(np.float32), strict=True):
        if (
            np.ptp(reference) < 1e-9 and CATALOGUE[id].family != "table"
        ):  # a rare start may be unseen
            np.testing.assert_allclose(ours, reference, atol=1e-9)
            continue
        both = np.concatenate([ours, reference])
        gap = np.abs(ours.searchsorted(both, "right") - reference.searchsorted(both, "right")).max()
        # Kolmogorov and Smirnov at 1e-5 each, so about 0.5% over all the columns of all the tasks.
        assert gap / count < 2.47 * np.sqrt(2 / count)


@pytest.mark.parametrize("entry", CATALOGUE.values(), ids=CATALOGUE)
def test_the_catalogue_agrees_with_gymnasium(entry):
    if "Lunar" in entry.id:
        pytest.importorskip("Box2D")
    from pgterm.envs.environment import catalogued

    theirs = make(entry.id)
    expected = Translator(
        RunConfig(), theirs.observation_space, theirs.action_space, BUILT_IN
    ).spaces
    ours = catalogued(
        entry, pgterm.configure(), simulator=None, dynamics=None, new_states=None
    ).spaces
    for mine, reference in zip(ours, expected, strict=True):
        np.testing.assert_equal(mine, reference)
    assert entry.time_limit == (theirs.spec.max_episode_steps or 100_000)
    assert entry.solved == (None if entry.id == "Taxi-v4" else theirs.spec.reward_threshold)
