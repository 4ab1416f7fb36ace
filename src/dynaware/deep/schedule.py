"""How many updates of each kind a stretch holds, and their shapes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from dynaware.deep.config import TrainConfig
from dynaware.deep.losses import Loss
from dynaware.deep.planners.base import Planner

EARLY_STEPS = 1000
"""Until here a step brings so much that is new that it earns more updates."""
RESTING_PACE = 0.25
"""A resting model keeps this share of its updates, so that it can earn its place back."""
BROUGHT_STEPS = 5000
"""Recorded transitions earn the updates of at most this many steps. All of them join the replay."""


class Stage(NamedTuple):
    """What changes from one stretch to the next, without a new program."""

    age: Any
    """Counts the stretches so far, this one included."""
    rounds: Any
    model_rounds: Any
    """The first of the rounds, in which the model learns too."""
    resting: Any
    """Whether the planner does without the model."""
    curiosity: Any


@dataclass(frozen=True)
class Schedule:
    """The settings that shape the compiled program; runs that agree on them share it."""

    loss: Loss | None
    rounds: int
    most_rounds: int
    """In the first stretches, and while the model rests."""
    critic_updates: int
    model_updates: int
    actor_updates: int
    """In each round, like the two above. Each comes with `actor_delay` updates of the critic."""
    actor_delay: int
    batch_size: int
    model_batch_size: int
    starts: int
    rollout_length: int
    loss_horizon: int
    initial_starts: float
    nearby_starts: float
    start_noise: float
    stretch: int
    most_share: float
    """Of imagined transitions, where trust sets the share."""
    averaging: float

    @staticmethod
    def of(config: TrainConfig, loss: Loss | None, planner: Planner) -> Schedule:
        rates = (
            config.critic_updates_per_step,
            config.model_updates_per_step,
            config.updates_per_step / config.actor_delay,
        )
        counts = [math.ceil(round(rate * config.stretch, 6)) for rate in rates]
        counts[1] *= loss is not None
        rounds = math.gcd(config.stretch, *counts) if config.order == "interleaved" else 1
        imagined = config.model_share * config.batch_size
        cost = planner.rollouts_per_start * (1 if planner.on_policy else config.rollout_length)
        return Schedule(
            loss,
            rounds,
            most_rounds=round(rounds * config.early_boost),
            critic_updates=counts[0] // rounds,
            model_updates=counts[1] // rounds,
            actor_updates=counts[2] // rounds,
            actor_delay=config.actor_delay,
            batch_size=config.batch_size,
            model_batch_size=config.model_batch_size,
            starts=max(round(imagined) // cost, 1) if imagined and loss else 0,
            rollout_length=config.rollout_length,
            loss_horizon=config.loss_horizon,
            initial_starts=config.initial_starts,
            nearby_starts=config.nearby_starts,
            start_noise=config.start_noise,
            stretch=config.stretch,
            most_share=config.model_share,
            averaging=config.averaging,
        )

    @property
    def planner_updates(self) -> int:
        return self.actor_updates * self.actor_delay

    def stage(self, seen: int, age: int, poor_model: bool, curiosity: float) -> Stage:
        """For the stretch that follows `seen` transitions. A young model is never set aside."""
        if poor_model and age * self.stretch > EARLY_STEPS:
            model_rounds = math.ceil(RESTING_PACE * self.rounds)
            return Stage(age, self.most_rounds, model_rounds, True, curiosity)
        boosted = round(self.rounds * EARLY_STEPS / max(seen, 1))
        rounds = min(max(boosted, self.rounds), self.most_rounds)
        return Stage(age, rounds, rounds, False, curiosity)


def first_update(config: TrainConfig, brought: int) -> int:
    """The size of the history at the first stretch of updates."""
    first = max(config.warmup, brought - BROUGHT_STEPS, config.stretch)
    # Stretches end on multiples of their length in steps, whatever was brought.
    return first + (brought - first) % config.stretch
