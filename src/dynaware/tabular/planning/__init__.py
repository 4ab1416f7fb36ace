"""Solves and evaluates a known finite MDP, with a bound on the error."""

from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.solution import Solution
from dynaware.tabular.planning.solving import evaluate, solve

__all__ = ["PairPolicy", "Solution", "evaluate", "solve"]
