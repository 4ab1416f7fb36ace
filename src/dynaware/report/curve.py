"""The picture of one run's learning curve."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from dynaware.report.style import COLOURS, GREY, STYLE
from dynaware.store import atomic


def save_curve(path: Path, episodes: list[dict[str, float]], result: dict[str, Any]) -> None:
    """Each training episode's return, their running mean, and the final evaluation."""
    steps, returns = (np.array([row[name] for row in episodes]) for name in ("step", "return"))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6.4, 3.8))
        axes = figure.add_axes((0.13, 0.13, 0.84, 0.78))
        window = max(len(returns) // 20, 1)
        dots = {"marker": "o", "linestyle": "", "alpha": 0.8 / np.sqrt(window)}
        axes.plot(steps, returns, label="training episodes", color=COLOURS[0], **dots)
        if episodes:
            running = np.convolve(returns, np.ones(window) / window, "valid")
            axes.plot(steps[window - 1 :], running, color=COLOURS[0])
        if (final := result["final_return"]) is not None:
            axes.axhline(final, color=GREY, linestyle="--", label=f"final evaluation: {final:.4g}")
        config = result["config"]
        title = f"{result['env']}: {config['planner']}, loss {config['loss']}"
        axes.set_title(title, parse_math=False)
        axes.set(
            xlabel="environment steps", ylabel="return", xlim=(0, 1.02 * max(result["steps"], 1))
        )
        axes.legend(loc="lower right")
        with atomic(path) as scratch:
            figure.savefig(scratch)
