"""The report of one training run, with neural networks or with exact gradients."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from dynaware.report.document import Document, Figure, Panel, Series, Table, labels_of, number
from dynaware.store import read_json

SHOWN_DIMENSIONS = 40
CURVE_POINTS = 200

_DIAGNOSTICS = {
    "prediction_error": ("Prediction error", "0 is perfect, 1 predicts no change"),
    "gradient_cosine": ("Agreement of the policy gradients", "cosine, model against real"),
}


def run_document(folder: Path, manifest: dict[str, Any]) -> Document:
    """A run that is still going, or was stopped, gets a report of what it has saved."""
    config, path = manifest["config"], folder / "result.json"
    result = read_json(path) if path.exists() else {}
    episodes, metrics = (_columns(folder / name) for name in ("episodes.csv", "metrics.csv"))
    figures, tables = [_learning_curve(episodes, result.get("final_return"))], []
    if result.get("dimension_error"):
        figure, table = _dimensions(result["dimension_error"], result["dimension_weight"])
        figures, tables = [*figures, figure], [table]
    panels = [
        Panel(title, "environment steps", label, [Series("", *_thinned(metrics, name))])
        for name, (title, label) in _DIAGNOSTICS.items()
        if name in metrics
    ]
    if panels:
        caption = "Measured on new transitions, before anything has trained on them."
        figures.append(Figure("model", "The model during training", caption, panels))
    if metrics:
        tables.append(Table("metrics", "Metrics", "", metrics))
    summary = []
    if result:
        summary.append(f"{result['steps']:,} steps and {result['updates']:,} planner updates.")
    if result.get("final_return") is not None:
        summary[0] += (
            f" The final return is {number(result['final_return'])}, the mean of "
            f"{len(result['eval_returns'])} episodes without exploration. This is one seed."
        )
    return Document(
        f"{manifest['env']}: {config['planner']}, loss {config['loss']}",
        summary,
        result["notes"] if result else ["This run has not finished."],
        figures=figures,
        tables=tables,
        facts={n: value for n, value in config.items() if value not in (None, "")}
        | manifest["versions"],
    )


def _columns(path: Path) -> dict[str, list[float]]:
    if not path.exists():
        return {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        names, *rows = filter(None, csv.reader(file))
    cells = np.array([[float(cell or "nan") for cell in row] for row in rows])
    return dict(zip(names, cells.reshape(len(rows), len(names)).T.tolist(), strict=True))


def _thinned(columns: dict[str, list[float]], name: str) -> np.ndarray:
    """Steps and values, as means of neighbours where there are too many to draw."""
    points = np.array([columns["step"], columns[name]])
    points = points[:, ~np.isnan(points[1])]
    if points.shape[1] <= CURVE_POINTS:
        return points
    return np.transpose(
        [part.mean(axis=1) for part in np.array_split(points, CURVE_POINTS, axis=1)]
    )


def _learning_curve(episodes: dict[str, list[float]], final: float | None) -> Figure:
    steps, returns = _thinned(episodes or {"step": [], "return": []}, "return")
    series = [Series("training episodes", steps, returns)]
    if final is not None:
        series.append(
            Series("final evaluation", [0, steps.max(initial=1)], [final] * 2, "reference")
        )
    caption = "Training episodes include exploration noise."
    panel = Panel("Return", "environment steps", "return", series)
    return Figure("learning-curve", "The learning curve", caption, [panel])


def _dimensions(errors: list[float], weights: list[float]) -> tuple[Figure, Table]:
    error, weight = np.array(errors, dtype=float), np.array(weights, dtype=float)
    shown = np.sort(np.argsort(-weight, kind="stable")[:SHOWN_DIMENSIONS])
    rows, at = [f"dimension {index}" for index in shown], np.arange(len(shown))
    panels = [
        Panel(title, label, "", [Series("", values[shown], at, "bars")], rows=rows)
        for title, label, values in (
            ("Weight in the gradient", "share of the total", weight),
            ("Prediction error", "1 predicts no change", error),
        )
    ]
    caption = (
        "A dimension's weight is its share in how far a typical change moves the returns behind "
        "the policy gradient. A model that spends its capacity well has low error where weight is "
        f"high. The mean error is {error.mean():.2f}, and {error @ weight:.2f} when weighted."
    )
    if len(shown) < len(error):
        caption += f" These are the {len(shown)} heaviest of {len(error):,} dimensions."
    columns = {"dimension": list(range(len(error))), "weight": weights, "error": errors}
    return (
        Figure("dimensions", "What the model chose to get right", caption, panels),
        Table("all-dimensions", "Every dimension", "At the end of training.", columns),
    )


def exact_document(folder: Path, manifest: dict[str, Any]) -> Document:
    result = read_json(folder / "result.json")
    word, config = "cost" if result["minimize"] else "return", result["config"]
    returns, errors = result["returns"], result["gradient_errors"]
    curve = [
        Series("policy", np.arange(len(returns)), returns),
        Series("optimal", [0, len(returns) - 1], [result["optimal_return"]] * 2, "reference"),
    ]
    panels = [Panel(f"True {word}", "iteration", word, curve)]
    if any(errors):
        series = [Series("", np.arange(len(errors)), errors)]
        panels.append(Panel("Error in the policy gradient", "iteration", "norm", series, "y"))
    labels = {
        name: labels_of(result[key]) for name, key in (("state", "states"), ("action", "policy"))
    }
    return Document(
        f"Exact gradients, loss {config['loss']}",
        [
            f"The final {word} is {number(result['final_return'])}, against the optimum's "
            f"{number(result['optimal_return'])}."
        ],
        result["notes"],
        figures=[Figure("iterations", "Algorithm 1", "Measured in the true model.", panels)],
        tables=[Table("policy", "The likeliest actions", "", labels | {"value": result["values"]})],
        facts={name: value for name, value in config.items() if value is not None},
    )
