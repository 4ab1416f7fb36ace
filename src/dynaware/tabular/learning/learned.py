"""The result of `probe` and `learn_from_log`: a policy with its evidence."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from jaxtyping import Float, Int

from dynaware.ids import id_column
from dynaware.results import UNLISTED, Result
from dynaware.tabular.experience import Experience
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning import PairPolicy

Values = Float[np.ndarray, "states"]
Status = Literal["done", "certified", "not_certified"]


@dataclass(frozen=True, eq=False, repr=False)
class Learned(Result):
    """A policy, its plug-in values, and how far to trust them. Arrays follow `states`.

    With a horizon, values and bounds are those of the first step. The guaranteed fields all hold
    together with probability `confidence`; they are None if no range was declared.

    Attributes:
        policy: the action id for each state; None where the state is terminal or has no data. With
            a horizon, a row for each step. A policy that mixes actions, as a cautious one does, is
            probabilities of shape (states, actions), with a leading axis for the steps and zeros
            in place of None.
        values, action_values, start_value: the policy's, in the empirical MDP. NaN marks a pair
            without samples. For a learned policy they are optimistic; the intervals are not.
        held_out_value: the start value on samples that did not choose the policy.
        start_interval: approximate, for the true start value of `policy`.
        optimal_low, optimal_high: guaranteed, for the true optimal values.
        policy_low, policy_high: guaranteed, for the true values of `policy`.
        regret_bound: guaranteed; the most that `policy` loses at the start against the best.
        guarantee: "given", or why the guaranteed fields say nothing: "no_range", "too_few_samples".
        logged_value: the start value of the policy that made the log.
        gain, gain_interval: by how much `policy` beats that one; the interval is approximate.
        departures: for a cautious policy, each state where it leaves logged practice.
        wanted: the pairs where more samples would help most, the best first.
        dead_ends: the states that have actions but no samples.
        status: with `epsilon`, whether the certificate was reached; otherwise "done".
        assumptions: what each kind of evidence rests on.
    """

    states: np.ndarray
    actions: np.ndarray
    policy: np.ndarray
    values: Values
    action_values: Float[np.ndarray, "states actions"]
    start: Values
    start_value: float
    held_out_value: float
    start_interval: tuple[float, float]
    optimal_low: Values | None
    optimal_high: Values | None
    policy_low: Values | None
    policy_high: Values | None
    regret_bound: float | None
    guarantee: Literal["given", "no_range", "too_few_samples"]
    logged_value: float | None
    gain: float | None
    gain_interval: tuple[float, float] | None
    departures: list[dict[str, Any]] | None
    wanted: list[dict[str, Any]]
    samples: int
    counts: Int[np.ndarray, "states actions"]
    pairs: int
    unseen_pairs: int
    dead_ends: np.ndarray
    status: Status
    epsilon: float | None
    confidence: float
    discount: float
    horizon: int | None
    minimize: bool
    evaluated: bool
    reward_range: tuple[float, float] | None
    assumptions: dict[str, str]
    notes: tuple[str, ...]
    experience: Experience = field(metadata=UNLISTED)
    weights: Float[np.ndarray, "stages pairs"] = field(metadata=UNLISTED)
    stage_values: Float[np.ndarray, "stages states"] = field(metadata=UNLISTED)

    @property
    def mdp(self) -> MDP:
        """The empirical MDP, on the pairs that were seen."""
        return self.experience.model

    @property
    def pair_policy(self) -> PairPolicy:
        """The first step's policy on the pairs of `experience.space`; even where it has no data."""
        return PairPolicy(weights=self.weights[0])

    def columns(self) -> dict[str, Any]:
        """A row for each action taken, by state; also by step, and its probability, if needed."""
        space = self.experience.space
        idle = space.terminal if self.evaluated else self.counts.sum(axis=1) == 0
        stage, pair = np.nonzero(self.weights * ~idle[space.pair_state])
        rest = np.nonzero(np.tile(idle, (len(self.weights), 1)))
        state = np.concatenate([space.pair_state[pair], rest[1]])
        stage, pair = np.append(stage, rest[0]), np.append(pair, np.full(len(rest[0]), -1))
        order = np.lexsort((pair, state, stage))
        stage, state, pair = stage[order], state[order], pair[order]
        chance = np.where(pair < 0, 1, self.weights[stage, pair])
        table: dict[str, Any] = {"step": stage} if self.horizon else {}
        table["state"] = id_column(self.states)[state]
        table["action"] = id_column(space.action_ids(pair))
        if (chance < 1).any():
            table["probability"] = chance
        table["value"] = self.stage_values[stage, state]
        table["samples"] = np.where(pair < 0, 0, self.experience.counts[pair])
        for name in ("policy_low", "policy_high", "optimal_low", "optimal_high"):
            if (bound := getattr(self, name)) is not None:
                table[name] = np.where(stage == 0, bound[state], np.nan)
        return table

    def summary(self) -> str:
        from dynaware.tabular.learning.summary import describe

        return describe(self)
