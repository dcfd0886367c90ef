"""The exact lab, against listing every episode of small random tasks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import float64_twins
from pgterm.features.lessons import corridor
from pgterm.features.variance import tasks
from pgterm.features.variance.average_reward import best_rate, reward_rate
from pgterm.features.variance.estimators import ACTION_BASELINE, recipes
from pgterm.features.variance.moments import error_bound, exact_error, exact_moments
from pgterm.features.variance.tasks import Problem, trained

discounts = st.sampled_from([1.0, 0.9, 0.5, 0.0])
critics = st.sampled_from([None, 0.0, 0.3, 2.0])


@st.composite
def problems(draw, longest):
    dice = np.random.default_rng(draw(st.integers(0, 10**6)))
    states, actions = draw(st.integers(1, 3)), draw(st.integers(2, 3))
    outcomes = [
        [
            [
                (p, dice.integers(states), dice.normal(1), dice.random() < 0.2)
                for p in dice.dirichlet([1, 1])
            ]
            for _ in range(actions)
        ]
        for _ in range(states)
    ]
    rows = np.minimum(np.arange(states), draw(st.integers(0, 2)))  # some states may look alike
    mdp = tasks.from_outcomes(
        outcomes, dice.dirichlet(np.ones(states)), rows, draw(st.sampled_from([0, 0.7]))
    )
    return Problem(
        mdp, dice.normal(size=mdp.table_shape), draw(st.integers(1, longest)), draw(discounts)
    )


def episodes(problem, state, t=0):
    """Each with its chance. Noise of ±σ has the two moments of a Gaussian that count."""
    mdp = problem.mdp
    noises = (-mdp.noise, mdp.noise) if mdp.noise else (0,)
    for (action, outcome), chance in np.ndenumerate(problem.probabilities[state]):
        at = state, action, outcome
        ends = t + 1 == problem.horizon or not mdp.going_on[at]
        for onward, rest in [(1, [])] if ends else episodes(problem, mdp.following[at], t + 1):
            for noise in noises:
                yield (
                    chance * onward / len(noises),
                    [(state, action, mdp.rewards[at] + noise), *rest],
                )


def every_episode(problem):
    starts = enumerate(problem.mdp.starts)
    return [(start * p, steps) for state, start in starts for p, steps in episodes(problem, state)]


def estimate(problem, recipe, critic, steps):
    """By each estimator's definition."""
    discount, length = problem.discount, len(steps)
    rewards = [reward for *_, reward in steps]
    values = [critic[t, state] for t, (state, *_) in enumerate(steps)] + [0]

    def n_step(t, n):
        stop = min(t + n, length)
        return (
            sum(discount**k * r for k, r in enumerate(rewards[t:stop]))
            + discount ** (stop - t) * values[stop]
            - values[t]
        )

    total = np.zeros_like(problem.table)
    for t, (state, action, _) in enumerate(steps):
        advantage = {
            "reinforce": n_step(0, length) + values[0],
            "reward-to-go": n_step(t, length) + values[t],
            "baseline": n_step(t, length),
            "n-step": n_step(t, recipe.n_step),
            "actor-critic": n_step(t, 1),
            "gae": sum(
                (discount * recipe.gae_lambda) ** (u - t) * n_step(u, 1) for u in range(t, length)
            ),
        }[recipe.estimator] - recipe.peeks * problem.advantages[t, state, action]
        score = np.eye(total.shape[1])[action] - problem.policy[state]
        total[problem.mdp.rows[state]] += (
            advantage * score * (discount**t if recipe.weighted else 1)
        )
    return total


@given(problems(longest=4), critics, st.floats(0, 1), st.integers(1, 4))
def test_the_recursions_equal_a_full_enumeration(problem, wrong, decay, n):
    while len(listed := every_episode(problem)) > 600:
        problem = Problem(problem.mdp, np.log(problem.table), problem.horizon - 1, problem.discount)
    probabilities, critic = np.array([chance for chance, _ in listed]), problem.critic(wrong)
    for recipe in recipes([decay], n, problem.discount)[0]:
        estimates = np.array([estimate(problem, recipe, critic, steps) for _, steps in listed])
        mean = np.tensordot(probabilities, estimates, 1)
        found = exact_moments(problem, recipe, critic)
        assert found.mean == pytest.approx(mean, rel=0, abs=1e-9), recipe.name
        assert found.variance == pytest.approx(
            probabilities @ ((estimates - mean) ** 2).sum((1, 2)), rel=0, abs=1e-9
        )


@given(problems(longest=12))
def test_the_gradient_is_the_finite_difference_and_the_theorems_sum(problem):
    mdp, shape = problem.mdp, problem.table.shape

    def objective(logits):
        return Problem(mdp, logits.reshape(shape), problem.horizon, problem.discount).objective

    nudged = float64_twins.finite_differences(objective, np.log(problem.table).ravel())
    assert problem.gradient.ravel() == pytest.approx(nudged, abs=1e-6)

    theorem = np.zeros(shape)
    for (t, state), visits in np.ndenumerate(problem.visits):
        policy = problem.policy[state]
        action_values = (mdp.probabilities * problem.backed_up(problem.values[t + 1]))[state].sum(
            axis=1
        )
        theorem[mdp.rows[state]] += (
            problem.discount**t
            * visits
            * (np.diag(policy) - np.outer(policy, policy))
            @ action_values
        )
    assert problem.gradient == pytest.approx(theorem, abs=1e-12)


@given(problems(longest=25), critics, st.floats(0, 1), st.integers(1, 6))
def test_the_bounds_hold(problem, wrong, decay, n):
    critic = problem.critic(wrong)
    for recipe in recipes([decay], n, problem.discount)[0]:
        exact, bound = exact_error(problem, recipe, critic), error_bound(problem, recipe, critic)
        assert exact.bias_sq <= bound.bias_sq + 1e-12, recipe.name
        assert exact.variance <= bound.variance + 1e-12, recipe.name


@pytest.mark.parametrize(
    ("discount", "wrong", "unbiased"),
    [
        (1, 0.0, "reinforce;reward-to-go;baseline;n-step;gae;actor-critic"),
        (1, 0.5, "reinforce;reward-to-go;baseline"),
        (0.9, 0.5, "reinforce;reward-to-go, weighted;baseline, weighted"),
    ],
)
def test_who_is_biased(discount, wrong, unbiased):
    problem = Problem(tasks.chain(), np.zeros((5, 2)), 15, discount)
    errors = {
        each.name: exact_error(problem, each, problem.critic(wrong))
        for each in recipes([0.5], 2, discount)[0]
    }
    assert [name for name, error in errors.items() if error.bias_sq < 1e-20] == unbiased.split(";")
    assert errors[ACTION_BASELINE].bias_sq == pytest.approx((problem.gradient**2).sum())


def test_training_the_corridor_finds_its_mix():
    problem = Problem(tasks.corridor(), trained(tasks.corridor(), 30, 300, 1), 300, 1)
    assert problem.policy[0, 1] == pytest.approx(corridor.BEST_PROB, abs=0.03)
    assert problem.objective == pytest.approx(corridor.true_return(problem.policy[0, 1]))


def test_the_queues_rates_are_those_of_iterating_it():
    mdp = tasks.access_queue()
    uniform, values = np.full(mdp.table_shape, 0.5), np.zeros((2, len(mdp.starts)))
    for _ in range(500):
        backed_up = (mdp.probabilities * (mdp.rewards + values[:, mdp.following])).sum(axis=-1)
        before, values = values, np.array([backed_up[0].mean(axis=1), backed_up[1].max(axis=1)])
    assert [reward_rate(mdp, uniform), best_rate(mdp)] == pytest.approx(
        (values - before)[:, 0].tolist()
    )
