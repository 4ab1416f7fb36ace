"""Algorithm 1 on a finite MDP, from the user's inputs to the result."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dynaware import store
from dynaware.compiling import use_compilation_cache
from dynaware.errors import InputError, RunError, unknown
from dynaware.exact import models, smoothness
from dynaware.exact.approximation import visit
from dynaware.exact.config import ExactConfig, configure
from dynaware.exact.convergence import Witness
from dynaware.exact.loop import Limits, Method, Record, State, current_model, iterate
from dynaware.exact.losses import LOSSES, Loss
from dynaware.exact.problems import (
    Problem,
    check_entries,
    check_theory_size,
    checked_parameters,
    distribution,
    float64,
    not_an_mdp,
    pose,
)
from dynaware.exact.runs import ExactRun, report
from dynaware.importing import user_object
from dynaware.tabular.experience import Experience
from dynaware.tabular.mdp import MDP

_FIRST_MOVE = 0.5


def train(
    source: Any,
    *,
    data: Any = None,
    preset: ExactConfig | str = "default",
    features: Any = None,
    value_features: Any = None,
    parameters: Any = None,
    rho: Any = None,
    mu: Any = None,
    nu: Any = None,
    out: store.PathLike | None = None,
    progress: Callable[[float, float, str], None] | None = None,
    **settings: Any,
) -> ExactRun:
    """Learn a model of a finite MDP and a policy in it, with no sampling in any gradient.

    Args:
        source: an MDP; or counts (the result of `probe` or `learn_from_log`, or a log), whose
            empirical MDP then stands for the truth.
        data: counts to fit the model to. `source` then only scores the result.
        preset: "default", "paper" or an `ExactConfig`.
        features: phi(a|x) of eq. 16, of shape (states, actions, d). By default a table of logits.
        value_features: Phi of robust-vaml, of shape (states, d).
        parameters: the policy to start from. By default zeros.
        rho: the start from which returns are measured. By default the MDP's.
        mu: the start from which gradients are taken. By default `rho`.
        nu: the states over which the theory averages model error. By default uniform.
        out: a new folder for the result.
        progress: called with (iterations done, iterations, a note).
        settings: any field of `ExactConfig`. `loss` may also be a function.
    """
    loss = settings.get("loss")
    if callable(loss):
        settings["loss"] = f"{loss.__module__}:{getattr(loss, '__name__', type(loss).__name__)}"
    config = configure(preset, settings)
    method = _method(config, loss if callable(loss) else _named_loss(config.loss))
    if features is not None and method.planner != "gradient":
        raise InputError("Value iteration keeps a table of values. Leave out features.")
    if value_features is not None and config.loss in {*LOSSES, "none"} - {"robust-vaml"}:
        raise InputError(f"The loss {config.loss} uses no value_features. Choose robust-vaml.")
    mdp, counts, notes = _sources(source, data)
    limit = np.inf if config.policy_limit is None else float(config.policy_limit)

    use_compilation_cache()
    with float64():
        given = {"features": features, "value_features": value_features, "rho": rho, "mu": mu}
        problem = pose(mdp, counts, discount=config.discount, **given)
        _check_sizes(problem, config)
        first = checked_parameters(parameters, problem.family, limit)
        nu = distribution("nu", nu, mdp)
        folder = None if out is None else store.create_folder(out, "exact")
        step = _policy_step(problem, config)
        numbers = np.array([config.model_rate, step or 0, config.max_norm or 0, limit], float)
        limits = Limits(*jax.device_put(list(numbers)))
        witness = Witness(problem, nu, first, limit, config.iterations) if config.theory else None
        fit = None
        if method.loss is not None:
            learn_reward = config.reward_model == "learned"
            fit = models.first_fit(problem.shape, config.rank, learn_reward, config.seed)
        state = State(jax.device_put(first.copy()), fit)

    records = []
    for done in range(1, config.iterations + 1):
        # Entered anew each time, so that `progress` runs under the caller's own precision.
        with float64():
            state, packed = iterate(problem, method, limits, state)
            record = Record(*np.asarray(packed).tolist())
            if not math.isfinite(record.true_return + (record.loss if fit else 0)):
                raise RunError(
                    f"The loss or the return is not finite in iteration {done}. Lower model_rate "
                    "or policy_step, or scale the rewards down."
                )
            if witness:
                model = current_model(problem, state)
                witness.observe(model, record.gradient_error, np.array(state.parameters))
        records.append(record)
        if progress:
            earned = record.true_return
            note = f"cost {-earned:.6g}" if mdp.minimize else f"return {earned:.6g}"
            progress(done, config.iterations, note)

    with float64():
        theory = None
        if witness:
            true_critic = problem.data is None and (config.case == "a" or method.loss is None)
            theory = witness.conclude(current_model(problem, state), step or 0, true_critic)
        run = report(mdp, problem, state, records, config, step, notes, theory)
    if folder:
        run.save(folder)
    return run


def _sources(source: Any, data: Any) -> tuple[MDP, Experience | None, tuple[str, ...]]:
    """The MDP that scores the policy, the counts if any, and what to tell the reader of them."""
    scorer = _counts(source)
    if scorer is None and not isinstance(source, MDP):
        raise not_an_mdp(source)
    counts = scorer if data is None else _counts(data)
    if counts is None and data is not None:
        raise InputError(
            f"data is a {type(data).__name__}. Give the result of dw.probe or dw.read_log."
        )
    mdp = source if scorer is None else scorer.model
    notes = [*mdp.notes]
    if scorer is not None:
        notes.append("Returns are those of the empirical MDP, not of the real one.")
    if counts is not None:
        notes += [*counts.notes, f"The model is fitted to {counts.samples:,} transitions."]
        pairs = max(counts.space.num_pairs, mdp.num_pairs)
        if unseen := pairs - np.count_nonzero(counts.counts):
            notes.append(
                f"{unseen:,} of {pairs:,} pairs are unseen. The policy keeps to the actions seen, "
                "and the planner takes a state with none to be worth 0."
            )
    return mdp, counts, tuple(notes)


def _counts(given: Any) -> Experience | None:
    counts = getattr(given, "experience", given)
    return counts if isinstance(counts, Experience) else None


def _named_loss(name: str) -> Loss | None:
    if ":" in name:
        loss = user_object(name)
        if not callable(loss):
            raise InputError(f"{name} is not a function. Give loss(model, context).")
        return loss
    if name not in (*LOSSES, "none"):
        raise unknown("loss", name, [*LOSSES, "none"])
    return LOSSES.get(name)


def _method(config: ExactConfig, loss: Loss | None) -> Method:
    projection = None if config.max_norm is None else config.projection
    search = models.Search(config.model_steps, config.optimizer, projection)
    return Method(loss, config.case, config.chosen_planner, search)


def _check_sizes(problem: Problem, config: ExactConfig) -> None:
    states, actions, outcomes = problem.shape
    if config.rank is not None and config.rank > outcomes:
        raise InputError(
            f"rank is {config.rank}, and this model's full rank is {outcomes}. Lower it."
        )
    if config.loss != "none":
        check_entries((states, actions, config.rank or outcomes), "The model", "Give a low rank.")
    if config.loss == "robust-vaml":
        width = outcomes if problem.value_features is None else problem.value_features.shape[1]
        check_entries((states, actions, width), "robust-vaml", "Give a few value_features.")
    if config.theory:
        check_theory_size(problem)


def _policy_step(problem: Problem, config: ExactConfig) -> float | None:
    if config.chosen_planner != "gradient":
        return None
    if config.policy_step == "theorem":
        return 1 / (smoothness.constants(problem).beta or 1)
    return _automatic_step(problem) if config.policy_step == "auto" else float(config.policy_step)


def _automatic_step(problem: Problem) -> float:
    """The step with which the gradient at the uniform policy would move a logit by _FIRST_MOVE.

    A softmax gradient scales with the rewards, the horizon and each state's share of the visits,
    so no one number suits all MDPs.
    """
    shown = problem._replace(truth=problem.source)
    point = visit(shown, np.zeros(problem.family.shape), np.inf)
    moves, spread = point.gradient, 1.0
    if point.features is not None:
        centred = point.centred_features[point.policy > 0]
        moves, spread = centred @ point.gradient, np.sum(centred**2, axis=1).max()
    largest = np.abs(point.true.action_values).max() * point.true.visits.sum() * spread
    move = np.abs(moves).max()
    # A gradient that is only rounding error says nothing of the scale.
    return _FIRST_MOVE / float(move if move > 1e-13 * largest else largest or 1)
