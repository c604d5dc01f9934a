"""Tabular Q-learning. Its time goes to the environment's own Python, so nothing here is compiled."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastml._base import rules
from fastml._base.driver import progress
from fastml._typing import Array, Seed

RATE_DECAY = 0.6  # the default rate is visits^-0.6: slow enough to average noise, and quick enough to forget the start
LAST_EPSILON = 0.05
WARM_UP = 101  # steps whose median reward is taken as the typical one


def _key(observation: Any) -> Hashable:
    if isinstance(observation, int | str):
        return observation
    if isinstance(observation, np.ndarray | np.generic):
        return _key(observation.tolist())
    if isinstance(observation, dict):
        return _key(sorted(observation.items()))
    return tuple(map(_key, observation)) if isinstance(observation, list | tuple) else observation


def _members(space: Any) -> range:
    """Of a discrete space; of any other, none. A ``MultiBinary`` also has an ``n``, which is its length."""
    if not hasattr(space, "n") or getattr(space, "shape", None):
        return range(0)
    start = int(getattr(space, "start", 0))
    return range(start, start + int(space.n))


class _Row(NamedTuple):
    """A state's figures for each action."""

    values: list[float]
    centred: list[float]
    visits: list[int]


class _Centring:
    """A second estimate, for rewards less a typical one. It is the answer if no episode ends.

    Values that start at zero take very long to climb to a constant reward's worth, and meanwhile the actions are ranked
    by their visits. They still guide the exploration, since under a cost for each step they favour what is untried.
    """

    def __init__(self, discount: float, wanted: bool) -> None:
        self.discount = discount
        self.wanted = wanted
        self.opening: list[float] = []
        self.level: float | None = None

    def learn(self, here: _Row, action: int, reward: float, following: _Row, step: float) -> None:
        if self.level is not None:
            target = reward - self.level + self.discount * max(following.centred)
            here.centred[action] += step * (target - here.centred[action])
            return
        self.opening.append(reward)
        if len(self.opening) == WARM_UP:
            self.level = float(np.median(self.opening))


@dataclass(frozen=True)
class QTable:
    """What :func:`q_learning` learned.

    Attributes
    ----------
    states : dict
        From each state to its row. With a discrete ``observation_space``, all of them in order; otherwise those seen.
    q_values : ndarray of shape (n_states, n_actions)
    policy, values : ndarray of shape (n_states,)
        The best action in each state, and its value.
    returns : ndarray of shape (n_episodes,)
        The summed rewards of each episode, exploration included.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.mdp import QTable
    >>> QTable({"here": 0}, np.array([[0.0, 1.0]]), np.array([1]), np.array([1.0]), np.array([])).act("here")
    1
    """

    states: dict[Hashable, int]
    q_values: Array
    policy: Array
    values: Array
    returns: Array

    def act(self, observation: Any) -> int:
        """The best action.

        Parameters
        ----------
        observation : a state, as the environment gives it

        Returns
        -------
        int
        """
        if (key := _key(observation)) not in self.states:
            raise ValueError(f"The state {observation!r} was never seen, so no action is known for it.")
        return int(self.policy[self.states[key]])


def q_learning(
    env: Any,
    n_episodes: int = 5000,
    discount: float = 0.95,
    *,
    learning_rate: float | None = None,
    epsilon: float | None = None,
    n_actions: int | None = None,
    max_steps: int = 1000,
    random_state: Seed = None,
    verbose: int = 0,
) -> QTable:
    """Learn the value of each action in each state, by trying them.

    Parameters
    ----------
    env : environment
        With Gymnasium's ``reset(seed=...)`` and ``step(action)``. States must be discrete: whole numbers, strings, or
        tuples, arrays or dicts of them.
    n_episodes : int, default=5000
    discount : float, default=0.95
    learning_rate : float, optional
        By default it falls with the visits to each state and action, so that noise averages out; and if no episode
        ends, the values are learned about the typical reward, so that a constant in the rewards does no harm.
    epsilon : float, optional
        The chance of a random action. By default it falls from 1 to 0.05 over the episodes.
    n_actions : int, optional
        By default, ``env.action_space.n``.
    max_steps : int, default=1000
        An episode is cut off after so many. Like the environment's own truncation, that does not count as its end.
    random_state : int or RandomState, optional
        Seeds the exploration and the first reset.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    QTable

    Examples
    --------
    >>> from fastml.mdp import q_learning
    >>> class TwoDoors:
    ...     def reset(self, seed=None):
    ...         return "hall", {}
    ...     def step(self, action):
    ...         return "outside", [1, 3][action], True, False, {}
    >>> q_learning(TwoDoors(), 100, n_actions=2, random_state=0).act("hall")
    1
    """
    choices = _members(getattr(env, "action_space", None))
    observations = getattr(env, "observation_space", None)
    n_actions = n_actions or len(choices)
    first = choices.start
    if not rules.integer(1).allows(n_actions):
        raise ValueError("Q-learning needs discrete actions: a Discrete action_space, or n_actions.")
    if np.dtype(getattr(observations, "dtype", None) or int).kind == "f":
        raise ValueError("The observations are continuous, so no state would be seen twice. Put them into bins first.")
    for name, value, rule in [
        ("n_episodes", n_episodes, rules.integer(1)),
        ("discount", discount, rules.SHARE),
        ("learning_rate", learning_rate, rules.NONE | rules.number("in (0, 1]", lambda rate: 0 < rate <= 1)),
        ("epsilon", epsilon, rules.NONE | rules.SHARE),
        ("max_steps", max_steps, rules.integer(1)),
    ]:
        rule.check(name, value)
    actions = range(n_actions)
    seed = int(check_random_state(random_state).randint(2**31))
    # A float32 would round every value that it meets.
    discount = float(discount)
    rate = float(learning_rate or 0)
    random = Random(seed)
    returns = np.zeros(n_episodes)
    table: dict[Hashable, _Row] = {}
    centring = _Centring(discount, wanted=learning_rate is None and discount < 1)

    def row(observation: Any) -> _Row:
        key = _key(observation)
        return table.get(key) or table.setdefault(key, _Row([0.0] * n_actions, [0.0] * n_actions, [0] * n_actions))

    for state in _members(observations):
        row(state)
    with progress("q_learning", n_episodes, verbose, "return") as report:
        for episode in range(n_episodes):
            chance = 1 - (1 - LAST_EPSILON) * episode / n_episodes if epsilon is None else epsilon
            here = row((env.reset() if episode else env.reset(seed=seed))[0])
            earned = 0.0
            for _ in range(max_steps):
                values, _, visits = here
                best = -math.inf if random.random() < chance else max(values)
                action = random.choice([one for one in actions if values[one] >= best])
                observation, reward, terminated, truncated, _ = env.step(first + action)
                reward = float(reward)
                earned += reward
                following = row(observation)
                visits[action] += 1
                step = rate or visits[action] ** -RATE_DECAY
                target = reward if terminated else reward + discount * max(following.values)
                values[action] += step * (target - values[action])
                if terminated:
                    centring.wanted = False
                elif centring.wanted:
                    centring.learn(here, action, reward, following, step)
                here = following
                if terminated or truncated:
                    break
            if not math.isfinite(earned):
                raise ValueError(f"The environment gave a reward that is not finite, in episode {episode}.")
            returns[episode] = earned
            report(episode + 1, earned)
    if centring.wanted and centring.level:
        Q = np.array([one.centred for one in table.values()]) + centring.level / (1 - discount)
    else:
        Q = np.array([one.values for one in table.values()])
    return QTable({key: at for at, key in enumerate(table)}, Q, first + Q.argmax(axis=1), Q.max(axis=1), returns)
