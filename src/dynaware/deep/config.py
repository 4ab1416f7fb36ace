"""Every setting of a training run, with its range and help. Loads without JAX."""

import json
import math
import re
import typing
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Literal

from dynaware.envs.distractors import parse_distractors
from dynaware.errors import InputError, unknown

VALUE_AWARE = ("vaml", "robust-vaml", "robust-vaml-linear", "vagram")
LOSSES = ("focused", "paml", "paml-per-start", "mle", *VALUE_AWARE)


def setting(default: Any, help: str, low: float = -math.inf, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "low": low, "high": high})


@dataclass(frozen=True)
class TrainConfig:
    """The defaults here suit SAC on a small task. `presets.configure` adapts them to others."""

    steps: int = setting(10_000, "Environment steps to train for.", 1, 100_000_000)
    loss: str = setting(
        "focused",
        f"The model's loss: {', '.join(LOSSES)}, module:function, a sum such as paml+0.1*mle, "
        "or none for the same planner with no model.",
    )
    case: Literal["a", "b", "c"] = setting(
        "c",
        "What the model supplies: the actor's states (a), the returns (b), or both (c). It is b "
        "with other losses and planners, and with a fixed share.",
    )
    planner: Literal["sac", "ddpg", "reinforce"] = setting("sac", "What improves the policy.")
    seed: int = setting(0, "Fixes everything that is random.", 0, 2**32 - 1)
    preset: str | None = setting(
        None, "fast, thrifty, or one of the paper's; other flags override it."
    )
    discount: float = setting(0.99, "The discount of future rewards.", 0, 1)

    env_kwargs: str = setting("{}", "Keyword arguments of the environment, as JSON.")
    distractors: str | None = setting(
        None, "KIND:N adds N dimensions: noise, decaying, rotating, linear, trig or trig-linear."
    )
    action_repeat: int = setting(1, "Holds each action this long; that is one step.", 1, 10_000)
    envs: int = setting(1, "Copies of a slow environment to step at once, in processes.", 1, 256)
    eval_episodes: int | None = setting(
        None,
        "Episodes of final evaluation; if not given, 50, or fewer where steps are slow.",
        0,
        1e6,
    )

    model_kind: Literal["mlp", "linear", "bottleneck"] = setting(
        "mlp", "A bottleneck is linear too, through layers of --model-width."
    )
    model_width: int = setting(64, "Units in each hidden layer of the dynamics.", 1, 8192)
    model_depth: int = setting(2, "Hidden layers of the dynamics.", 0, 32)
    model_output: Literal["point", "gaussian"] = setting("point", "What the dynamics predict.")
    ensemble: int = setting(1, "Dynamics models, each trained on its own batches.", 1, 64)
    focus: Literal["on", "off"] = setting(
        "on", "Fades out dimensions that no decision depends on; on for the focused loss only."
    )
    adapt: Literal["on", "off"] = setting(
        "on",
        "Lowers the next two as the model's held-out errors grow; off if --model-share is given.",
    )
    model_share: float = setting(0.8, "The share of a planner's batch that is imagined.", 0, 1)
    rollout_length: int = setting(10, "Steps of each rollout; 1 without --adapt.", 1, 10_000)
    rest: Literal["on", "off"] = setting(
        "on",
        "Sets aside a model that --adapt finds poor, and gives the planner --early-boost times its "
        "updates meanwhile; on for the focused loss only.",
    )
    loss_horizon: int = setting(1, "Steps that the loss sees; follows --rollout-length.", 1, 10_000)
    initial_starts: float = setting(0.0, "The share of rollouts from episodes' first states.", 0, 1)
    nearby_starts: float = setting(0.0, "The share of rollouts from near a recorded state.", 0, 1)
    start_noise: float = setting(
        0.25, "Standard deviations that --adapt moves a trusted model's starts by.", 0, 10
    )
    model_updates_per_step: float = setting(4.0, "Follows --updates-per-step.", 0, 10_000)
    model_batch_size: int = setting(
        64, "Windows in a model update; follows --batch-size.", 1, 65_536
    )
    model_rate: float = setting(3e-3, "The learning rate of the dynamics.", 0, 1e3)
    reward_rate: float = setting(3e-3, "That of the model's reward and termination.", 0, 1e3)
    model_optimizer: Literal["adam", "sgd"] = setting("adam", "The optimiser of the dynamics.")
    model_clip: float | None = setting(None, "The longest gradient of the dynamics.", 1e-9)
    model_rate_drops: str = setting("", "Model updates at which its rate falls tenfold: 500,1200.")

    updates_per_step: float = setting(8.0, "Planner updates for each environment step.", 0, 10_000)
    early_boost: float = setting(
        3.0,
        "Multiplies the first steps' updates, fading out by step 1,000, and the planner's while "
        "the model rests; 1 if --updates-per-step is given.",
        1,
        100,
    )
    curiosity: float = setting(
        1.0, "Weighs a bonus for unusual observations, paid until rewards have varied.", 0, 1e3
    )
    actor_delay: int = setting(2, "The actor learns in one of this many planner updates.", 1, 8)
    critic_updates_per_step: float = setting(
        0.0, "Further updates of the critic alone, on real data, before the model's.", 0, 10_000
    )
    batch_size: int = setting(
        64, "Transitions in a planner update; windows for REINFORCE.", 2, 65_536
    )
    planner_width: int = setting(64, "Units in each hidden layer of the planner.", 1, 8192)
    planner_depth: int = setting(2, "Hidden layers of the actor and the critic.", 0, 32)
    actor_width: int = setting(64, "The actor's own width; follows --planner-width.", 1, 8192)
    critic_norm: Literal["none", "rms"] = setting("rms", "Normalises the critic's hidden layers.")
    actor_rate: float = setting(3e-3, "The actor's learning rate.", 0, 1e3)
    critic_rate: float = setting(3e-3, "The critic's learning rate.", 0, 1e3)
    target_rate: float = setting(0.04, "How far target networks move in an update.", 0, 1)
    averaging: float = setting(
        0.05, "The final policy averages about this last share of training; 0 takes the last.", 0, 1
    )

    warmup: int = setting(40, "Steps of random actions, before the first update.", 0)
    stretch: int = setting(
        20, "Environment steps between compiled stretches of updates.", 1, 100_000
    )
    order: Literal["interleaved", "phased"] = setting(
        "interleaved", "Whether a stretch's model and planner updates alternate, or come in turn."
    )
    log_every: int = setting(200, "Steps between rows of metrics, rounded to whole stretches.", 1)

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, checked(spec.name, getattr(self, spec.name)))
        self.env_arguments, self.rate_drops  # noqa: B018  (each raises on bad text)
        if self.distractors:
            parse_distractors(self.distractors)
        if self.initial_starts + self.nearby_starts > 1:
            raise InputError(
                "--initial-starts and --nearby-starts are shares. Keep their sum to 1."
            )
        if self.planner == "reinforce" and self.critic_updates_per_step:
            raise InputError("REINFORCE has no critic. Drop --critic-updates-per-step.")
        if self.planner == "reinforce" and (self.adapt == "on" or self.actor_delay > 1):
            raise InputError("REINFORCE has no critic. Drop --adapt and --actor-delay.")
        if self.planner == "reinforce" and self.curiosity:
            raise InputError("REINFORCE follows the task's own returns. Drop --curiosity.")
        if self.loss != "none":
            self._check_pairing([name for _, name in loss_terms(self.loss)])

    def _check_pairing(self, losses: list[str]) -> None:
        value_aware = [name for name in losses if name in VALUE_AWARE]
        if self.planner == "reinforce" and self.case == "a":
            raise InputError(
                "Case a needs a critic to give true values at the model's states, and REINFORCE "
                "has none. Use --case b or c."
            )
        if value_aware and self.planner == "reinforce":
            raise InputError(
                f"{value_aware[0]} fits the model to a critic's values, and REINFORCE has no "
                "critic. Use --loss paml or mle, or --planner sac."
            )
        if value_aware and self.case == "a":
            raise InputError(
                f"{value_aware[0]} fits what a critic reads from the model, and in case a the "
                "critic reads only real data. Use --case b or c."
            )
        if self.model_output == "gaussian" and set(losses) <= {"vagram", "robust-vaml-linear"}:
            raise InputError(
                f"{losses[0]} sees only a model's mean, so a Gaussian's spread would go untrained. "
                f"Add a likelihood term: --loss {losses[0]}+0.1*mle."
            )
        whole_rollouts = self.planner != "reinforce" and self.adapt == "off"
        if whole_rollouts and self.rollout_length > self.batch_size:
            raise InputError(
                f"A rollout of {self.rollout_length} steps does not fit in a batch of "
                f"{self.batch_size}. Shorten --rollout-length, or raise --batch-size."
            )

    @property
    def env_arguments(self) -> dict[str, Any]:
        try:
            arguments = json.loads(self.env_kwargs)
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise InputError(
                f"--env-kwargs {self.env_kwargs} is no JSON object. Write '{{\"g\": 9.81}}'."
            )
        return arguments

    @property
    def rate_drops(self) -> tuple[int, ...]:
        parts = [part.strip() for part in self.model_rate_drops.split(",") if part]
        if not all(part.isdecimal() and int(part) < 2**31 for part in parts):
            raise InputError("--model-rate-drops takes numbers of updates, as in 500,1200.")
        return tuple(map(int, parts))


SETTINGS = {spec.name: spec for spec in fields(TrainConfig)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, value: Any) -> Any:
    """`value` as the setting's own type, if it is in range."""
    if name not in SETTINGS:
        raise unknown("setting", name, SETTINGS)
    spec = SETTINGS[name]
    kinds = typing.get_args(spec.type) or (spec.type,)
    if typing.get_origin(spec.type) is Literal:
        if value not in kinds:
            raise unknown(flag(name), value, kinds)
        return value
    if value is None and type(None) in kinds:
        return None
    if str in kinds:
        if not isinstance(value, str):
            raise InputError(f"{flag(name)} is {value!r}. Give text.")
        return value
    low, high = spec.metadata["low"], spec.metadata["high"]
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    whole = number and (isinstance(value, Integral) or value == int(value))
    if not (whole if int in kinds else number) or not low <= value <= high:
        span = f"from {low:,.10g} to {high:,.10g}" if high < math.inf else f"of at least {low:g}"
        kind = "a whole number" if int in kinds else "a number"
        raise InputError(f"{flag(name)} is {value!r}. Give {kind} {span}.")
    return int(value) if int in kinds else float(value)


def loss_terms(text: str) -> list[tuple[float, str]]:
    """The weights and names in a sum such as `paml+0.1*mle`."""
    terms = []
    # A plus sign inside a number, as in 1e+2, does not separate terms.
    for term in re.split(r"(?<!\de)\+", text.replace(" ", "")):
        weight, star, name = term.rpartition("*")
        if star and not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[+-]?\d\d?)?", weight):
            raise InputError(f"--loss {text}: {weight!r} is no weight. Write paml+0.1*mle.")
        if name not in LOSSES and ":" not in name:
            alone = ("none",) if name == text else ()
            raise unknown("--loss", name, (*LOSSES, *alone, "module:function"))
        terms.append((float(weight) if star else 1.0, name))
    return terms
