"""Lower bounds on a value function, from a confidence ball for each of its steps."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from dynaware.tabular.learning.balls import Backup, Ball
from dynaware.tabular.learning.stages import (
    ByPair,
    ByState,
    Goal,
    greedy,
    solve_chain,
    total,
)
from dynaware.tabular.mdp import END, MDP

_FREE_STEPS = 15  # Newton's method can cycle while both sides of a max-min still choose.
_NEWTON_STEPS = 60
_FALLBACK_SWEEPS = 1000


class Bound(NamedTuple):
    values: ByState
    action_values: ByPair  # Only for the pairs that the choice can take.

    def __neg__(self) -> Bound:
        return Bound(-self.values, -self.action_values)


class Equation(NamedTuple):
    """V = choice over pairs of (`bonus` + E[r + gamma V(s')]), and what is already known of V."""

    space: MDP
    goal: Goal
    ball: Ball
    choice: Literal["max", "min"] | ByPair
    bottom: ByState  # A bound that already holds; 0 at terminal states.
    beyond: Float[np.ndarray, "stages"]  # The same for an ending or an unlisted state, or inf.
    bonus: ByPair | None = None


class _Step(NamedTuple):
    values: np.ndarray  # Not yet raised to the bottom.
    action_values: np.ndarray
    weights: np.ndarray


def lower_bound(equation: Equation, guess: ByState, slack: float) -> Bound:
    """A bound below every solution of `equation`, if the balls hold.

    Let T be its right side with each expectation at its least over the ball. Then any V that is,
    state by state, strictly below TV or no higher than the bottom is such a bound, at any discount.
    Newton's method from `guess` looks for V = TV - `slack`, and the result is then checked.
    """
    space, goal, bottom = equation.space, equation.goal, equation.bottom
    backup = Backup(equation.ball)
    if goal.horizon:
        values = np.zeros((goal.horizon + 1, space.num_states))
        action_values = np.empty((goal.horizon, space.num_pairs))
        for h in reversed(range(goal.horizon)):
            step = _apply(equation, backup, h, values[h + 1])
            values[h], action_values[h] = np.maximum(step.values, bottom[h]), step.action_values
        return Bound(values[:-1], action_values)

    values, held = np.where(space.terminal, 0, np.maximum(guess[0], bottom[0])), None
    pinned = space.terminal
    for number in range(_NEWTON_STEPS):
        step = _apply(equation, backup, 0, values)
        weights, target = step.weights, step.values - slack
        if number >= _FREE_STEPS and isinstance(equation.choice, str) and equation.choice == "max":
            weights = held = weights if held is None else held
            target = total(space, weights * step.action_values) - slack
        pinned = (target <= bottom[0]) | (space.terminal if number < _FREE_STEPS else pinned)
        residual = np.where(pinned, bottom[0], target) - values
        proved = (values < step.values) | (values <= bottom[0])
        if proved.all() and residual.max() < slack:
            break
        worst = int(values.argmin()) if values.min() < equation.beyond[0] else END
        free = weights * ~pinned[space.pair_state]
        change = solve_chain(backup.worst_case(space, worst), goal, free, residual)
        values = np.where(pinned, bottom[0], values + change)
        values = np.fmax(values, bottom[0])
    else:
        # Every sweep up from the bottom is a bound too, however slowly they converge.
        values = bottom[0]
        for _ in range(_FALLBACK_SWEEPS):
            step = _apply(equation, backup, 0, values)
            if (step.values - values).max() < slack:
                break
            values = np.maximum(step.values - slack, values)
    return Bound(values[None], step.action_values[None])


def _apply(equation: Equation, backup: Backup, stage: int, values: np.ndarray) -> _Step:
    """T at one stage, given the `values` of the next."""
    space, goal, choice = equation.space, equation.goal, equation.choice
    beyond = np.append(equation.beyond, 0.0)[stage + 1 if goal.horizon else 0]
    used = np.ones(space.num_pairs) if isinstance(choice, str) else choice[stage]
    worst = goal.discount * min(values.min(), beyond)
    action_values = backup(np.flatnonzero(used), goal.discount * values, worst)
    if equation.bonus is not None:
        action_values += equation.bonus[stage]
    if isinstance(choice, str):
        used = greedy(space, action_values if choice == "max" else -action_values)
    return _Step(total(space, used * action_values), action_values, used)
