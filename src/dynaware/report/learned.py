"""The report of a policy from `probe` or `learn`, with its evidence."""

from pathlib import Path
from typing import Any

import numpy as np

from dynaware.report.document import Document, Figure, Panel, Series, Table, labels_of, number
from dynaware.store import read_json

NAMED_STATES = 25
"""Up to this many states are drawn by name; more are drawn in the order of their values."""
DRAWN_STATES = 400

_NO_GUARANTEE = {
    "no_range": "There is no guarantee: that needs a declared range of rewards or values.",
    "too_few_samples": "There is no guarantee: the data are too few to narrow the declared range.",
}

Stored = dict[str, Any]


def learned_document(folder: Path, manifest: Stored) -> Document:
    result = read_json(folder / "result.json")
    evidence, level = _evidence(result), f"{100 * result['confidence']:g}%"
    low, high = map(float, result["start_interval"])
    summary = [
        f"The policy's start {'cost' if result['minimize'] else 'value'} is about {number(low)} to "
        f"{number(high)} (approximate, {level}), from {result['samples']:,} samples of "
        f"{result['pairs']:,} pairs."
    ]
    warnings = list(result["notes"])
    if result["guarantee"] in _NO_GUARANTEE:
        warnings.insert(0, _NO_GUARANTEE[result["guarantee"]])
    else:
        loss = number(float(result["regret_bound"]))
        summary.append(f"It loses at most {loss} against the best policy (guaranteed, {level}).")
    if result["gain_interval"] is not None:
        low, high = map(float, result["gain_interval"])
        verdict = "beats" if low > 0 else "is worse than" if high < 0 else "is not shown to beat"
        summary.append(
            f"It {verdict} logged practice: the gain is {number(low)} to {number(high)} "
            f"(approximate, {level})."
        )
    if result["status"] == "not_certified":
        warnings.insert(0, f"The samples ran out before {result['epsilon']:g} was certified.")

    caption = "The tick is the plug-in estimate, which flatters a policy chosen on the same data."
    tables = [
        Table.from_rows("evidence", "The evidence at the start", f"Confidence {level}.", evidence),
        _policy(result),
        _listed("wanted", "Where more samples would help most", result["wanted"]),
        _listed(
            "departures", "Where the policy leaves logged practice", result["departures"] or []
        ),
    ]
    settings = ("discount", "horizon", "reward_range", "unseen_pairs")
    return Document(
        f"A policy {'evaluated on' if result['evaluated'] else 'learned from'} "
        f"{'a log' if manifest['kind'] == 'learn' else 'a simulator'}",
        summary,
        warnings,
        figures=[
            Figure("values", "Values and bounds", caption, [_start(evidence), _states(result)])
        ],
        tables=[table for table in tables if table.columns],
        facts={
            name.replace("_", " "): result[name] for name in settings if result[name] is not None
        }
        | {f"assumed ({kind})": text for kind, text in result["assumptions"].items()},
    )


def _floats(result: Stored, name: str) -> np.ndarray:
    return np.array(result[name], dtype=float)


def _evidence(result: Stored) -> list[Stored]:
    def row(name: str, kind: str, estimate: Any, ends: Any = (None, None)) -> Stored:
        numbers = np.array([estimate, *ends], dtype=float).tolist()
        return {"of": name, "kind": kind} | dict(
            zip(("plug-in", "low", "high"), numbers, strict=True)
        )

    rows = [row("this policy", "approximate", result["start_value"], result["start_interval"])]
    if result["guarantee"] == "given":
        start = _floats(result, "start")
        for name, stem in (("this policy", "policy"), ("the best policy", "optimal")):
            ends = [start @ _floats(result, f"{stem}_{end}") for end in ("low", "high")]
            rows.append(
                row(name, "guaranteed", result["start_value"] if stem == "policy" else None, ends)
            )
    if result["logged_value"] is not None:
        rows.append(row("the logged policy", "estimate", result["logged_value"]))
    return rows


def _start(evidence: list[Stored]) -> Panel:
    series = [
        Series(each["kind"], [each["plug-in"]], [at], "intervals", [each["low"]], [each["high"]])
        for at, each in enumerate(evidence)
    ]
    return Panel("At the start", "value", "", series, rows=[each["of"] for each in evidence])


def _states(result: Stored) -> Panel:
    values, bounded = _floats(result, "values"), result["guarantee"] == "given"
    ends = [
        _floats(result, f"policy_{end}") if bounded else values * np.nan for end in ("low", "high")
    ]
    label = "guaranteed" if bounded else "estimate"
    if len(values) <= NAMED_STATES:
        series = Series(label, values, np.arange(len(values)), "intervals", *ends)
        return Panel(
            "This policy, by state", "value", "", [series], rows=labels_of(result["states"])
        )
    ranks = np.unique(np.linspace(0, len(values) - 1, DRAWN_STATES).round().astype(int))
    drawn = np.argsort(values, kind="stable")[ranks]
    series = Series(label, ranks + 1, values[drawn], "line", *(end[drawn] for end in ends))
    return Panel("This policy, by state", "states, in the order of their values", "value", [series])


def _policy(result: Stored) -> Table:
    names, chosen = labels_of(result["actions"]), result["policy"]

    def action(entry: Any) -> str:
        if not isinstance(entry, list) or entry in result["actions"]:
            return labels_of([entry])[0]
        taken = {name: share for name, share in zip(names, entry, strict=True) if share}
        return ", ".join(name if p == 1 else f"{name} ({p:.0%})" for name, p in taken.items())

    columns = {
        "state": labels_of(result["states"]),
        "action": list(map(action, chosen[0] if result["horizon"] else chosen)),
        "value": _floats(result, "values").tolist(),
        "samples": np.sum(result["counts"], axis=1).tolist(),
    }
    if result["guarantee"] == "given":
        bounds = ("policy_low", "policy_high", "optimal_low", "optimal_high")
        columns |= {name: _floats(result, name).tolist() for name in bounds}
    caption = "A state with no action is terminal, or has no data."
    return Table(
        "policy", "The policy" + " at the first step" * bool(result["horizon"]), caption, columns
    )


def _listed(name: str, title: str, rows: list[Stored]) -> Table:
    table = Table.from_rows(name, title, "", rows)
    for header, cells in table.columns.items():
        if "state" in header or "action" in header:
            table.columns[header] = labels_of(cells)
    return table
