import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

from fastml.mdp import policy_iteration, q_learning, value_iteration

PLANNERS = [value_iteration, policy_iteration]


@pytest.mark.parametrize("plan", PLANNERS)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(20,), (20, 3), (3, 20, 20)])
@pytest.mark.parametrize(("discount", "ends"), [(0, False), (0.9, True), (0.999, False)])
def test_values_solve_the_linear_programme(plan, storage, shape, discount, ends, rng):
    P, R = rng.dirichlet(np.full(20, 0.1), (3, 20)), rng.normal(size=shape)
    P[:, :ends] = 0
    means = (P * R).sum(axis=2) if R.ndim == 3 else np.broadcast_to(R.T, (3, 20))
    best = optimize.linprog(
        np.ones(20), (discount * P - np.eye(20)).reshape(60, 20), -means.ravel(), bounds=(None, None)
    ).x
    solution = plan(list(map(storage, P)), R, discount)
    assert_allclose(solution.values, best, atol=1e-7 * abs(best).max())
    assert_allclose((means + discount * P @ best)[solution.policy, np.arange(20)], best, atol=1e-7 * abs(best).max())


def corridor(n):
    """Left or right; the last state ends the episode."""
    live = sparse.diags_array(1.0 * (np.arange(n) < n - 1))
    return [live @ (sparse.eye_array(n, k=-1) + sparse.diags_array(np.eye(1, n)[0])), live @ sparse.eye_array(n, k=1)]


@pytest.mark.parametrize("plan", PLANNERS)
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_long_corridor_in_any_unit(plan, unit):
    solution = plan(corridor(150), unit * np.eye(150)[-1], 0.99)
    assert_allclose(solution.values, unit * 0.99 ** np.arange(149, -1, -1))
    assert_array_equal(solution.policy[:-1], 1)


def test_without_discount_episodes_must_end():
    assert_allclose(value_iteration(corridor(9), -np.ones(9), 1).values, np.arange(-9, 0))
    with pytest.warns(ConvergenceWarning, match="rewards for ever"):
        value_iteration(corridor(9), np.ones(9), 1, max_iter=50)


@pytest.mark.parametrize("plan", PLANNERS)
def test_a_barred_action_is_never_taken(plan):
    assert_array_equal(plan(corridor(3), [[0, -np.inf], [0, 0], [1, 1]]).policy[:2], [0, 1])


@pytest.mark.parametrize(
    ("P", "R", "message"),
    [
        (np.ones((1, 2, 2)), [0, 0], r"transitions\[0\]\[0\] sums to 2"),
        (np.ones((2, 3, 2)) / 2, [0, 0], "actions, states, states"),
        (np.eye(2), [0, 0], "for each action"),
        ([np.eye(2)], [0, np.nan], "must be finite"),
        ([np.eye(2)], [0, 0, 0], "rewards must have shape"),
    ],
)
def test_a_bad_model_is_named(P, R, message):
    with pytest.raises(ValueError, match=message):
        value_iteration(P, R)


def planned(env, discount):
    P, R = np.zeros((4, env.observation_space.n, env.observation_space.n + 1)), np.zeros((env.observation_space.n, 4))
    for state, moves in env.unwrapped.P.items():
        for action, outcomes in moves.items():
            for chance, following, reward, _ in outcomes:
                P[action, state, following] += chance
                R[state, action] += chance * reward
    return value_iteration(P[:, :, :-1], R, discount)


@pytest.mark.parametrize("slippery", [False, True])
def test_q_learning_finds_the_frozen_lakes_values(slippery):
    env = gymnasium.make("FrozenLake-v1", is_slippery=slippery)
    learned, best = q_learning(env, 8000, random_state=0), planned(env, 0.95)
    assert_allclose(learned.values, best.values, atol=0.06)
    assert_allclose(best.q_values[np.arange(16), learned.policy], best.values, atol=0.03)


def test_a_cut_off_episode_has_not_ended():
    class Treadmill:
        def reset(self, seed=None):
            return np.array([0, 1]), {}

        def step(self, action):
            return np.array([0, 1]), 1.0, False, True, {}

    assert_allclose(q_learning(Treadmill(), 500, 0.5, learning_rate=0.5, n_actions=1).values, 2)


def test_tuples_are_states_and_continuous_ones_are_refused():
    learned = q_learning(gymnasium.make("Blackjack-v1"), 20_000, 1, random_state=0)
    assert (learned.act((20, 10, 0)), learned.act((11, 10, 0))) == (0, 1)
    with pytest.raises(ValueError, match="Put them into bins"):
        q_learning(gymnasium.make("CartPole-v1"))


def test_without_discount_the_policy_does_not_wait_for_ever():
    assert_array_equal(value_iteration(corridor(9), np.eye(9)[-1], 1).policy[:-1], 1)


@pytest.mark.parametrize("plan", PLANNERS)
@pytest.mark.parametrize("storage", [sparse.csr_array, sparse.csr_array.toarray])
def test_one_huge_penalty_does_not_spoil_the_other_values(plan, storage):
    P, R = (
        [storage(sparse.block_diag([move, [[1]]], "csr")) for move in corridor(30)],
        np.eye(31)[29] - 1e12 * np.eye(31)[30],
    )
    assert_allclose(plan(P, R, 0.99).values, [*0.99 ** np.arange(29, -1, -1), -1e14])


@pytest.mark.parametrize("plan", [value_iteration, policy_iteration])
@pytest.mark.parametrize("constant", [1e6, 1e9, -1e9])
def test_a_constant_in_every_reward_changes_no_choice(plan, constant, rng):
    P, R = rng.dirichlet(np.full(30, 0.02), (3, 30)), rng.random((30, 3))
    expected, found = policy_iteration(P, R, 0.95), plan(P, R + constant, 0.95)
    assert_array_equal(found.policy, expected.policy)
    assert_allclose(found.q_values - constant / (1 - 0.95), expected.q_values, atol=1e-4)


class Switches:
    observation_space, action_space = gymnasium.spaces.MultiBinary(2), gymnasium.spaces.Discrete(2, start=5)

    def reset(self, seed=None):
        return np.array([0, 1], np.int8), {}

    def step(self, action):
        return np.array([1, 1], np.int8), np.float32(action), True, False, {}


def test_only_a_discrete_space_counts_states_or_actions():
    env = Switches()
    found = q_learning(env, 20, random_state=0)
    assert set(found.states) == {(0, 1), (1, 1)}
    assert found.act([0, 1]) == 6
    for env.action_space in (gymnasium.spaces.MultiBinary(2), gymnasium.spaces.MultiDiscrete([2, 2])):
        with pytest.raises(ValueError, match="discrete actions"):
            q_learning(env, 1)


def test_float32_rewards_and_settings_do_not_round_the_values():
    rate, discount = np.float32(0.1), np.float32(0.9)
    found = q_learning(Switches(), 7, discount, learning_rate=rate, n_actions=1)
    assert_allclose(found.values[0], 5 * (1 - (1 - float(rate)) ** 7), 1e-13)
    assert_allclose(value_iteration([np.eye(2)], [0, 1], discount).values[1], 1 / (1 - float(discount)), 1e-8)


@pytest.mark.parametrize("constant", [10, -10, 1e6])
def test_q_learning_is_not_misled_by_a_constant_in_every_reward(constant, rng):
    successors, R = rng.integers(8, size=(3, 8)), rng.random((8, 3)) + constant

    class Endless:
        def reset(self, seed=None):
            self.state = int(rng.integers(8))
            return self.state, {}

        def step(self, action):
            reward, self.state = R[self.state, action], int(successors[action, self.state])
            return self.state, reward, False, False, {}

    found = q_learning(Endless(), 1000, 0.8, n_actions=3, max_steps=20, random_state=0)
    expected = policy_iteration(np.eye(8)[successors], R, 0.8)
    assert [found.act(state) for state in range(8)] == expected.policy.tolist()
    assert_allclose(found.values, expected.values[list(found.states)], rtol=0, atol=0.1)
