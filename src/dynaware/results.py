"""What every result can do: print, and turn into JSON or a data frame."""

import dataclasses
import html
import math
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import polars as pl

UNLISTED = {"listed": False}
"""Field metadata for what a result holds but its JSON leaves out, such as a whole model."""


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON: NaN is null, infinities are "inf" and "-inf"."""
    if dataclasses.is_dataclass(value):
        fields = [f for f in dataclasses.fields(value) if f.metadata.get("listed", True)]
        return {f.name: plain(getattr(value, f.name)) for f in fields}
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            cells = np.array(value, dtype=object)
            cells[np.isnan(value)] = None
            cells[value == np.inf], cells[value == -np.inf] = "inf", "-inf"
            return cells.tolist()
        return value.tolist() if value.dtype.kind in "biufU" else plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return str(value) if isinstance(value, PurePath) else value


def aligned(rows: Any, numbers_from: int) -> list[str]:
    """Rows of text as lines of columns, flush right from the column `numbers_from`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = [str.ljust if at < numbers_from else str.rjust for at in range(len(widths))]
    return [
        "  ".join(p(cell, width) for p, cell, width in zip(pad, row, widths, strict=True)).rstrip()
        for row in rows
    ]


class Result:
    """Base of the result dataclasses, which are declared with `repr=False`."""

    def summary(self) -> str:
        """A few readable lines."""
        raise NotImplementedError

    def columns(self) -> dict[str, Any]:
        """The result's main table, a sequence for each column."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON types; this is what `--json` prints."""
        return plain(self)

    def to_frame(self) -> "pl.DataFrame":
        """The main table as a Polars frame."""
        import polars as pl

        return pl.DataFrame(self.columns(), strict=False)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"
