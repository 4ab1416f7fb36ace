"""From the settings that a user gives to a full config. Loads without JAX."""

import json
from collections.abc import Callable
from typing import Any

from dynaware.deep.config import SETTINGS, TrainConfig, checked, loss_terms
from dynaware.envs.spaces import Spaces
from dynaware.errors import InputError, unknown

Settings = dict[str, Any]

SLOW_START: Settings = {"warmup": 200, "early_boost": 1.0, "curiosity": 0.0, "start_noise": 0.0}
"""SAC's quick start has not been tuned for the other planners."""

BY_PLANNER: dict[str, Settings] = {
    "sac": {},
    "ddpg": {
        **SLOW_START,
        "model_share": 0.5,
        "actor_rate": 3e-4,
        "critic_rate": 1e-3,
        "target_rate": 0.01,
    },
    "reinforce": {
        **SLOW_START,
        "loss": "paml",
        "adapt": "off",
        "actor_delay": 1,
        "averaging": 0.0,
        "actor_rate": 1e-3,
        "reward_rate": 1e-3,
        "rollout_length": 25,
        "loss_horizon": 4,
        "model_share": 1.0,
        "stretch": 200,
        "updates_per_step": 0.2,
        "batch_size": 64,
    },
}

MODEL_UPDATES = {"sac": 0.5, "ddpg": 0.5, "reinforce": 3.0}
"""For each planner update. Long rollouts give a policy more room to exploit a stale model."""

REAL_REINFORCE: Settings = {
    "stretch": 2000,
    "updates_per_step": 0.002,
    "batch_size": 256,
    "actor_rate": 3e-4,
}

PAPER: Settings = {
    "planner_depth": 1,
    "planner_width": 64,
    "critic_norm": "none",
    "actor_rate": 1e-4,
    "actor_delay": 1,
    "averaging": 0.0,
    "reward_rate": 1e-3,
    "discount": 0.99,
    "model_share": 1.0,
    "model_optimizer": "sgd",
    "order": "phased",
    "stretch": 1000,
    "warmup": 1000,
}
PAPER_DDPG: Settings = PAPER | {
    "loss": "paml",
    "planner": "ddpg",
    "case": "a",
    "actor_width": 30,
    "critic_rate": 1e-3,
    "target_rate": 1e-3,
    "rollout_length": 10,
    "loss_horizon": 1,
    "initial_starts": 0.25,
    "nearby_starts": 0.25,
}


def _paper_lqr(mle: bool) -> Settings:
    return PAPER | {
        "loss": "paml-per-start",
        "planner": "reinforce",
        "case": "b",
        "model_kind": "linear",
        "rollout_length": 200,
        "initial_starts": 1.0,
        "batch_size": 20,
        "updates_per_step": 0.1,
        "model_batch_size": 5,
        "model_updates_per_step": 0.25,
        "model_clip": 5.0,
        "model_rate": 1e-5 if mle else 1e-4,
        "model_rate_drops": "500,1200,1800",
    }


def _paper_pendulum(mle: bool) -> Settings:
    return PAPER_DDPG | {
        "model_kind": "bottleneck",
        "model_width": 2,
        "model_depth": 1,
        "batch_size": 250,
        "updates_per_step": 0.5,
        "critic_updates_per_step": 5.0,
        "model_updates_per_step": 0.5,
        "model_rate": 1e-4 if mle else 1e-3,
        "model_rate_drops": "5000,500000" if mle else "5000,250000,500000",
    }


def _paper_halfcheetah(mle: bool) -> Settings:
    return PAPER_DDPG | {
        "model_width": 128,
        "model_depth": 1,
        "batch_size": 500,
        "stretch": 200,
        "updates_per_step": 0.1,
        "critic_updates_per_step": 25.0,
        "model_updates_per_step": 0.1,
        "model_rate": 1e-5 if mle else 1e-3,
    }


PRESETS: dict[str, Callable[[bool], Settings]] = {
    "paper-lqr": _paper_lqr,
    "paper-pendulum": _paper_pendulum,
    "paper-halfcheetah": _paper_halfcheetah,
}
"""Each takes whether the loss is `mle`, which has its own rates in the paper's Table 1."""


PACES = {"fast": 0.25, "thrifty": 3.0}
"""Presets that trade time against steps, by multiplying the planner's usual number of updates."""

LARGE: Settings = {
    "planner_width": 128,
    "model_width": 128,
    "batch_size": 128,
    "warmup": 3000,
    "early_boost": 1.0,
    "model_share": 0.5,
    "model_rate": 2e-3,
    "reward_rate": 2e-3,
    "actor_rate": 1e-3,
    "critic_rate": 1e-3,
    "target_rate": 0.01,
}
LARGE_PACE = 3
"""Multiplies SAC's updates on a large task. The model's stay as they are."""


def _is_large(spaces: Spaces | None) -> bool:
    """Controls say more of a task's size than observations do."""
    return spaces is not None and not spaces.discrete and spaces.action_size >= 3


def given_settings(settings: Settings) -> Settings:
    """Check each setting alone, and drop those that are None."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(given.get("env_kwargs"), dict):
        try:
            given["env_kwargs"] = json.dumps(given["env_kwargs"])
        except TypeError as error:
            raise InputError(
                f"env_kwargs are saved as JSON: {error}. Pass a factory instead."
            ) from error
    return {name: checked(name, value) for name, value in given.items()}


def configure(spaces: Spaces | None = None, /, **settings: Any) -> TrainConfig:
    """Settings override the preset, which overrides the planner's defaults and the task's size."""
    chosen = given_settings(settings)
    if (preset := chosen.get("preset")) in PRESETS:
        chosen = PRESETS[preset](chosen.get("loss") == "mle") | chosen
    elif preset not in (None, *PACES):
        raise unknown("--preset", preset, [*PACES, *PRESETS])
    defaults: Settings = {name: spec.default for name, spec in SETTINGS.items()}
    planner = (defaults | chosen)["planner"]
    if planner == "ddpg" and spaces is not None and spaces.discrete:
        raise InputError(
            "DDPG differentiates through its action, which a Discrete space does not allow. "
            "Use --planner sac or reinforce."
        )
    by_planner = BY_PLANNER[planner]
    if planner == "reinforce" and chosen.get("loss") == "none":
        # A real gradient is far noisier than a model's: it needs many fresh episodes.
        by_planner = by_planner | REAL_REINFORCE
    base = defaults | by_planner
    model_updates = MODEL_UPDATES[planner]
    if _is_large(spaces):
        base |= LARGE | by_planner | {"warmup": LARGE["warmup"]}
        # A large task has more steps, so its model needs fewer updates for each.
        model_updates /= 1 if planner == "reinforce" else 2
        if planner == "sac" and "updates_per_step" not in chosen:
            base["updates_per_step"] *= LARGE_PACE
            model_updates /= LARGE_PACE
    base["updates_per_step"] *= PACES.get(str(preset), 1)
    base["adapt"] = "off" if "model_share" in chosen else base["adapt"]
    base |= chosen
    if base["adapt"] == "off" and planner != "reinforce":
        base |= {"rollout_length": 1, "model_share": 0.5}
    terms = [] if base["loss"] == "none" else [name for _, name in loss_terms(base["loss"])]
    following = {
        "case": "c" if "focused" in terms and (planner, base["adapt"]) == ("sac", "on") else "b",
        "early_boost": 1.0 if "updates_per_step" in chosen else base["early_boost"],
        "focus": "on" if "focused" in terms else "off",
        "rest": "on" if "focused" in terms and base["adapt"] == "on" else "off",
        "actor_width": base["planner_width"],
        "model_batch_size": base["batch_size"],
        "model_updates_per_step": base["updates_per_step"] * model_updates,
        "loss_horizon": chosen.get("rollout_length", base["loss_horizon"]),
        "warmup": min(base["warmup"], base["steps"] // 2),
        # With few updates a step, a stretch must be long enough to hold some.
        "stretch": max(base["stretch"], min(round(2 / (base["updates_per_step"] or 2)), 1000)),
    }
    if spaces is None and planner != "reinforce":
        # Only the settings are being checked, and the task may yet have the larger batch.
        base["batch_size"] = min(
            max(base["batch_size"], chosen.get("rollout_length", 1)), LARGE["batch_size"]
        )
    return TrainConfig(**base | following | chosen)
