"""Markov decision processes: planning with a known model, and learning without one."""

from fastml._base.publishing import publish
from fastml.mdp._learning import QTable, q_learning
from fastml.mdp._planning import Solution, policy_iteration, value_iteration

__all__ = ["QTable", "Solution", "policy_iteration", "q_learning", "value_iteration"]

publish(__name__)
