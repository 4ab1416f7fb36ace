"""`solve` and `evaluate`: check the request, run its criterion, and report in the user's terms."""

from typing import Any, NamedTuple, get_args

import numpy as np

from dynaware.checks import NUMBER, checked_discount, whole
from dynaware.errors import InputError, unknown
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning.average import solve_average
from dynaware.tabular.planning.chains import chain_of
from dynaware.tabular.planning.discounted import solve_discounted
from dynaware.tabular.planning.horizon import evaluate_timed, solve_horizon
from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.policy_forms import read_policy
from dynaware.tabular.planning.problem import Answer, Effort, Method, Problem, problem_of
from dynaware.tabular.planning.solution import Criterion, Solution
from dynaware.tabular.planning.sweeps import survey
from dynaware.tabular.planning.total import solve_total

DEFAULT_TOLERANCE = 1e-7
"""Fine enough that the six decimals of a summary are right."""

_METHODS = {name: name for name in get_args(Method)} | {
    "vi": "value-iteration",
    "pi": "policy-iteration",
    "mpi": "modified-policy-iteration",
}


class _Goal(NamedTuple):
    criterion: Criterion
    discount: float
    horizon: int | None
    minimize: bool


def solve(
    mdp: MDP,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    minimize: bool | None = None,
    tolerance: float | None = None,
    method: Method = "auto",
    max_iterations: int | None = None,
    initial_values: Any = None,
) -> Solution:
    """The optimal values and a policy that earns them, with a bound on the error.

    Args:
        discount: from 0 to 1, where 1 means total reward. The default is the model's own; with a
            horizon and a model that has none, it is 1.
        horizon: plan for this many steps.
        average: maximise the long-run reward per step.
        minimize: treat the rewards as costs. The default is the model's own setting.
        tolerance: the `error_bound` to reach. The default is 1e-7, less in proportion if all
            rewards are below 1, and more if rounding allows no better.
        method: "auto" watches its own progress and switches.
        max_iterations: stop after this many, converged or not. By default there is no cap.
        initial_values: a guess, such as the values of a similar model, to speed a discounted solve.
    """
    goal = _goal(mdp, discount, horizon, average, minimize)
    problem = problem_of(mdp, goal.minimize)
    effort = _effort(method, tolerance, max_iterations)
    guess = None if initial_values is None else _guess(initial_values, mdp, goal)
    answer = _run(problem, mdp, goal, effort, guess, keep_policy=True)
    if answer.notes and not np.isfinite(answer.values).any() and not mdp.end_probability.any():
        raise InputError(
            f"The total {'cost' if goal.minimize else 'reward'} is unbounded, since no policy "
            "finishes. Give a discount below 1, a terminal state or a horizon, or ask for the "
            "long-run average."
        )
    return _report(mdp, goal, answer, PairPolicy(answer.choices), evaluated=False)


def evaluate(
    mdp: MDP,
    policy: Any,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    tolerance: float | None = None,
    method: Method = "auto",
    max_iterations: int | None = None,
) -> Solution:
    """The values of `policy`, with a bound on their error. Other arguments are as in `solve`.

    `policy` is an action id for each state; probabilities of shape (states, actions); a mapping
    from each state to an action, or to a mapping from actions to probabilities; a frame with
    state and action columns; "uniform"; a result that holds a policy; a `PairPolicy`; or, with a
    horizon, a row of action ids for each step.
    """
    goal = _goal(mdp, discount, horizon, average, None)
    effort = _effort(method, tolerance, max_iterations)
    chosen, problem = read_policy(mdp, policy, goal.horizon), problem_of(mdp, goal.minimize)
    if chosen.timed:
        answer = evaluate_timed(problem, chosen, goal.discount, _fitted(effort, problem)[0])
    else:
        answer = _run(chain_of(problem, chosen), mdp, goal, effort, None, keep_policy=False)
    return _report(mdp, goal, answer, chosen, evaluated=True)


def _run(
    problem: Problem,
    mdp: MDP,
    goal: _Goal,
    effort: Effort,
    guess: np.ndarray | None,
    keep_policy: bool,
) -> Answer:
    effort, ends = _fitted(effort, problem)
    if goal.criterion == "discounted":
        return solve_discounted(problem, goal.discount, ends, effort, guess)
    if goal.horizon is not None:
        return solve_horizon(problem, goal.discount, goal.horizon, effort, keep_policy)
    if goal.criterion == "average":
        return solve_average(problem, effort)
    endless = (-np.inf if goal.minimize else np.inf) if mdp.must_finish else 0.0
    return solve_total(problem, effort, endless, mdp.states)


def _fitted(effort: Effort, problem: Problem) -> tuple[Effort, bool]:
    """`effort` with the default tolerance filled in, and whether an episode can end."""
    ends, scale = survey(problem.first_pair, problem.ending, problem.reward)
    if not effort.tolerance:
        tolerance = DEFAULT_TOLERANCE * min(scale or 1, 1)
        effort = Effort(effort.method, tolerance, effort.iterations, scale)
    return effort, ends


def _goal(mdp: MDP, discount: Any, horizon: Any, average: bool, minimize: bool | None) -> _Goal:
    if not isinstance(mdp, MDP):
        raise InputError(
            f"Expected an MDP, not {type(mdp).__name__}. Make one with read_mdp or MDP.from_arrays."
        )
    minimize = mdp.minimize if minimize is None else bool(minimize)
    if average:
        if horizon is not None or discount not in (None, 1):
            raise InputError("The long-run average takes no discount or horizon. Choose one.")
        return _Goal("average", 1.0, None, minimize)
    if discount is None:
        discount = mdp.discount
    if discount is None and horizon is None:
        raise InputError(
            "The model has no discount of its own. Give a discount (--discount 0.99, or 1 for the "
            "total reward), a horizon (--horizon), or ask for the long-run average (--average)."
        )
    discount = checked_discount(1.0 if discount is None else discount)
    if horizon is None:
        return _Goal("total" if discount == 1 else "discounted", discount, None, minimize)
    return _Goal("horizon", discount, whole(horizon, "The horizon"), minimize)


def _effort(method: str, tolerance: Any, max_iterations: Any) -> Effort:
    name = _METHODS.get(str(method).replace("_", "-"))
    if name is None:
        raise unknown("method", method, get_args(Method))
    if tolerance is not None and not (isinstance(tolerance, NUMBER) and tolerance > 0):
        raise InputError(f"The tolerance is {tolerance!r}. Give a number above 0.")
    cap = 2**62 if max_iterations is None else min(whole(max_iterations, "max_iterations"), 2**62)
    return Effort(name, float(tolerance or 0), cap)


def _guess(values: Any, mdp: MDP, goal: _Goal) -> np.ndarray:
    guess = np.array(values, dtype=float)
    if guess.shape != mdp.states.shape or not (np.abs(guess) < 1e150).all():
        raise InputError(f"initial_values must be {mdp.num_states} finite numbers.")
    return np.where(mdp.terminal, 0.0, -guess if goal.minimize else guess)


def _report(mdp: MDP, goal: _Goal, answer: Answer, policy: PairPolicy, evaluated: bool) -> Solution:
    values, ahead = answer.values, answer.ahead
    if goal.minimize:  # Subtraction, unlike negation, leaves no -0.0.
        values, ahead = 0.0 - values, None if ahead is None else 0.0 - ahead
    if answer.notes:  # Some values may be infinite, in states where no episode starts.
        with np.errstate(invalid="ignore"):
            start_value = mdp.start[mdp.start > 0] @ values[mdp.start > 0]
    elif len(values) < 5000:
        start_value = mdp.start.dot(values)
    else:  # BLAS would wake its own threads, which then spin against ours.
        start_value = np.einsum("i,i", mdp.start, values)
    if policy.pairs is None:
        actions = mdp.by_action(policy.probabilities(mdp.num_pairs), 0.0)
    else:
        actions = mdp.action_ids(policy.pairs)
    return Solution(
        states=mdp.states,
        values=values,
        policy=actions,
        start_value=float(start_value),
        error_bound=answer.bound,
        status=answer.status,
        criterion=goal.criterion,
        discount=goal.discount,
        horizon=goal.horizon,
        minimize=goal.minimize,
        evaluated=evaluated,
        method=answer.method,
        iterations=answer.iterations,
        notes=mdp.notes + answer.notes,
        mdp=mdp,
        pair_policy=policy,
        second_step_values=ahead,
    )
