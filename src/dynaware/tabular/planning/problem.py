"""What the planning methods take and return. Here rewards are always maximised."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from dynaware.tabular.mdp import MDP

Values = Float[np.ndarray, "states"]
Choices = Int[np.ndarray, "states"]
"""The pair that a policy takes in each state; -1 in a terminal state."""

Status = Literal["converged", "iteration_limit", "precision_limit"]
Method = Literal["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]

EPSILON = float(np.finfo(float).eps)


class Problem(NamedTuple):
    """The arrays of an MDP, in a form that a kernel accepts whole. Integers are int32."""

    first_pair: np.ndarray  # State s owns pairs first_pair[s]:first_pair[s + 1].
    first: np.ndarray  # Pair p owns entries first[p]:first[p + 1] of the next two.
    target: np.ndarray
    probability: np.ndarray
    ending: np.ndarray  # For each pair, as is the reward.
    reward: np.ndarray

    @property
    def states(self) -> int:
        return len(self.first_pair) - 1

    def owners(self) -> np.ndarray:
        """The state of each pair."""
        return np.repeat(np.arange(self.states, dtype=np.int32), np.diff(self.first_pair))

    def matrix(self) -> csr_array:
        shape = len(self.reward), self.states
        return csr_array((self.probability, self.target, self.first), shape=shape)


def make_problem(
    first_pair: np.ndarray, rows: csr_array, ending: np.ndarray, reward: np.ndarray
) -> Problem:
    first, target = np.asarray(rows.indptr, np.int32), np.asarray(rows.indices, np.int32)
    return Problem(np.asarray(first_pair, np.int32), first, target, rows.data, ending, reward)


def problem_of(mdp: MDP, minimize: bool) -> Problem:
    reward = -mdp.rewards if minimize else mdp.rewards
    return make_problem(mdp.first_pair, mdp.transitions, mdp.end_probability, reward)


class Effort(NamedTuple):
    """How to iterate, and when to stop."""

    method: str
    tolerance: float
    iterations: int
    reward_size: float | None = None  # Set when the tolerance is only a default.

    def judge(self, bound: float, stopped: Status, values: Values) -> Status:
        """The status of a result with `bound`, from an iteration that ended as `stopped`."""
        if bound <= self.tolerance:
            return "converged"
        if stopped == "iteration_limit":
            return stopped
        # Where rounding forbids the default tolerance, six significant digits will do.
        size = 0 if self.reward_size is None else max(self.reward_size, np.abs(values).max())
        return "converged" if bound <= 1e-6 * size < np.inf else "precision_limit"


class Answer(NamedTuple):
    """Both the optimal values and those of `choices` lie within `bound` of `values`."""

    values: Values
    choices: Choices
    bound: float
    status: Status
    iterations: int
    method: str
    ahead: Values | None = None  # The values one step later, where they differ.
    notes: tuple[str, ...] = ()
