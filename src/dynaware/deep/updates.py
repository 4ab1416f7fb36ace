"""A stretch of updates as one compiled call: fit the model, then plan in it (Algorithm 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from dynaware.deep.batch import Batch
from dynaware.deep.config import TrainConfig
from dynaware.deep.diagnostics import measure
from dynaware.deep.losses import Loss
from dynaware.deep.models import Model
from dynaware.deep.networks import Optimizer, Scalar, as_array
from dynaware.deep.planners.base import Planner
from dynaware.deep.replay import Replay
from dynaware.deep.rollouts import imagine
from dynaware.deep.scales import Scales

NEIGHBOURHOOD = 0.1
"""How far a nearby start lies from a recorded state, at most, in standard deviations."""
HELD_OUT = 64
"""The most windows that one stretch's diagnostics look at."""

Losses = dict[str, Scalar]


class Agent(eqx.Module):
    """Everything that learns."""

    planner: Planner
    model: Model | None = None
    dynamics_optimizer: Optimizer | None = None
    outcomes_optimizer: Optimizer | None = None


def new_agent(config: TrainConfig, planner: Planner, model: Model | None) -> Agent:
    if model is None:
        return Agent(planner)
    rate = as_array(config.model_rate)
    dynamics = Optimizer(rate, None, config.model_optimizer, config.model_clip, config.rate_drops)
    outcomes = Optimizer(as_array(config.critic_rate)).start(model.outcomes)
    trained = jax.tree.leaves(model.dynamics)
    return Agent(planner, model, dynamics.start(model.dynamics) if trained else None, outcomes)


@dataclass(frozen=True)
class Schedule:
    """The settings that shape the compiled program; runs that agree on them share it."""

    loss: Loss | None
    rounds: int
    critic_updates: int
    model_updates: int
    planner_updates: int
    batch_size: int
    model_batch_size: int
    starts: int
    rollout_length: int
    loss_horizon: int
    initial_starts: float
    nearby_starts: float
    stretch: int

    @staticmethod
    def of(config: TrainConfig, loss: Loss | None, planner: Planner) -> "Schedule":
        rates = (
            config.critic_updates_per_step,
            config.model_updates_per_step,
            config.updates_per_step,
        )
        counts = [math.ceil(round(rate * config.stretch, 6)) for rate in rates]
        counts[1] *= loss is not None
        rounds = math.gcd(config.stretch, *counts) if config.order == "interleaved" else 1
        imagined = config.model_share * config.batch_size
        cost = planner.rollouts_per_start * (1 if planner.on_policy else config.rollout_length)
        return Schedule(
            loss,
            rounds,
            critic_updates=counts[0] // rounds,
            model_updates=counts[1] // rounds,
            planner_updates=counts[2] // rounds,
            batch_size=config.batch_size,
            model_batch_size=config.model_batch_size,
            starts=max(round(imagined) // cost, 1) if imagined and loss else 0,
            rollout_length=config.rollout_length,
            loss_horizon=config.loss_horizon,
            initial_starts=config.initial_starts,
            nearby_starts=config.nearby_starts,
            stretch=config.stretch,
        )


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def run_stretch(
    schedule: Schedule,
    agent: Agent,
    replay: Replay,
    new: tuple[Array, Array, Array],
    scales: Scales,
    seed: Array,
) -> tuple[Agent, Replay, Losses, dict[str, Array]]:
    """Add the `new` rows and learn. Returns each round's losses, and the model's diagnostics."""
    replay = replay.add(*new)
    # Philox compiles to straight-line code on a CPU, where the default generator is a loop.
    key = jax.random.fold_in(jax.random.key(seed, impl="philox4x32"), replay.size)
    key, held_out_key = jax.random.split(key)
    updates, measured = _Updates(schedule, replay, scales), {}
    if agent.model is not None:
        model = replace(agent.model, scales=scales)
        agent = replace(agent, model=model)
        newest = jnp.arange(0, schedule.stretch, -(-schedule.stretch // HELD_OUT))
        held_out = replay.windows(replay.size - 1 - newest, schedule.loss_horizon, scales)
        measured = measure(model, held_out, agent.planner, held_out_key)
    agent, losses = jax.lax.scan(updates.round, agent, jax.random.split(key, schedule.rounds))
    return agent, replay, losses, measured


@dataclass(frozen=True)
class _Updates:
    schedule: Schedule
    replay: Replay
    scales: Scales

    def round(self, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        plan = self.schedule
        phases: list[tuple[Callable[..., Any], int]] = [
            (self.pretrain_critic, plan.critic_updates),
            (self.fit_model, plan.model_updates),
            (self.plan, plan.planner_updates),
        ]
        losses: Losses = {}
        for (update, count), phase_key in zip(phases, jax.random.split(key, 3), strict=True):
            if count:
                agent, each = jax.lax.scan(update, agent, jax.random.split(phase_key, count))
                losses |= jax.tree.map(jnp.mean, each)
        return agent, losses

    def pretrain_critic(self, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        batch_key, key = jax.random.split(key)
        batch = self.sample(batch_key, self.schedule.batch_size, 1)
        planner, loss = agent.planner.learn_values(batch, key)
        return replace(agent, planner=planner), {"critic": loss}

    def fit_model(self, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        plan, model, planner = self.schedule, agent.model, agent.planner
        assert model is not None and agent.outcomes_optimizer is not None
        initial = plan.initial_starts if planner.on_policy else 0

        def member_loss(dynamics: Any, key: Array) -> tuple[Scalar, Batch]:
            assert plan.loss is not None
            batch_key, key = jax.random.split(key)
            batch = self.sample(batch_key, plan.model_batch_size, plan.loss_horizon, initial)
            member = replace(model, dynamics=dynamics, members=1)
            loss = plan.loss(member, batch, planner, key)
            # In cases a and c a model could flatten the actor's gradient by leaving the data.
            return loss if planner.case == "b" else loss + member.straying(batch, key), batch

        def dynamics_loss(dynamics: Any) -> tuple[Scalar, Batch]:
            if model.members == 1:
                return member_loss(dynamics, key)
            values, batches = jax.vmap(member_loss)(dynamics, jax.random.split(key, model.members))
            return values.mean(), jax.tree.map(lambda x: x[0], batches)

        dynamics, dynamics_optimizer = model.dynamics, agent.dynamics_optimizer
        (value, batch), gradient = jax.value_and_grad(dynamics_loss, has_aux=True)(dynamics)
        if dynamics_optimizer is not None:
            dynamics, dynamics_optimizer = dynamics_optimizer.step(dynamics, gradient)
            # A finite loss with a broken gradient is still this network's fault.
            value += 0 * jax.tree.leaves(dynamics)[0].ravel()[0]
        outcome_loss, gradient = jax.value_and_grad(
            lambda outcomes: replace(model, outcomes=outcomes).outcome_loss(batch)
        )(model.outcomes)
        outcomes, outcomes_optimizer = agent.outcomes_optimizer.step(model.outcomes, gradient)
        fitted = replace(model, dynamics=dynamics, outcomes=outcomes)
        losses = {"dynamics": value, "reward": outcome_loss}
        return Agent(planner, fitted, dynamics_optimizer, outcomes_optimizer), losses

    def plan(self, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        plan, planner, imagined = self.schedule, agent.planner, None
        real_key, start_key, rollout_key, key = jax.random.split(key, 4)
        if planner.on_policy:
            shape = plan.batch_size, plan.rollout_length
            real = self.sample(real_key, *shape, plan.initial_starts, newest=plan.stretch)
        else:
            real = self.sample(real_key, plan.batch_size, 1)
        if agent.model is not None and plan.starts:
            starts = jnp.repeat(self.starts(start_key), planner.rollouts_per_start, 0)
            imagined = imagine(
                agent.model, planner.policy, starts, plan.rollout_length, rollout_key
            )
        planner, losses = planner.learn(real, imagined, key)
        return replace(agent, planner=planner), losses

    def sample(
        self, key: Array, count: int, steps: int, initial: float = 0, newest: int | None = None
    ) -> Batch:
        """Windows, of which the share `initial` begin where their episode does."""
        rows = self.replay.choose(key, count, newest)
        if moved := round(initial * count):
            rows = rows.at[:moved].set(self.replay.first[rows[:moved]])
        return self.replay.windows(rows, steps, self.scales)

    def starts(self, key: Array) -> Array:
        """The paper's mix: episodes' first states, recorded states, and points near those."""
        plan = self.schedule
        obs = self.sample(key, plan.starts, 1, plan.initial_starts).obs[0]
        if nearby := round(plan.nearby_starts * plan.starts):
            shift = jax.random.uniform(jax.random.fold_in(key, 1), obs[-nearby:].shape, minval=-1)
            obs = obs.at[-nearby:].add(NEIGHBOURHOOD * shift)
        return obs
