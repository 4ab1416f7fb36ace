"""A stretch of updates as one compiled call: fit the model, then plan in it (Algorithm 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from dynaware.deep import curiosity, focus
from dynaware.deep.batch import Batch
from dynaware.deep.config import TrainConfig
from dynaware.deep.diagnostics import measure
from dynaware.deep.fusion import once
from dynaware.deep.losses import is_likelihood
from dynaware.deep.models import Model
from dynaware.deep.networks import Optimizer, Scalar, as_array
from dynaware.deep.planners.base import Planner
from dynaware.deep.policies import Policy
from dynaware.deep.replay import Replay
from dynaware.deep.rollouts import imagine
from dynaware.deep.scales import Scales
from dynaware.deep.schedule import Schedule, Stage
from dynaware.deep.trust import Trust, Walkers, blend, unblended

NEIGHBOURHOOD = 0.1
"""How far a nearby start lies from a recorded state, at most, in standard deviations."""
HELD_OUT = 64
"""The most windows that one stretch's diagnostics look at."""
MODEL_LOSSES = ("dynamics", "reward")
NETWORKS = 4
"""The most that report a loss: dynamics, reward, critic and actor."""

Losses = dict[str, Scalar]
Carry = tuple["Agent", Walkers | None]


class Agent(eqx.Module):
    """Everything that learns."""

    planner: Planner
    model: Model | None = None
    dynamics_optimizer: Optimizer | None = None
    outcomes_optimizer: Optimizer | None = None
    trust: Trust | None = None
    average: Policy | None = None
    """The planner's recent policies, averaged. It is what a run delivers."""


def new_agent(config: TrainConfig, planner: Planner, model: Model | None) -> Agent:
    average = planner.policy if config.averaging else None
    if model is None:
        return Agent(planner, average=average)
    rate = as_array(config.model_rate)
    dynamics = Optimizer(rate, None, config.model_optimizer, config.model_clip, config.rate_drops)
    outcomes = Optimizer(as_array(config.reward_rate)).start(model.outcomes)
    trained = jax.tree.leaves(model.dynamics)
    started = dynamics.start(model.dynamics) if trained else None
    trust = Trust(as_array(0), as_array(0)) if config.adapt == "on" else None
    return Agent(planner, model, started, outcomes, trust, average)


@partial(jax.jit, static_argnums=0, donate_argnums=2)
def run_stretch(
    schedule: Schedule,
    agent: Agent,
    replay: Replay,
    new: tuple[Array, Array, Array],
    scales: Scales,
    seed: Array,
    stage: Stage,
) -> tuple[Agent, Replay, Losses, dict[str, Array]]:
    """Add the `new` rows and learn. Returns each round's losses, and the model's diagnostics."""
    replay = replay.add(*new)
    # Philox compiles to straight-line code on a CPU, where the default generator is a loop.
    key = jax.random.fold_in(jax.random.key(seed, impl="philox4x32"), replay.size)
    key, held_out_key = jax.random.split(key)
    updates, measured = _Updates(schedule, replay, scales, stage), {}
    if agent.model is not None:
        model = replace(agent.model, scales=scales)
        agent = replace(agent, model=model)
        newest = jnp.arange(0, schedule.stretch, -(-schedule.stretch // HELD_OUT))
        held_out = replay.windows(replay.size - 1 - newest, schedule.loss_horizon, scales)
        measured = measure(model, held_out, agent.planner, held_out_key)
    walkers = None
    if agent.trust is not None:
        trust = agent.trust.updated(measured["advantage_error"], measured["advantage"], stage.age)
        agent = replace(agent, trust=trust)
        share = trust.share(schedule.most_share, replay.size)
        measured["model_share"] = (1 - stage.resting) * share
        measured["rollout_length"] = trust.length(schedule.rollout_length)
        shape = math.ceil(schedule.most_share * schedule.batch_size), len(scales.obs)
        walkers = Walkers(jnp.zeros(shape), jnp.zeros(shape[0], bool))
    (agent, _), losses = updates.rounds((agent, walkers), key)
    if agent.model is not None and agent.model.relevance is not None:
        batch_key, key = jax.random.split(jax.random.fold_in(held_out_key, 2))
        batch = updates.sample(batch_key, focus.ROWS, 1)
        model = focus.refocused(agent.model, agent.planner, batch, stage.age, replay.size, key)
        agent = replace(agent, model=model)
    if agent.average is not None:
        rate = jnp.minimum(1 / (schedule.averaging * stage.age), 1)
        average = optax.incremental_update(agent.planner.policy, agent.average, rate)
        agent = replace(agent, average=average)
    return agent, replay, losses, measured


@dataclass(frozen=True)
class _Updates:
    schedule: Schedule
    replay: Replay
    scales: Scales
    stage: Stage

    def rounds(self, carry: Carry, key: Array) -> tuple[Carry, Losses]:
        """As many as the stage has. The losses of those not made are zero."""
        keys, names = jax.random.split(key, self.schedule.most_rounds), list[str]()

        def one(index: Array, state: tuple[Carry, Array]) -> tuple[Carry, Array]:
            carry, losses = self.round(state[0], keys[index], index)
            names[:] = losses  # Known only once a round has been traced.
            return carry, state[1].at[index, : len(names)].set(jnp.array([*losses.values()]))

        start = carry, jnp.zeros((len(keys), NETWORKS))
        carry, table = jax.lax.fori_loop(0, self.stage.rounds.astype(int), one, start)
        return carry, dict(zip(names, table.T, strict=False))

    def round(self, carry: Carry, key: Array, index: Array) -> tuple[Carry, Losses]:
        plan, (agent, walkers), losses = self.schedule, carry, Losses()

        def repeat(update: Callable[..., Any], state: Any, inputs: Any) -> Any:
            if len(jax.tree.leaves(inputs)[0]):
                state, each = jax.lax.scan(update, state, inputs)
                losses.update(jax.tree.map(jnp.mean, each))
            return state

        counts = plan.critic_updates, plan.model_updates, plan.actor_updates
        critic_keys, model_keys, keys = map(
            jax.random.split, jax.random.split(key, 3), counts, strict=True
        )
        agent = repeat(self.pretrain_critic, agent, critic_keys)
        agent = repeat(partial(self.fit_if_due, index), agent, model_keys)
        to_go = jnp.tile(jnp.arange(plan.actor_delay)[::-1], plan.actor_updates)
        return repeat(self.plan, (agent, walkers), (keys.repeat(plan.actor_delay), to_go)), losses

    def pretrain_critic(self, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        batch_key, key = jax.random.split(key)
        batch = self.sample(batch_key, self.schedule.batch_size, 1)
        planner, loss = agent.planner.learn_values(self.curious(batch), key)
        return replace(agent, planner=planner), {"critic": loss}

    def fit_if_due(self, index: Array, agent: Agent, key: Array) -> tuple[Agent, Losses]:
        skipped = dict.fromkeys(MODEL_LOSSES, jnp.zeros(()))
        due = index < self.stage.model_rounds
        return jax.lax.cond(due, lambda: self.fit_model(agent, key), lambda: (agent, skipped))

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
            safe = planner.case == "b" or is_likelihood(plan.loss)
            return loss if safe else loss + member.straying(batch, key), batch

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
        return replace(
            agent,
            model=fitted,
            dynamics_optimizer=dynamics_optimizer,
            outcomes_optimizer=outcomes_optimizer,
        ), losses

    def plan(self, carry: Carry, given: tuple[Array, Array]) -> tuple[Carry, Losses]:
        """An update of the critic, and of the actor if none are `to_go` before its turn."""
        (agent, walkers), (key, to_go), delay = carry, given, self.schedule.actor_delay
        keys = jax.random.split(
            jax.lax.select(to_go > 0, jax.random.fold_in(key, 4 + to_go), key), 4
        )
        real, imagined, walkers = self.experience(agent, walkers, *keys[:3])
        real, imagined = self.curious(real), imagined and self.curious(imagined)
        planner, losses = agent.planner.learn(real, imagined, keys[3], delay == 1 or to_go == 0)
        losses["actor"] *= delay  # It is zero out of turn, and all are averaged.
        return (replace(agent, planner=planner), walkers), losses

    def curious(self, batch: Batch) -> Batch:
        return curiosity.with_bonus(batch, self.stage.curiosity)

    def experience(
        self, agent: Agent, walkers: Walkers | None, real_key: Array, start_key: Array, key: Array
    ) -> tuple[Batch, Batch | None, Walkers | None]:
        """One update's real windows, and the imagined ones that take the place of some."""
        plan, planner, model, trust = self.schedule, agent.planner, agent.model, agent.trust
        if planner.on_policy:
            shape = plan.batch_size, plan.rollout_length
            real = self.sample(real_key, *shape, plan.initial_starts, newest=plan.stretch)
        else:
            real = self.sample(real_key, plan.batch_size, 1)
        if model is None or not plan.starts:
            return real, None, walkers
        if trust is None or walkers is None:
            starts = jnp.repeat(self.starts(start_key, plan.starts), planner.rollouts_per_start, 0)
            return real, imagine(model, planner.policy, starts, plan.rollout_length, key), None
        blended, walkers = jax.lax.cond(
            self.stage.resting > 0,
            lambda: (unblended(real), walkers),
            lambda: self.walk(agent, walkers, real, start_key, key),
        )
        if planner.case == "c" and plan.rollout_length > 1:
            # Rollouts under way stand at imagined states, so the actor needs no batch of its own.
            return blended, None, walkers
        return real, blended, walkers

    def walk(
        self, agent: Agent, walkers: Walkers, real: Batch, start_key: Array, key: Array
    ) -> tuple[Batch, Walkers]:
        """A step of each rollout, blended with the `real` ones as far as the model is trusted."""
        plan, planner, model, trust = self.schedule, agent.planner, agent.model, agent.trust
        assert model is not None and trust is not None
        starts = real.obs[0]
        if plan.initial_starts or plan.nearby_starts:
            # Shuffled, because `blend` takes only the first.
            starts = jax.random.permutation(start_key, self.starts(start_key, plan.batch_size))
        starts = starts[: len(walkers.going)]
        if plan.start_noise:
            noise = once(jax.random.normal(jax.random.fold_in(start_key, 2), starts.shape))
            starts += plan.start_noise * trust.daring * noise
        length = trust.length(plan.rollout_length)
        walkers, steps = walkers.step(model, planner.policy, starts, length, key, trust.daring)
        return blend(real, steps, trust.share(plan.most_share, self.replay.size)), walkers

    def sample(
        self, key: Array, count: int, steps: int, initial: float = 0, newest: int | None = None
    ) -> Batch:
        """Windows, of which the share `initial` begin where their episode does."""
        rows = self.replay.choose(key, count, newest)
        if moved := round(initial * count):
            rows = rows.at[:moved].set(self.replay.first[rows[:moved]])
        return self.replay.windows(rows, steps, self.scales)

    def starts(self, key: Array, count: int) -> Array:
        """The paper's mix: episodes' first states, recorded states, and points near those."""
        plan = self.schedule
        obs = self.sample(key, count, 1, plan.initial_starts).obs[0]
        if nearby := round(plan.nearby_starts * count):
            shift = jax.random.uniform(jax.random.fold_in(key, 1), obs[-nearby:].shape, minval=-1)
            obs = obs.at[-nearby:].add(NEIGHBOURHOOD * shift)
        return obs
