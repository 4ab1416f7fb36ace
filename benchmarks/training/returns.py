"""PAML with a fixed share: a small model among distractors, and LQR. Finished runs are kept.

python benchmarks/training/returns.py FOLDER [distractors] [picture] [lqr]
"""

import os
import sys
from pathlib import Path

import numpy as np
from scipy.linalg import solve_discrete_are

import dynaware as dw
from dynaware.envs.lqr import CONTROL, DRIFT

SEEDS = range(5)
TUNING_SEED = 100
DEFAULT_RATE = dw.TrainConfig().model_rate
PLAIN = {
    "updates_per_step": 4,
    "actor_delay": 1,
    "averaging": 0,
    "warmup": 200,
    "curiosity": 0,
    "actor_rate": 1e-3,
    "critic_rate": 1e-3,
    "reward_rate": 1e-3,
    "target_rate": 0.01,
}
"""SAC as it is usually run, so that the losses are compared with no help from our planner."""
CLUTTERED = {
    "distractors": "rotating:20",
    "model_width": 12,
    "model_depth": 1,
    "model_share": 0.9,
    "steps": 7200,
} | PLAIN
FIXED = PLAIN | {"loss": "paml", "model_share": 0.5}
WIDE = (
    FIXED | {"actor_rate": 3e-4} | {"planner_width": 128, "batch_size": 128, "updates_per_step": 2}
)
LINEAR = {"loss": "mle", "model_kind": "linear", "model_rate": 1e-2, "model_updates_per_step": 0.25}
LQR = {
    "sac": FIXED | {"steps": 5000},
    "ddpg": WIDE | {"steps": 5000},
    "ddpg-mle": WIDE
    | LINEAR
    | {
        "steps": 10_000,
        "critic_rate": 3e-4,
        "reward_rate": 3e-4,
        "actor_rate": 1e-4,
        "target_rate": 0.02,
    }
    | {"rollout_length": 8, "loss_horizon": 1, "model_share": 0.9, "initial_starts": 0.5},
    "reinforce-mle": LINEAR
    | {"steps": 6000, "case": "c", "updates_per_step": 0.5, "loss_horizon": 25},
    "reinforce-paml": {"steps": 10_000, "case": "c"},
}


def train(name, env, seed, **settings):
    return dw.train(
        env, seed=seed, out=Path(sys.argv[1], f"{name}-{seed}"), resume=True, **settings
    )


def show(name, values):
    print(f"{name}: {np.round(values, 3).tolist()}, mean {np.mean(values):.5g}", flush=True)


def distractors():
    """Each loss gets the best of the same three learning rates, chosen on another seed."""

    def final(loss, rate, seed):
        settings = CLUTTERED | {"loss": loss, "model_rate": rate}
        return train(f"{loss}-{rate}", "Pendulum-v1", seed, **settings).final_return

    for loss in ("paml", "mle"):
        trials = {rate: final(loss, rate, TUNING_SEED) for rate in (1e-3, 3e-3, 1e-2)}
        best = max(trials, key=trials.get)
        show(f"{loss}, tuning", list(trials.values()))
        for rate in sorted({best, DEFAULT_RATE}):
            show(f"{loss} at rate {rate}", [final(loss, rate, seed) for seed in SEEDS])
    show("none", [final("none", DEFAULT_RATE, seed) for seed in SEEDS])


def picture():
    """The README's figure, from the runs of `distractors`."""
    import matplotlib
    from matplotlib.figure import Figure

    from dynaware.report.style import STYLE

    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(8.4, 3.1), layout="constrained")
        curves, errors = figure.subplots(1, 2)
        for offset, loss, label in (
            (-0.2, "paml", "policy-aware"),
            (0.2, "mle", "maximum likelihood"),
        ):
            settings = CLUTTERED | {"loss": loss, "model_rate": DEFAULT_RATE}
            runs = [
                train(f"{loss}-{DEFAULT_RATE}", "Pendulum-v1", seed, **settings) for seed in SEEDS
            ]
            returns = np.array([[episode["return"] for episode in run.episodes] for run in runs])
            steps = [episode["step"] for episode in runs[0].episodes]
            curves.plot(steps, returns.mean(0), label=label)
            curves.fill_between(steps, returns.min(0), returns.max(0), alpha=0.15, linewidth=0)
            error = np.mean([run.dimension_error for run in runs], 0)
            errors.bar(np.arange(4) + offset, [*error[:3], error[3:].mean()], 0.4, label=label)
        curves.set(title="What the agent earns", xlabel="environment steps", ylabel="return")
        errors.set(title="What the model gets wrong", ylabel="prediction error (1 = no skill)")
        errors.set_xticks(range(4), ["cos", "sin", "speed", "20 distractors"])
        errors.grid(axis="x", visible=False)
        figure.legend(*curves.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        figure.savefig(Path(__file__).parents[2] / "docs" / "figures" / "why.png", dpi=110)


def cost_over_optimum(policy, discount=0.99):
    """The policy's discounted cost from 50 starts, over Riccati's optimum from the same starts."""
    riccati = solve_discrete_are(
        DRIFT * discount**0.5, CONTROL * discount**0.5, np.eye(2), np.eye(2)
    )
    cost = optimum = 0
    for x in np.random.default_rng(1).uniform(-1, 1, (50, 2)):
        optimum += x @ riccati @ x
        for step in range(400):
            u = policy(x)
            cost += discount**step * (x @ x + u @ u)
            x = DRIFT @ x + CONTROL @ u
    return cost / optimum


def lqr():
    for name, settings in LQR.items():
        shared = {"planner": name.partition("-")[0], "eval_episodes": 0, **settings}
        runs = [train(f"lqr-{name}", "dynaware/LQR-v0", seed, **shared) for seed in SEEDS]
        show(f"LQR, {name}", [cost_over_optimum(run.policy) for run in runs])


if __name__ == "__main__":
    os.environ["PJRT_NPROC"] = "1"
    parts = {part.__name__: part for part in (distractors, picture, lqr)}
    for name in sys.argv[2:] or parts:
        parts[name]()
