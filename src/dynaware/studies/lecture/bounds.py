"""The lecture's one explicit bound, and the bracket of `probe`, beside the real error."""

import numpy as np

from dynaware.api.probing import probe
from dynaware.report.document import Document, Figure, Finding, Panel, Series
from dynaware.studies.lecture.instances import BANDS, hard, sample_sizes, worst
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.study import Size, Study, gathered, mean_series, seeded_jobs, verdict
from dynaware.tabular.examples import garnet
from dynaware.tabular.learning.budgets import hoeffding_error
from dynaware.tabular.planning import solve

_MODELS = {"Garnet, 200 states": garnet, "The hard instance": lambda: hard(20.0)}
_DISCOUNT, _CONFIDENCE = 0.95, 0.95


def bounds_and_errors(rng: np.random.Generator, samples: list[int]) -> Record:
    """Arrays are [model, samples]."""
    found: dict[str, list[float]] = {"error": [], "bracket": [], "covered": [], "hoeffding": []}
    for mdp in (make() for make in _MODELS.values()):
        truth = solve(mdp, _DISCOUNT).values
        for count in samples:
            seed = int(rng.integers(2**31))
            learned = probe(mdp, discount=_DISCOUNT, per_pair=count, seed=seed)
            low, high = np.array([learned.optimal_low, learned.optimal_high])
            found["error"].append(worst(learned.values - truth))
            found["bracket"].append(worst(high - low) / 2)
            found["covered"].append(bool(np.all((low <= truth + 1e-6) & (truth - 1e-6 <= high))))
            found["hoeffding"].append(
                hoeffding_error(mdp.num_pairs, count, _DISCOUNT, 1.0, _CONFIDENCE)
            )
    shaped = {name: np.reshape(values, (len(_MODELS), -1)) for name, values in found.items()}
    return shaped | {"samples": samples}


def _jobs(size: Size) -> list[Job]:
    samples = sample_sizes(1e2, 1e7, size.pick(2, 6, 11))
    seeds = size.seeds(3, 30, 500)
    return seeded_jobs(bounds_and_errors, seeds, 0.015 * len(samples), samples=samples)


def _read(size: Size, batch: Batch) -> Document:
    found = gathered(batch)
    samples, error, bracket = found["samples"][0], found["error"], found["bracket"]
    panels = [
        Panel(
            title,
            "N, samples a pair",
            "error in value, worst state",
            [
                mean_series("real error", samples, error[:, at]),
                mean_series("Hoeffding bound", samples, found["hoeffding"][:, at]),
                mean_series("probe's bracket", samples, bracket[:, at]),
                Series("range of values", samples, np.full(len(samples), 20.0), "reference"),
            ],
            "xy",
        )
        for at, title in enumerate(_MODELS)
    ]
    broken = np.mean(error > found["hoeffding"])
    loose, ours = (
        b[..., -1].mean(0) / error[..., -1].mean(0) for b in (found["hoeffding"], bracket)
    )
    finding = Finding(
        "The Hoeffding bound holds with probability 95%, and is crude.",
        verdict(broken <= 1 - _CONFIDENCE and loose.min() > 10, broken > 1 - _CONFIDENCE),
        f"It held in {1 - broken:.0%} of {error.size:,} trials. At the largest N it is "
        f"{loose[0]:,.0f} times the real error on the Garnet and {loose[1]:,.0f} times on the hard "
        f"instance. The bracket that probe reports held in {found['covered'].mean():.0%}, with a "
        f"half width of {ours[0]:.0f} and {ours[1]:.0f} times the real error.",
    )
    caption = f"Discount {_DISCOUNT}; the bracket is drawn as its half width. {BANDS}"
    return Document(
        "The lecture: bounds beside the real error",
        findings=[finding],
        figures=[Figure("bounds", "Bounds at 95% confidence", caption, panels)],
    )


BOUNDS = Study("the error bounds beside the real error", _jobs, _read)
