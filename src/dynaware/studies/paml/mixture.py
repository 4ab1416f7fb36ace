"""PAML figures 1 and 2: one Gaussian q fitted to a mixture p, for KL(p || q) and for

    L(q) = |sum over x of (p(x) - q(x)) f(x)|^2.

The paper gives neither its mixture nor its f, so these are ours; random mixtures stand beside the
drawn one to show that it was not picked.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_softmax, rel_entr, softmax

from dynaware.report.document import Document, Figure, Finding, Panel, Series, Table
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.study import Size, Study, verdict

GRID = np.linspace(-12, 12, 481)
DRAWN = {"weights": [0.65, 0.35], "means": [-1.5, 2.5], "deviations": [0.7, 0.6]}
FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "(a) f is linear": lambda x: 0.5 + x / 12,
    "(b) f is a step at 2": lambda x: expit(4 * (x - 2)),
    "(c) f is a bump at -1.5": lambda x: np.exp(-((x + 1.5) ** 2) / 2),
}
CLAIM = "The minimisers of the policy-aware loss and of KL can differ."


def gaussian(mean: float | np.ndarray, deviation: float | np.ndarray) -> np.ndarray:
    """Probabilities on the grid, along a new last axis."""
    z = (GRID - np.asarray(mean)[..., None]) / np.asarray(deviation)[..., None]
    return softmax(-(z**2) / 2, axis=-1)


def mixture(weights: list[float], means: list[float], deviations: list[float]) -> np.ndarray:
    return np.array(weights) @ gaussian(np.array(means), np.array(deviations))


def kl_fit(p: np.ndarray) -> np.ndarray:
    """The mean and deviation of p, which minimise KL(p || q)."""
    mean = p @ GRID
    return np.array([mean, np.sqrt(p @ (GRID - mean) ** 2)])


def paml_fit(p: np.ndarray, f: np.ndarray) -> np.ndarray:
    """A minimiser of L. One equation leaves a curve of them; this descends from the KL fit."""
    from scipy.optimize import least_squares

    start = kl_fit(p)
    if abs((p - gaussian(*start)) @ f) < 1e-6:
        return start

    def residual(fit: np.ndarray) -> np.ndarray:
        return np.atleast_1d((p - gaussian(*fit)) @ f)

    return least_squares(residual, start, bounds=([-8, 0.1], [8, 6])).x


def _both_fits(p: np.ndarray) -> Record:
    fits = np.array([[kl_fit(p), paml_fit(p, f(GRID))] for f in FUNCTIONS.values()])
    q = gaussian(fits[..., 0], fits[..., 1])
    f = np.array([f(GRID) for f in FUNCTIONS.values()])
    error = np.abs(np.einsum("fmx,fx->fm", p - q, f))
    return {"fits": fits, "error": error, "kl": rel_entr(p, q).sum(axis=-1)}


def fit_mixtures(seeds: list[int]) -> Record:
    """Arrays are [function, method], with KL's fit first."""
    errors = []
    for rng in map(np.random.default_rng, seeds):
        parts = rng.dirichlet([2, 2]), rng.uniform(-3, 3, 2), rng.uniform(0.4, 1, 2)
        errors.append(_both_fits(mixture(*map(list, parts)))["error"])
    return _both_fits(mixture(**DRAWN)) | {"random": np.array(errors)}


def _jobs(size: Size) -> list[Job]:
    seeds = list(size.seeds(3, 200, 2000))
    return [Job("mixtures", fit_mixtures, {"seeds": seeds}, seconds=0.01 * len(seeds))]


def _finding(record: Record) -> Finding:
    error, kl = np.array(record["error"]), np.array(record["kl"])
    typical = np.median(np.array(record["random"])[:, -1], axis=0)
    differ = error[-1, 0] > 100 * error[-1, 1] and kl[-1, 1] > kl[-1, 0]
    evidence = (
        f"In case (c) the KL fit misses the mean of f by {error[-1, 0]:.3f} and the policy-aware "
        f"fit by {error[-1, 1]:.0e}, at a KL of {kl[-1, 1]:.2f} against {kl[-1, 0]:.2f}. Over "
        f"{len(record['random'])} random mixtures the median misses are {typical[0]:.3f} and "
        f"{typical[1]:.0e}. For a linear f the KL fit minimises both losses."
    )
    return Finding(CLAIM, verdict(differ, not differ), evidence)


def _densities(size: Size, batch: Batch) -> Document:
    record, shown = batch.records["mixtures"], np.abs(GRID) <= 6
    x, spacing = GRID[shown], GRID[1] - GRID[0]
    panels, rows = [], []
    for index, (name, f) in enumerate(FUNCTIONS.items()):
        series = [Series("f, scaled", x, 0.4 * f(x), "reference")]
        for at, method in reversed(list(enumerate(("KL", "PAML")))):
            mean, deviation = record["fits"][index][at]
            series.append(Series(f"{method} fit", x, gaussian(mean, deviation)[shown] / spacing))
            numbers = {"error in mean f": record["error"][index][at], "KL": record["kl"][index][at]}
            rows.append(
                {"case": name, "fit": method, "mean": mean, "deviation": deviation} | numbers
            )
        series.append(Series("mixture p", x, mixture(**DRAWN)[shown] / spacing))
        panels.append(Panel(name, "x", "density", series))
    caption = "Each fit is one Gaussian. In (a) the two coincide."
    return Document(
        "PAML figure 1: one Gaussian fitted to a mixture",
        findings=[_finding(record)],
        figures=[Figure("fits", "The fits for three functions f", caption, panels)],
        tables=[Table.from_rows("minimisers", "The minimisers", "", rows)],
    )


def _surfaces(size: Size, batch: Batch) -> Document:
    record, p = batch.records["mixtures"], mixture(**DRAWN)
    points = size.pick(15, 61, 121)
    mean = np.tile(np.linspace(-4, 3, points), points)
    deviation = np.linspace(0.3, 3.5, points).repeat(points)
    log_q = log_softmax(-(((GRID - mean[:, None]) / deviation[:, None]) ** 2) / 2, axis=-1)
    f = list(FUNCTIONS.values())[-1](GRID)
    surfaces = {
        "log10 of the policy-aware loss": ((p - np.exp(log_q)) @ f) ** 2 + 1e-4,
        "log10 of KL": rel_entr(p, 1).sum() - log_q @ p,
    }
    by_kl, by_paml = record["fits"][-1]
    marks = [
        Series("PAML fit", by_paml[:1], by_paml[1:], "points"),
        Series("KL fit", by_kl[:1], by_kl[1:], "points"),
    ]
    panels = [
        Panel(
            title,
            "mean of q",
            "deviation of q",
            [Series("", mean, deviation, "contours", z=np.log10(loss).round(4)), *marks],
        )
        for title, loss in surfaces.items()
    ]
    caption = (
        "Case (c) of figure 1. Dark is low. KL has one minimiser; the policy-aware loss, drawn "
        "with a floor of 0.0001, is zero along a whole curve."
    )
    return Document(
        "PAML figure 2: the two loss surfaces",
        findings=[_finding(record)],
        figures=[Figure("surfaces", "The losses over all Gaussians", caption, panels)],
    )


FIGURE_1 = Study("one Gaussian fitted to a mixture, by each loss", _jobs, _densities)
FIGURE_2 = Study("the two loss surfaces of that fit", _jobs, _surfaces)
