"""The one iteration behind the discounted, total and average criteria.

Each round is a Bellman sweep, whose residual is the evidence for the error bound, and then a step
towards the greedy policy's values. Only that step differs between methods, so no choice of method
can make a bound wrong.
"""

import math
from itertools import pairwise

import numpy as np

from dynaware.native import in_parallel, thread_count
from dynaware.tabular.planning import linear, sweeps
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.ordered import sweep_from_goals
from dynaware.tabular.planning.problem import EPSILON, Effort, Problem, Status, Values

VALUE_ITERATION, POLICY_ITERATION = "value-iteration", "policy-iteration"
MODIFIED, GAUSS_SEIDEL = "modified-policy-iteration", "gauss-seidel"

_LEAK = 1e-8
"""How far below 1 the discount is that stands in for the average criterion."""

_SHORT_ROW = 8
"""Rows longer than this connect states too well for their order to matter."""


class Sweeper:
    """Bellman sweeps that skip hopeless actions, on as many threads as pay.

    After `sweep`, `improved` is T `values`, `choices` is greedy for `values`, and
    `least <= improved - values <= most`, each within `rounding`.
    """

    def __init__(self, problem: Problem, discount: float, ends: bool) -> None:
        self.problem, self.discount, self.ends = problem, discount, ends
        states = problem.states
        self.values, self.improved, self._seen = (
            np.zeros(states),
            np.empty(states),
            np.zeros(states),
        )
        self.choices = np.full(states, -1, np.int32)
        self.least = self.most = self.rounding = self._rise = 0.0
        self.changed = states
        self._ceiling = problem.reward.copy()
        self._parts = [(0, states)]
        if (threads := thread_count(len(problem.target))) > 1:
            shares = np.arange(1, threads) * len(problem.target) // threads
            pairs = np.searchsorted(problem.first, shares.astype(np.int32))
            cuts = [
                0,
                *np.searchsorted(problem.first_pair, pairs.astype(np.int32)).tolist(),
                states,
            ]
            self._parts = list(pairwise(cuts))

    def sweep(self, centre: bool = False) -> None:
        """With `centre`, first shift `values` towards 0, which keeps rounding small."""
        size, gain = sweeps.settle(self.values, self._seen, centre)
        # No action value has risen by more than the values did, or than an ending's constant 0.
        self._rise += self.discount * (max(gain, 0) if self.ends else gain)
        self._rise += self.rounding + 4 * EPSILON * (abs(self._rise) + size)
        arrays = self.values, self.improved, self.choices, self._ceiling
        shared = self.problem, self.discount, *arrays, self._rise, size
        if len(self._parts) == 1:
            stats = sweeps.bellman(*shared, *self._parts[0])
        else:
            found = in_parallel(sweeps.bellman, [shared + part for part in self._parts])
            least, most, rounding, changed = zip(*found, strict=True)
            stats = min(least), max(most), max(rounding), sum(changed)
        self.least, self.most, self.rounding, self.changed = stats


class Search(Sweeper):
    """Drives the Bellman residual down. Where no episode ends, only its spread counts."""

    def __init__(
        self,
        graph: Graph,
        discount: float,
        ends: bool,
        effort: Effort,
        guess: Values | None = None,
    ) -> None:
        super().__init__(graph.problem, discount, ends)
        self.graph, self.iterations, self.cap = graph, 0, effort.iterations
        self.automatic = effort.method == "auto"
        self.method = MODIFIED if self.automatic else effort.method
        self.history = [self.method]
        self.residual = math.inf
        self._chain: Problem | None = None
        self._discounting = True
        self._direct, self._best, self._stale = False, math.inf, 0
        if guess is not None:
            self.values = guess

    @property
    def short_rows(self) -> bool:
        return len(self.problem.target) <= _SHORT_ROW * len(self.problem.reward)

    def run(self, target: float) -> Status:
        """Iterate until residual + rounding is within `target`. A later call goes on from there."""
        while True:
            if self.residual < math.inf:
                if self.residual + self.rounding <= target:
                    return "converged"
                if self.residual <= self.rounding / 2 or self._stuck():
                    return "precision_limit"
                if self.iterations >= self.cap:
                    return "iteration_limit"
                self._step(max(target - self.rounding, self.rounding / 2) / 2)
            self.sweep(centre=not self.ends)
            self.iterations += 1
            self.residual = self._spread(self.least, self.most)
            self._stale = 0 if self.residual < self._best else self._stale + 1
            self._best = min(self._best, self.residual)

    def switch(self, method: str) -> None:
        self.method = method
        self.history = [*self.history, method] if self.iterations else [method]

    def sweep_in_order(self, floor: float, goal: float) -> None:
        """Gauss-Seidel from the constant `floor`, or from the best lower bound known."""
        self.switch(GAUSS_SEIDEL)
        if self.iterations and self.discount < 1:
            least = min(self.least, 0) if self.ends else self.least
            self.values = np.maximum(
                self.improved + least * self.discount / (1 - self.discount), floor
            )
        else:
            self.values[:] = floor
        spare = min(self.cap - self.iterations - 1, 100_000)
        self.iterations += sweep_from_goals(self.graph, self.discount, self.values, goal, spare)
        first_pair = self.problem.first_pair
        self.values[first_pair[1:] == first_pair[:-1]] = 0
        self.method = POLICY_ITERATION

    def evaluate(self, goal: float, share: float = 0.0) -> None:
        """Move `values` to the greedy policy's, up to `goal` or `share` of the mean residual."""
        chain = self.greedy_chain()
        left = np.empty(len(self.values))
        sweeps.follow(chain, self.discount, self.values, left, 1, 0, len(left))
        left -= self.values
        discount, gain = self.discount, 0.0
        if not self.ends:
            discount = self._near_one(left, chain.reward) if discount == 1 else discount
            gain = left.min()
            left -= gain
        goal = max(goal, share * np.abs(left).mean())
        step = None if self._direct else linear.solve_roughly(chain, discount, left, goal)
        if step is None:
            self._direct, step = True, linear.solve_directly(chain, discount, left)
        if not self.ends:
            gain += (1 - discount) * step[0]
            step -= step[0]
        self.values += step
        if self.automatic and self.short_rows and self.changed:
            discount = discount if self._discounting else self.discount
            sweeps.relax(self.problem, discount, gain, self.values, 2)

    def _near_one(self, left: Values, reward: Values) -> float:
        """A discount for the average criterion, whose own linear system is singular.

        At first the discounted problem itself is solved, and `left` becomes its residual: a poor
        policy's relative values can be beyond any float. Later only each correction is discounted.
        """
        if self._discounting:
            discounted = left - _LEAK * (left + self.values - reward)
            self._discounting = bool(np.ptp(discounted) > np.ptp(left) / 10)
            left[:] = discounted if self._discounting else left
        return 1 - _LEAK

    def greedy_chain(self) -> Problem:
        """The rows of `choices`, side by side in memory. Rows already in place stay there."""
        states, chain = len(self.values), self._chain
        if chain is None:
            self._held = np.full(states, -2, np.int32)
            chain = Problem(
                np.arange(states + 1, dtype=np.int32),
                np.zeros(states + 1, np.int32),
                np.empty(0, np.int32),
                np.empty(0),
                np.empty(states),
                np.empty(states),
            )
        size = sweeps.lay_out(self.problem.first, self.choices, self._held, chain.first)
        if size > len(chain.target):
            room = size + size // 4
            chain = chain._replace(target=np.empty(room, np.int32), probability=np.empty(room))
            self._held[:] = -2
        self._chain = chain
        parts = self._parts if thread_count(size) > 1 else [(0, states)]
        in_parallel(
            sweeps.copy_rows, [(self.problem, self.choices, self._held, chain, *p) for p in parts]
        )
        return Problem(*chain[:2], chain.target[:size], chain.probability[:size], *chain[4:])

    def _spread(self, least: float, most: float) -> float:
        return max(most, -least) if self.ends else (most - least) / 2

    def _stuck(self) -> bool:
        if self.residual < 1e3 * self.rounding:
            return self._stale > (8 if self.method == POLICY_ITERATION else 100)
        return self._stale > 10_000 + 10 * len(self.values)

    def _step(self, goal: float) -> None:
        # Exact values are wasted on a policy that is about to change.
        changed = self.changed / len(self.values)
        if self.method == VALUE_ITERATION:
            self._advance()
        elif self.method == MODIFIED:
            if (
                self._follow(max(goal, self.residual * min(0.1, changed)), goal)
                or not self.automatic
            ):
                return
            if self.short_rows and self.discount < 1:
                floor = min(self.problem.reward.min(), 0 if self.ends else np.inf)
                self.sweep_in_order(floor / (1 - self.discount), goal)
            else:
                self.switch(POLICY_ITERATION)
        else:
            if self.history[-1] != POLICY_ITERATION:
                self.switch(POLICY_ITERATION)
            exact = not self.automatic or self._stale > 20
            self.evaluate(goal, 1e-10 if exact else min(0.1, 10 * changed))

    def _advance(self) -> None:
        if self.discount == 1 and not self.ends:  # Half a step, or a periodic chain never settles.
            self.improved += self.values
            self.improved /= 2
        self.values, self.improved = self.improved, self.values

    def _follow(self, rough: float, goal: float) -> bool:
        """Apply the greedy policy's operator. Returns whether it converges fast enough to keep."""
        chain, states = self.greedy_chain(), len(self.values)
        parts = self._parts if thread_count(len(chain.target)) > 1 else [(0, states)]
        repeats = 3 if len(chain.target) < 50_000 and len(parts) == 1 else 1
        spreads = [self.residual]
        while spreads[-1] > rough and len(spreads) * repeats <= 60:
            self.values, self.improved = self.improved, self.values
            shared = chain, self.discount, self.values, self.improved, repeats
            least, most = zip(*in_parallel(sweeps.follow, [shared + p for p in parts]), strict=True)
            spreads.append(self._spread(min(least), max(most)))
            if self.automatic and len(spreads) * repeats > 6 and spreads[-1] > rough:
                rate = (spreads[-1] / spreads[-3]) ** (0.5 / repeats)
                if spreads[-1] * min(rate, 1) ** 100 > goal:
                    self._advance()
                    return False
        self._advance()
        return True
