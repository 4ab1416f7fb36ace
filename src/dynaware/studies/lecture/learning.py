"""How good the plug-in's policy is, on both sides of the sample-size barrier."""

from collections.abc import Callable

import numpy as np

from dynaware.report.document import Document, Figure, Finding, Panel, Series
from dynaware.studies.lecture.instances import BANDS, empirical, near_ties, sample_sizes, worst
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.statistics import mean_estimate
from dynaware.studies.study import (
    Size,
    Study,
    gathered,
    interval,
    mean_series,
    seeded_jobs,
    verdict,
    within,
)
from dynaware.tabular.planning import Solution, evaluate, solve

_SAMPLES = "N, samples a pair"
_PLANNERS = {"value iteration": "value-iteration", "policy iteration": "policy-iteration"}
_TOLERANCE = 1e-3
_PERTURBATIONS = [0.0, 1e-6, 1e-3, 1e-1]


def regret(truth: Solution, learned: Solution) -> float:
    """max over states of V*(s) - V^pi(s), for the policy learned."""
    return worst(truth.values - evaluate(truth.mdp, learned.pair_policy).values)


def _jobs(size: Size, trial: Callable[..., Record], seconds: float) -> list[Job]:
    horizon = size.pick(100.0, 1_000.0, 10_000.0)
    samples = sample_sizes(horizon, 100 * horizon**2, round(2 * np.log10(100 * horizon)) + 1)
    seeds = size.seeds(5, 100, 500)
    return seeded_jobs(trial, seeds, seconds, horizon=horizon, samples=samples)


def _barrier_line(horizon: float, *heights: np.ndarray) -> Series:
    reached = np.concatenate([np.ravel(height) for height in heights])
    span = [reached[reached > 0].min(initial=1), reached.max()]
    return Series("the barrier", [horizon**2] * 2, span, "reference")


def across_barrier(rng: np.random.Generator, horizon: float, samples: list[int]) -> Record:
    truth = solve(mdp := near_ties(horizon))
    models = [empirical(mdp, count, rng) for count in samples]
    learned = [solve(model) for model in models]
    iterations = [
        [solve(model, method=method, tolerance=_TOLERANCE).iterations for model in models]  # type: ignore[arg-type]
        for method in _PLANNERS.values()
    ]
    return {
        "horizon": horizon,
        "samples": samples,
        "error": [worst(each.pair_values - truth.pair_values) for each in learned],
        "regret": [regret(truth, each) for each in learned],
        "iterations": iterations,
    }


def _barrier(size: Size, batch: Batch) -> Document:
    found = gathered(batch)
    horizon, samples = found["horizon"][0], found["samples"][0]
    error, lost, iterations = found["error"], found["regret"], found["iterations"]
    rate, singh_yee = np.sqrt(horizon**3 / samples), 2 * horizon * error
    errors = [
        mean_series("error in Q", samples, error),
        mean_series("policy regret", samples, lost),
        mean_series("Singh-Yee bound", samples, singh_yee),
        Series("minimax rate", samples, rate, "reference"),
        _barrier_line(horizon, lost.mean(axis=0), singh_yee.mean(axis=0)),
    ]
    effort = [mean_series(name, samples, iterations[:, at]) for at, name in enumerate(_PLANNERS)]
    effort.append(_barrier_line(horizon, iterations.mean(axis=0)))
    panels = [
        Panel("Value error and regret", _SAMPLES, "worst state", errors, "xy"),
        Panel(f"Planning to {_TOLERANCE:g}", _SAMPLES, "iterations", effort, "xy"),
    ]
    below = samples < horizon**2

    def holds_below(what: str, theorem: str, measured: np.ndarray) -> Finding:
        scaled = measured / rate
        usual = scaled[:, ~below].mean()
        means = scaled[:, below].mean(axis=0)
        return Finding(
            f"{what} keeps to the minimax rate below the barrier ({theorem}).",
            within(mean_estimate(scaled[:, below]), most=2 * usual),
            f"It is {usual:.2f} times the rate from the barrier up, and {means.min():.2f} to "
            f"{means.max():.2f} times below it. The test is at most twice the first figure.",
        )

    amplified, sweeps = lost / error, iterations[:, 0].max()
    # The tolerance is on the policy as well as the values, which doubles what must shrink to it.
    allowed = horizon * np.log(2 * horizon / _TOLERANCE)
    findings = [
        holds_below("The error in Q", "Theorems 3 and 5", error),
        holds_below("The policy's regret", "Theorem 8", lost),
        Finding(
            "Regret is within the Singh-Yee bound, which is far too cautious (Lemma 6).",
            verdict(amplified.max() <= horizon / 5, amplified.max() > 2 * horizon),
            f"In {amplified.size:,} trials the regret was at most {amplified.max():.1f} times the "
            f"error in Q, where the bound allows {2 * horizon:,.0f} times.",
        ),
        Finding(
            "Planning takes about 1/(1 - gamma) iterations up to a logarithm, whatever N is.",
            verdict(sweeps <= allowed, sweeps > allowed),
            f"Value iteration took at most {sweeps:,.0f} sweeps, against H log(2H / tolerance) = "
            f"{allowed:,.0f}; policy iteration at most {iterations[:, 1].max():.0f} iterations.",
        ),
    ]
    caption = (
        f"32 copies of the hard instance with near ties, H = 1/(1 - gamma) = {horizon:,.0f}. The "
        f"barrier is N = H^2 and the rate is sqrt(H^3 / N). {BANDS}"
    )
    figure = Figure("barrier", "The plug-in across the sample-size barrier", caption, panels)
    return Document("The lecture: the sample-size barrier", findings=findings, figures=[figure])


BARRIER = Study(
    "value error, regret and planning effort across N = 1/(1 - gamma)^2",
    lambda size: _jobs(size, across_barrier, size.pick(0.05, 0.45, 6.0)),
    _barrier,
)


def with_perturbation(rng: np.random.Generator, horizon: float, samples: list[int]) -> Record:
    """Arrays are [samples, perturbation]. Every perturbation is applied to the same counts."""
    truth, lost, gaps = solve(mdp := near_ties(horizon)), [], []
    for count in samples:
        model, noise = empirical(mdp, count, rng), rng.random(mdp.num_pairs)
        learned = [solve(model.with_rewards(model.rewards + xi * noise)) for xi in _PERTURBATIONS]
        lost.append([regret(truth, each) for each in learned])
        gaps.append([np.ptp(each.pair_values.reshape(-1, 2), axis=1).min() for each in learned])
    return {"horizon": horizon, "samples": samples, "regret": lost, "gap": gaps}


def _perturbed(size: Size, batch: Batch) -> Document:
    found = gathered(batch)
    horizon, samples, lost = found["horizon"][0], found["samples"][0], found["regret"]
    tied = (found["gap"] == 0).astype(float)
    labels = [f"xi = {xi:g}" for xi in _PERTURBATIONS]
    regrets = [mean_series(label, samples, lost[..., at]) for at, label in enumerate(labels)]
    regrets.append(_barrier_line(horizon, lost.mean(axis=0)))
    ties = [
        Series(label, samples, tied[..., at].mean(axis=0), "line+points")
        for at, label in enumerate(labels)
    ]
    panels = [
        Panel("Regret", _SAMPLES, "regret, worst state", regrets, "xy"),
        Panel("Ties between actions", _SAMPLES, "share of seeds with a tie", ties, "x"),
    ]
    relative = mean_estimate((lost[..., 1] / lost[..., 0].mean(axis=0)).mean(axis=1))
    change = mean_estimate(((lost[..., 1] - lost[..., 0]) / lost[..., 0].mean(axis=0)).mean(axis=1))
    ties_left, ties_before = tied[..., 1:].mean(), tied[..., 0].mean()
    findings = [
        Finding(
            "A slight perturbation of the rewards separates the best action from the rest.",
            verdict(ties_before > 0 and ties_left == 0, ties_left > 0),
            f"{ties_before:.0%} of the empirical models had an exact tie, and {ties_left:.0%} did "
            "once perturbed.",
        ),
        Finding(
            "Planning with slightly perturbed rewards is as good as the plug-in (Theorem 8).",
            within(change, most=0.1),
            f"With {labels[1]} the regret is {relative.value:.2f} times the unperturbed one, a "
            f"change of {interval(change, '.2f')}; the test is a rise of at most a tenth. With "
            f"{labels[-1]} it is {lost[:, -1, -1].mean() / lost[:, -1, 0].mean():.0f} times at the "
            "largest N, so the perturbation must stay below (1 - gamma) times the target error.",
        ),
    ]
    caption = (
        f"Each reward gains noise uniform on [0, xi]. 32 copies of the hard instance with near "
        f"ties, 1/(1 - gamma) = {horizon:,.0f}. Unperturbed ties go to the worse action. {BANDS}"
    )
    figure = Figure("perturbed", "Planning with perturbed rewards", caption, panels)
    return Document("The lecture: perturbed rewards", findings=findings, figures=[figure])


PERTURBED = Study(
    "planning with perturbed rewards",
    lambda size: _jobs(size, with_perturbation, 0.015),
    _perturbed,
)
