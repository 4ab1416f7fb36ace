"""Draws a document's figures with Matplotlib, leaving its global state alone."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter, NullLocator
from matplotlib.transforms import offset_copy

from dynaware.report.document import Figure, Panel, Series
from dynaware.report.style import COLOURS, GREY, STYLE

PANEL_WIDTH = 4.2  # Inches. At a phone's width, text is then drawn about 11 pixels high.
_DASHES = ("-", "--", ":", "-.")
_UNDATED: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
}

Pen = dict[str, Any]


def whole(figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    """The figure with its panels side by side, in each of `formats`."""
    with _styled():
        canvas = _canvas(figure.panels, _pens(figure))
        return {kind: _saved(canvas, kind) for kind in formats}


def each_panel(figure: Figure) -> list[bytes]:
    """One SVG a panel, so that a page can stack them on a narrow screen."""
    with _styled():
        return [_saved(_canvas([panel], _pens(figure)), "svg") for panel in figure.panels]


def numbers(figure: Figure) -> dict[str, list[Any]]:
    """Every plotted point, as the columns of one long table."""
    names = ("panel", "series", "row", "x", "y", "low", "high", "z")
    columns: dict[str, list[Any]] = {name: [] for name in names}
    for panel in figure.panels:
        for series in panel.series:
            y = _floats(series.y)
            columns["panel"] += [panel.title] * len(y)
            columns["series"] += [series.label] * len(y)
            columns["row"] += [panel.rows[round(at)] if panel.rows else None for at in y]
            for name in names[3:]:
                values = getattr(series, name)
                columns[name] += [None] * len(y) if values is None else _floats(values).tolist()
    return {n: cells for n, cells in columns.items() if not cells or set(cells) != {None}}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        # A label in a script that the font lacks is still whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _floats(values: Any) -> np.ndarray:
    """Stored numbers hold None for NaN and "inf" for infinity; both convert back."""
    return np.array(values, dtype=float)


def _literal(text: str, width: int = 46) -> str:
    """Wrapped, and with no dollar sign left for Matplotlib to read as mathematics."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…").replace("$", r"\$")


def _pens(figure: Figure) -> dict[str, Pen]:
    series = [each for panel in figure.panels for each in panel.series if each.mark != "contours"]
    data = dict.fromkeys(each.label for each in series if each.mark != "reference")
    guides = dict.fromkeys(each.label for each in series if each.label not in data)
    solid = cycle({"color": colour, "linestyle": dash} for dash in _DASHES for colour in COLOURS)
    faint = cycle({"color": GREY, "linestyle": dash} for dash in _DASHES[1:])
    return {label: next(solid) for label in data} | {label: next(faint) for label in guides}


def _canvas(panels: Sequence[Panel], pens: dict[str, Pen]) -> Canvas:
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    height = max(_height(panel) for panel in panels)
    canvas = Canvas(figsize=(PANEL_WIDTH * across, height * down), layout="constrained")
    for index, panel in enumerate(panels, 1):
        _draw_panel(canvas.add_subplot(down, across, index), panel, pens)
    return canvas


def _saved(canvas: Canvas, kind: str) -> bytes:
    buffer = io.BytesIO()
    canvas.savefig(buffer, format=kind, metadata=_UNDATED[kind])
    canvas.set_layout_engine("none")  # Laying out is most of the cost, and once is enough.
    return buffer.getvalue()


def _legend(panel: Panel) -> tuple[list[str], int]:
    """The labels to explain, and how many fit side by side."""
    labels = [s.label for s in panel.series if s.label and s.label not in panel.rows]
    labels = list(dict.fromkeys(labels))
    return labels, max(1, min(3, 44 // (max(map(len, labels), default=0) + 5)))


def _height(panel: Panel) -> float:
    labels, across = _legend(panel)
    row = 0.2 if max(map(len, panel.rows), default=0) <= 20 and len(panel.rows) > 8 else 0.42
    plot = 1.0 + row * len(panel.rows) if panel.rows else 3.0
    return plot + 0.2 * math.ceil(len(labels) / across)


def _draw_panel(axes: Axes, panel: Panel, pens: dict[str, Pen]) -> None:
    handles = {s.label: _draw_series(axes, s, pens.get(s.label, {})) for s in panel.series}
    axes.set_title(_literal(panel.title, 24 if panel.rows else 38))
    axes.set_xlabel(_literal(panel.x_label, 30 if panel.rows else 46))
    axes.set_ylabel(_literal(panel.y_label, 34))
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        positive = any((_floats(getattr(s, name)) > 0).any() for s in panel.series)
        if name in panel.log and positive:
            axes.set(**{f"{name}scale": "log"})
            low, high = axis.get_view_interval()
            if high > 100 * low:
                axis.set_minor_locator(NullLocator())
        elif name == "x" and 1e4 <= np.abs(axis.get_view_interval()).max() < 1e12:
            axis.set_major_formatter(EngFormatter(sep=""))
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), [_literal(row, 20) for row in panel.rows])
        axes.set_ylim(len(panel.rows) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=4)
        axes.grid(visible=False, axis="y")
    labels, across = _legend(panel)
    if labels:
        below = offset_copy(axes.transAxes, axes.get_figure(root=True), y=-30, units="points")
        axes.legend(
            [handles[label] for label in labels],
            [_literal(label, 40) for label in labels],
            loc="upper right" if panel.rows else "upper center",
            bbox_to_anchor=(1 if panel.rows else 0.5, 0),
            bbox_transform=below,
            ncols=across,
            columnspacing=1.2,
            handlelength=1.8,
        )


def _draw_series(axes: Axes, series: Series, pen: Pen) -> Any:
    """Returns what stands for the series in a legend."""
    x, y = _floats(series.x), _floats(series.y)
    colour = pen.get("color")
    if series.mark == "contours":
        shape = (len(np.unique(y)), len(np.unique(x)))
        grid = [values.reshape(shape) for values in (x, y, _floats(series.z))]
        axes.grid(visible=False)
        filled = axes.contourf(*grid, levels=12, cmap="Greys_r", alpha=0.6)
        return axes.figure.colorbar(filled, ax=axes, pad=0.02)
    if series.mark == "bars":
        return axes.barh(y, x, height=0.7, color=colour)
    if series.mark == "points":
        return axes.plot(x, y, "o", color=colour, alpha=0.5 if len(x) > 1 else 1)[0]
    if series.mark == "intervals":
        axes.hlines(y, _floats(series.low), _floats(series.high), colour, linewidth=7, alpha=0.3)
        return axes.plot(x, y, "|", color=colour, markersize=13, markeredgewidth=2.2)[0]
    if series.low is not None:
        low, high = _floats(series.low), _floats(series.high)
        axes.fill_between(x, low, high, color=colour, alpha=0.17, linewidth=0)
    if series.mark == "reference":
        dash = "--" if pen["linestyle"] == "-" else pen["linestyle"]
        return axes.plot(x, y, color=colour, linestyle=dash, linewidth=1.2)[0]
    lonely = np.isfinite(y).sum() == 1
    return axes.plot(x, y, marker="o" if series.mark == "line+points" or lonely else "", **pen)[0]
