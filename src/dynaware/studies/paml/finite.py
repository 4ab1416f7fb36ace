"""PAML figures 3 and 4: models of limited norm on two finite MDPs, with exact gradients.

The authors' model also learns the reward, which lets the policy-aware loss match a gradient with
no dynamics at all. So each figure is drawn twice: as they set it, and with the reward known.
"""

from functools import partial
from typing import Any

import numpy as np

from dynaware.report.document import Document, Figure, Finding, Panel, Series, Table
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.study import Size, Study, verdict
from dynaware.tabular.examples import EXAMPLES

_SETUPS = {"as published": "paper", "reward known": "default"}
_LOSSES = {"PAML": "paml", "KL": "kl"}
_NORM = "limit on the model's norm"


def sweep_norms(model: str, preset: str, loss: str, norms: list[float], iterations: int) -> Record:
    from dynaware.exact import train

    run = partial(train, EXAMPLES[model](), preset=preset, loss=loss, iterations=iterations)
    fixed = [run(max_norm=norm, policy_step=0) for norm in norms]
    learned = [run(max_norm=norm) for norm in norms]
    return {
        "norms": norms,
        "gradient error": [each.gradient_errors[-1] for each in fixed],
        "kl": [each.kls[-1] for each in fixed],
        "return": [each.final_return for each in learned],
        "first return": learned[0].returns[0],
        "optimal return": learned[0].optimal_return,
    }


def _jobs(model: str, size: Size) -> list[Job]:
    quick = [0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 11.0]
    norms = size.pick([0.5, 11.0], quick, np.linspace(0.25, 11, 44).tolist())
    shared = {"model": model, "norms": norms, "iterations": size.pick(5, 300, 300)}
    seconds = 2 + 3e-4 * len(norms) * size.pick(5, 300, 300)
    return [
        Job(f"{name}, {setup}", sweep_norms, shared | {"preset": preset, "loss": loss}, seconds)
        for setup, preset in _SETUPS.items()
        for name, loss in _LOSSES.items()
    ]


def _findings(setup: str, paml: Record, kl: Record) -> list[Finding]:
    norms, (ours, theirs) = paml["norms"], (np.array(r["gradient error"]) for r in (paml, kl))
    gain = paml["optimal return"] - paml["first return"]
    lead = (np.array(paml["return"]) - kl["return"]) / gain
    small = norms.index(0.5)
    no_higher = ours <= theirs + 1e-12  # Below that, both are rounding.
    lower, tight, loose = no_higher.all(), lead[small] > 0.1, abs(lead[-1]) < 0.05
    widest = lead.argmax()
    return [
        Finding(
            f"{setup.capitalize()}: for a fixed policy, PAML's model has the lower gradient error.",
            verdict(lower, not lower),
            f"It is no higher at {no_higher.sum()} of {len(norms)} norms: {ours[small]:.2g} "
            f"against {theirs[small]:.2g} at norm 0.5, and {ours[-1]:.2g} against "
            f"{theirs[-1]:.2g} at norm {norms[-1]:g}.",
        ),
        Finding(
            f"{setup.capitalize()}: PAML's policy is better under a tight limit, and the two are "
            "alike under a loose one.",
            verdict(tight and loose, not (tight and loose)),
            f"Returns are {paml['return'][small]:.3f} against {kl['return'][small]:.3f} at norm "
            f"0.5, and {paml['return'][-1]:.3f} against {kl['return'][-1]:.3f} at norm "
            f"{norms[-1]:g}; the optimum is {paml['optimal return']:.3f}. The tests are a lead of "
            "over 10%, and a gap of under 5%, of what there is to gain. The widest lead is at "
            f"norm {norms[widest]:g}: {paml['return'][widest]:.3f} against "
            f"{kl['return'][widest]:.3f}.",
        ),
    ]


def _read(title: str, size: Size, batch: Batch) -> Document:
    axes: dict[str, tuple[str, Any]] = {
        "gradient error": ("Gradient error", "y"),
        "kl": ("KL", "y"),
        "return": ("Final return", ""),
    }
    panels, findings, rows = [], [], []
    for setup in _SETUPS:
        records = {name: batch.records[f"{name}, {setup}"] for name in _LOSSES}
        findings += _findings(setup, records["PAML"], records["KL"])
        norms, best = records["KL"]["norms"], records["KL"]["optimal return"]
        for field, (label, log) in axes.items():
            series = [Series(name, norms, r[field], "line+points") for name, r in records.items()]
            if field == "return":
                series.append(Series("optimal", norms, [best] * len(norms), "reference"))
            panels.append(Panel(f"{label}, {setup}", _NORM, label, series, log))
        rows += [
            {"setup": setup, "norm": norm}
            | {name: record["return"][at] for name, record in records.items()}
            for at, norm in enumerate(norms)
        ]
    caption = (
        "The gradient error and KL are of a model fitted for the uniform policy; the return is "
        "after Algorithm 1. Nothing is sampled, so there are no seeds."
    )
    return Document(
        title,
        findings=findings,
        figures=[Figure("norms", "Models of limited norm", caption, panels)],
        tables=[Table.from_rows("returns", "Final returns", "", rows)],
    )


def _study(figure: int, model: str) -> Study:
    title = f"models of limited norm on the {model} MDP"
    return Study(title, partial(_jobs, model), partial(_read, f"PAML figure {figure}: {title}"))


FIGURE_3, FIGURE_4 = _study(3, "three-state"), _study(4, "two-state")
