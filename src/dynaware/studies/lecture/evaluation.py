"""How the error of plug-in values behaves: its rates, without a good kernel, and term by term."""

import numpy as np

from dynaware.report.document import Document, Figure, Finding, Panel, Series
from dynaware.studies.lecture.instances import (
    BANDS,
    dense,
    empirical,
    hard,
    ring,
    sample_sizes,
    worst,
)
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.statistics import log_slope, mean_estimate
from dynaware.studies.study import (
    Size,
    Study,
    gathered,
    interval,
    mean_series,
    seeded_jobs,
    within,
)
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning import solve


def hard_errors(rng: np.random.Generator, horizons: list[float], samples: list[int]) -> Record:
    errors = [
        abs(solve(empirical(hard(horizon), count, rng)).values[0] - 0.75 * horizon)
        for horizon, count in zip(horizons, samples, strict=True)
    ]
    return {"error": errors, "horizon": horizons, "samples": samples}


def _rate_jobs(size: Size, horizons: list[float], samples: list[int]) -> list[Job]:
    seeds = size.seeds(10, 200, 2_000)
    return seeded_jobs(hard_errors, seeds, 0.01, horizons=horizons, samples=samples)


def _rate(batch: Batch, varied: str, label: str, power: float, tolerance: float) -> Document:
    found = gathered(batch)
    horizon, samples = found["horizon"][0], found["samples"][0]
    x, slope = found[varied][0], log_slope(found[varied][0], found["error"])
    # The delta method: sd(V) = gamma V^2 sqrt(p (1 - p) / N), and E|Z| = sd sqrt(2 / pi).
    discount = 1 - 1 / horizon
    leave = 1 / (3 * discount * horizon)
    limit = discount * (0.75 * horizon) ** 2 * np.sqrt(2 / np.pi * leave * (1 - leave) / samples)
    fixed = f"N = {samples[0]:,.0f}" if varied == "horizon" else f"discount {discount[0]:g}"
    series = [
        mean_series("plug-in", x, found["error"]),
        Series("first-order theory", x, limit, "reference"),
    ]
    panel = Panel(f"Slope {slope.value:.2f}, at {fixed}", label, "error in value", series, "xy")
    claim = f"The plug-in's error goes as {label} to the power {power:g} (Theorems 1 to 3)."
    evidence = f"The fitted slope is {interval(slope)}; the test is {power:g} within {tolerance:g}."
    return Document(
        f"The lecture: error against {label}",
        findings=[Finding(claim, within(slope, power - tolerance, power + tolerance), evidence)],
        figures=[Figure("rate", "Mean absolute error on the hard instance", BANDS, [panel])],
    )


SAMPLES = Study(
    "the error against the samples N, on the hard instance",
    lambda size: _rate_jobs(size, [100.0] * 9, sample_sizes(1e4, 1e8, 9)),
    lambda size, batch: _rate(batch, "samples", "N", -0.5, 0.05),
)
HORIZON = Study(
    "the error against 1/(1 - gamma), on the hard instance",
    lambda size: _rate_jobs(size, list(map(float, sample_sizes(10, 1e3, 9))), [10_000] * 9),
    lambda size, batch: _rate(batch, "horizon", "1/(1 - gamma)", 1.5, 0.2),
)

_STARVED_SAMPLES = [3, 10, 30, 100, 300]
_STARVED_AT = 2  # The number of samples at which the number of states is varied.


def starved_errors(rng: np.random.Generator, states: list[int]) -> Record:
    """Arrays are [states, samples]. Value errors are shares of 1 / (1 - gamma)."""
    kernel, value, blind = [], [], []
    for count in states:
        mdp = dense(count, rng)
        truth, models = solve(mdp).values, [empirical(mdp, n, rng) for n in _STARVED_SAMPLES]
        kernel.append([abs(m.transitions - mdp.transitions).sum(axis=1).mean() / 2 for m in models])
        value.append([0.1 * worst(solve(model).values - truth) for model in models])
        # With no samples the kernel is taken as uniform, and V = r + gamma mean(r) / (1 - gamma).
        pay = mdp.rewards[::2]
        blind.append(0.1 * worst(pay + 9 * pay.mean() - truth))
    return {"states": states, "kernel": kernel, "value": value, "blind": blind}


def _starved_jobs(size: Size) -> list[Job]:
    states = size.pick([30, 100], [30, 100, 300, 1_000], [30, 100, 300, 1_000, 3_000])
    return seeded_jobs(starved_errors, size.seeds(3, 10, 20), 6e-7 * states[-1] ** 2, states=states)


def _starved(size: Size, batch: Batch) -> Document:
    found = gathered(batch)
    states, kernel, value, blind = (
        found["states"][0],
        found["kernel"],
        found["value"],
        found["blind"],
    )
    samples, count = _STARVED_SAMPLES, _STARVED_SAMPLES[_STARVED_AT]
    labels = "kernel (total variation)", "values (worst state)", "values with no samples"
    by_samples = kernel[:, -1], value[:, -1], np.tile(blind[:, -1:], len(samples))
    by_states = kernel[..., _STARVED_AT], value[..., _STARVED_AT], blind
    panels = [
        Panel(title, name, "error, as a share of its range", lines, "xy")
        for title, name, x, errors in (
            (f"{states[-1]:,.0f} states", "N, samples a pair", samples, by_samples),
            (f"{count} samples a pair", "states", states, by_states),
        )
        for lines in [[mean_series(*line) for line in zip(labels, [x] * 3, errors, strict=True)]]
    ]
    wrong, off, guess = (errors[:, -1] for errors in by_states)
    finding = Finding(
        "Values can be right from far too few samples to estimate the kernel.",
        within(mean_estimate(off / wrong), most=0.1),
        f"With {count} samples a pair and {states[-1]:,.0f} states, the kernel is off by "
        f"{wrong.mean():.2f} in total variation, and the worst optimal value by {off.mean():.1%} "
        f"of 1/(1 - gamma); with no samples it is off by {guess.mean():.0%}. The test is a value "
        "error under a tenth of the kernel's.",
    )
    title = "Errors on random models in which every pair reaches every state"
    return Document(
        "The lecture: the sample-starved regime",
        findings=[finding],
        figures=[Figure("starved", title, f"Discount 0.9. {BANDS}", panels)],
    )


STARVED = Study("too few samples for the kernel, enough for the values", _starved_jobs, _starved)

_ORDERS = 6
_EXPANSION_HORIZON = 100.0
_EXPANSION_SAMPLES = [100, 1_000, 10_000, 1_000_000]
_CHAINS = {"The hard instance": hard, "A random walk on a ring": ring}


def expansion(chain: MDP, model: MDP, orders: int) -> tuple[np.ndarray, np.ndarray]:
    """The terms (gamma (I - gamma P)^-1 (P_hat - P))^k V for k from 1, and the error."""

    def kernel(mdp: MDP) -> np.ndarray:
        return mdp.transitions.toarray()[:, ~chain.terminal]

    assert chain.discount is not None
    true, identity = chain.discount * kernel(chain), np.eye(chain.num_pairs)
    estimated = chain.discount * kernel(model)
    step = np.linalg.solve(identity - true, estimated - true)
    terms = [np.linalg.solve(identity - true, chain.rewards)]
    for _ in range(orders):
        terms.append(step @ terms[-1])
    return np.array(terms[1:]), np.linalg.solve(identity - estimated, chain.rewards) - terms[0]


def expansion_terms(rng: np.random.Generator) -> Record:
    """Arrays are [chain, samples] and then the order."""
    sizes, left, errors = [], [], []
    for chain in (make(_EXPANSION_HORIZON) for make in _CHAINS.values()):
        parts = [expansion(chain, empirical(chain, n, rng), _ORDERS) for n in _EXPANSION_SAMPLES]
        sizes.append([np.abs(terms).max(axis=1) for terms, _ in parts])
        left.append([worst(error - terms.sum(axis=0)) for terms, error in parts])
        errors.append([worst(error) for _, error in parts])
    return {"term": sizes, "left": left, "error": errors}


def _expansion(size: Size, batch: Batch) -> Document:
    found, orders = gathered(batch), np.arange(1, _ORDERS + 1)
    panels = [
        Panel(
            title,
            "order k",
            "size of the term, worst state",
            [
                mean_series(f"N = {count:,}", orders, found["term"][:, chain, at])
                for at, count in enumerate(_EXPANSION_SAMPLES)
            ],
            "y",
        )
        for chain, title in enumerate(_CHAINS)
    ]
    # N = 1,000 is ten times 1 / (1 - gamma), and a tenth of the barrier.
    below = found["term"][:, :, 1].mean(axis=0)
    left = found["left"][:, :, 1] / found["error"][:, :, 1].mean(axis=0)
    ratios, unexplained = below[:, 1] / below[:, 0], left.mean(axis=0)
    finding = Finding(
        "The higher-order expansion controls the error below the barrier N = 1/(1 - gamma)^2.",
        within(mean_estimate(left), most=0.01),
        f"At a tenth of the barrier the second term is {ratios[0]:.2f} of the first on the hard "
        f"instance and {ratios[1]:.2f} on the ring, where Hoeffding's inequality would allow a "
        f"ratio above 3. {_ORDERS} terms leave {unexplained[0]:.0e} and {unexplained[1]:.0e} of "
        "the error unexplained; the test is under 1%. At N = 1/(1 - gamma) the terms on the hard "
        "instance need not shrink, and the theorem promises nothing there.",
    )
    caption = f"Discount 0.99, so the barrier is N = 10,000. {BANDS}"
    return Document(
        "The lecture: the higher-order expansion",
        findings=[finding],
        figures=[Figure("expansion", "The terms of the plug-in's error", caption, panels)],
    )


EXPANSION = Study(
    "the terms of the higher-order expansion of the error",
    lambda size: seeded_jobs(expansion_terms, size.seeds(10, 200, 2_000), 0.01),
    _expansion,
)
