"""The result of solving or evaluating an MDP."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from dynaware.errors import InputError
from dynaware.ids import id_column, one_line
from dynaware.results import UNLISTED, Result, aligned
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning import chains
from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.problem import Status, Values, problem_of

Criterion = Literal["discounted", "total", "horizon", "average"]

_SHOWN_STATES = 12
_ADVICE = {
    "iteration_limit": "Not converged: raise max_iterations.",
    "precision_limit": "Not converged: 64-bit rounding allows no smaller bound on this model.",
}


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Solution(Result):
    """Values and a policy, in the order of `states`.

    Attributes:
        values: with a horizon, those of the first step; under the average criterion, the gain.
        policy: the user's action id for each state, None in a terminal one. With a horizon, a row
            for each step. For a stochastic policy, probabilities of shape (states, actions).
        start_value: the mean of `values` under the start distribution.
        error_bound: in every state, the value of `policy` is within this of `values`, and so is
            the optimal value unless the policy was `evaluated`. It holds at any status.
        status: "converged", or why not: "iteration_limit" or "precision_limit".
        method: the methods that ran, in order.
        pair_policy: `policy` in terms of the model's pairs.
    """

    states: np.ndarray
    values: Values
    policy: np.ndarray
    start_value: float
    error_bound: float
    status: Status
    criterion: Criterion
    discount: float
    horizon: int | None
    minimize: bool
    evaluated: bool
    method: str
    iterations: int
    notes: tuple[str, ...]
    mdp: MDP = field(metadata=UNLISTED)
    pair_policy: PairPolicy = field(metadata=UNLISTED)
    second_step_values: Values | None = field(metadata=UNLISTED)

    def __init__(self, **fields: Any) -> None:
        # A frozen dataclass sets fields one by one, which takes longer than solving a small model.
        vars(self).update(fields)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @cached_property
    def pair_values(self) -> Float[np.ndarray, "pairs"]:
        """Q = r + gamma P V for each pair. Under the average criterion, r - gain + P bias."""
        mdp = self.mdp
        if self.criterion == "average":
            return mdp.rewards - self.values[mdp.pair_state] + mdp.transitions @ self.bias
        ahead = self.values if self.second_step_values is None else self.second_step_values
        return mdp.rewards + self.discount * (mdp.transitions @ ahead)

    @property
    def action_values(self) -> Float[np.ndarray, "states actions"]:
        """`pair_values` as a table, with NaN for unavailable actions."""
        return self.mdp.by_action(self.pair_values)

    @property
    def visits(self) -> Values:
        """d(s) = sum over t of gamma^t P(state at t is s), from the start distribution.

        Under the average criterion, the long-run share of steps spent in each state.
        """
        return self._visits[0]

    @property
    def pair_visits(self) -> Float[np.ndarray, "pairs"]:
        """`visits` for each pair."""
        return self._visits[1]

    @cached_property
    def bias(self) -> Values:
        """Under the average criterion, the policy's expected total of reward minus gain."""
        if self.criterion != "average":
            raise InputError("Only the average criterion has a bias. Pass average=True.")
        return chains.bias(chains.chain_of(problem_of(self.mdp, False), self.pair_policy))

    @cached_property
    def _visits(self) -> tuple[np.ndarray, np.ndarray]:
        mdp, policy = self.mdp, self.pair_policy
        problem = problem_of(mdp, False)
        if self.horizon is not None:
            return chains.timed_visits(problem, policy, mdp.start, self.discount, self.horizon)
        chain = chains.chain_of(problem, policy)
        if self.criterion == "average":
            visits = chains.long_run_shares(chain, mdp.start)
        else:
            visits = chains.visits(chain, mdp.start, self.discount)
        weights = policy.probabilities(mdp.num_pairs)
        return visits, np.where(weights > 0, visits[mdp.pair_state], 0) * weights

    def columns(self) -> dict[str, Any]:
        """State, action and value; also the step or the probability, if the policy needs it."""
        mdp, states, pairs = self.mdp, id_column(self.states), self.pair_policy.pairs
        if pairs is None:
            weights = self.pair_policy.probabilities(mdp.num_pairs)
            ended = np.flatnonzero(mdp.terminal)
            taken = np.concatenate([np.flatnonzero(weights), np.full(len(ended), -1)])
            state = np.concatenate([mdp.pair_state[weights > 0], ended])
            state, taken = np.sort(state), taken[np.argsort(state, kind="stable")]
            return {
                "state": states[state],
                "action": id_column(mdp.action_ids(taken)),
                "probability": np.where(taken < 0, 1, weights[taken]),
                "value": self.values[state],
            }
        if pairs.ndim == 1:
            return {"state": states, "action": id_column(self.policy), "value": self.values}
        step, state = np.divmod(np.arange(pairs.size), len(states))
        chain = chains.timed_values(problem_of(mdp, False), self.pair_policy, self.discount)
        return {
            "step": step,
            "state": states[state],
            "action": id_column(self.policy.ravel()),
            "value": np.array(list(chain))[::-1].ravel(),
        }

    def summary(self) -> str:
        mdp, what = self.mdp, "cost" if self.minimize else "reward"
        goal = {
            "discounted": f"{what} at discount {self.discount:.12g}",
            "total": f"total {what}",
            "horizon": f"{what} over {self.horizon} steps at discount {self.discount:.12g}",
            "average": f"long-run average {what}",
        }[self.criterion]
        aim = "The policy's" if self.evaluated else "Least" if self.minimize else "Greatest"
        lines = [
            f"{aim} {goal}: {mdp.num_states:,} states, {mdp.num_pairs:,} pairs",
            f"Start value  {_figure(self.start_value)}",
            f"Error bound  {self.error_bound:.2g}",
            f"Status       {self.status} (iterations: {self.iterations:,}; {self.method})",
            *([_ADVICE[self.status]] if self.status in _ADVICE else []),
            *self.notes,
            "",
        ]
        shown, pairs = min(len(self.states), _SHOWN_STATES), self.pair_policy.pairs
        timed = self.pair_policy.timed
        actions = ["mixed"] * shown if pairs is None else self.policy[0] if timed else self.policy
        rows = [("state", "first action" if timed else "action", "value")] + [
            (one_line(self.states[s]), one_line(actions[s]), _figure(self.values[s]))
            for s in range(shown)
        ]
        lines += aligned(rows, numbers_from=2)
        if shown < len(self.states):
            lines.append(f"... and {len(self.states) - shown:,} more states")
        return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:.6f}" if value == 0 or 1e-5 <= abs(value) < 1e12 else f"{value:.6g}"
