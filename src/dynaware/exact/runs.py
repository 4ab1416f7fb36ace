"""The result of a run with exact gradients."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from safetensors.numpy import save_file

from dynaware import store
from dynaware.exact.approximation import best_table
from dynaware.exact.config import ExactConfig
from dynaware.exact.gradients import Family
from dynaware.exact.inequalities import Theory
from dynaware.exact.loop import Record, State, current_model
from dynaware.exact.models import LearnedModel, describe
from dynaware.exact.problems import Problem, assess, offered
from dynaware.ids import id_column
from dynaware.results import UNLISTED, Result
from dynaware.tabular.mdp import MDP


@dataclass(frozen=True, eq=False, repr=False)
class ExactRun(Result):
    """Returns and values are the true MDP's, with its own sign: they are costs if `minimize`.

    Attributes:
        final_return: J_rho of the last policy.
        optimal_return: the best J_rho of any policy, in the class or not.
        regret: how far the first falls short of the second.
        policy: the likeliest action in each state; None in a terminal state.
        probabilities: the policy itself, whose values are `values`.
        parameters: theta, or the Q of value iteration. Q treats costs as negative rewards.
        returns: J_rho before each iteration, and at the end.
        losses: the model's loss after the fitting of each iteration.
        gradient_errors: eq. 8 then, against the true gradient.
        kls: the KL divergence from the true kernel then, averaged over pairs.
        policy_step: the step that was used.
        model: the last model; None with the loss none.
    """

    final_return: float
    optimal_return: float
    regret: float
    states: np.ndarray
    actions: np.ndarray
    policy: np.ndarray
    probabilities: Float[np.ndarray, "states actions"]
    values: Float[np.ndarray, "states"]
    parameters: np.ndarray
    returns: Float[np.ndarray, "iterations+1"]
    losses: Float[np.ndarray, "iterations"]
    gradient_errors: Float[np.ndarray, "iterations"]
    kls: Float[np.ndarray, "iterations"]
    discount: float
    policy_step: float | None
    minimize: bool
    config: ExactConfig
    notes: tuple[str, ...]
    theory: Theory | None
    model: LearnedModel | None = field(metadata=UNLISTED)

    def columns(self) -> dict[str, Any]:
        chances = zip(self.actions, self.probabilities.T, strict=True)
        table = {"state": id_column(self.states), "action": id_column(self.policy)}
        return table | {"value": self.values} | {f"probability_{a}": p for a, p in chances}

    def summary(self) -> str:
        config, word = self.config, "cost" if self.minimize else "return"
        planner = "value iteration"
        if self.policy_step is not None:
            planner = f"policy gradient with step {self.policy_step:.3g}, case {config.case}"
        lines = [
            f"Loss {config.loss}, {planner}, discount {self.discount:g}",
            f"Final {word} {self.final_return:.6g} after {config.iterations:,} iterations, "
            f"from {self.returns[0]:.6g}",
            f"Optimal {word} {self.optimal_return:.6g}, regret {self.regret:.3g}",
        ]
        if self.model is not None:
            rank = "" if config.rank is None else f"rank {config.rank}, "
            line = f"Model: {rank}norm {self.model.norm:.3g}, KL {self.kls[-1]:.3g}"
            error = self.gradient_errors[-1]
            lines.append(line if np.isnan(error) else f"{line}, gradient error {error:.3g}")
        lines += self.notes
        return "\n".join(lines if self.theory is None else [*lines, "", self.theory.summary()])

    def save(self, folder: Path) -> None:
        """Fill a folder that `store.create_folder` has made."""
        if self.model is not None:
            with store.atomic(folder / "model.safetensors") as scratch:
                save_file(self.model.weights, scratch)
        store.write_json(folder / "result.json", self.to_dict())


def report(
    mdp: MDP,
    problem: Problem,
    state: State,
    records: list[Record],
    config: ExactConfig,
    step: float | None,
    notes: tuple[str, ...],
    theory: Theory | None,
) -> ExactRun:
    """Score the last policy, and put everything in the user's terms."""
    sign, start, history = (
        -1 if mdp.minimize else 1,
        np.asarray(problem.rho),
        Record(*np.transpose(records)),
    )
    policy, true, _ = jax.device_get(assess(problem, state.parameters, config.chosen_planner))
    _, best = best_table(problem._replace(family=Family(offered(mdp))), np.inf)
    final, optimal = float(start @ true.values), float(start @ best.values)
    likeliest = mdp.actions[policy.argmax(axis=1)]
    if mdp.terminal.any():
        likeliest = likeliest.astype(object)
        likeliest[mdp.terminal] = None
    return ExactRun(
        final_return=sign * final,
        optimal_return=sign * optimal,
        regret=max(optimal - final, 0.0),
        states=mdp.states,
        actions=mdp.actions,
        policy=likeliest,
        probabilities=np.array(policy),
        values=sign * true.values,
        parameters=np.array(state.parameters),
        returns=sign * np.append(history.true_return, final),
        losses=history.loss,
        gradient_errors=history.gradient_error,
        kls=history.kl,
        discount=float(problem.discount),
        policy_step=step,
        minimize=mdp.minimize,
        config=config,
        notes=notes,
        theory=theory,
        model=state.fit and describe(state.fit, current_model(problem, state), sign),
    )
