"""What a report says, as plain data.

A study stores its document in its folder, so a later release can draw it without knowing the study.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from numpy.typing import ArrayLike

DOCUMENT = "report.json"
PAGE = "report.html"

Mark = Literal["line", "line+points", "reference", "points", "intervals", "bars", "contours"]
Verdict = Literal["held", "did not hold", "inconclusive at this size"]


@dataclass(frozen=True)
class Series:
    """Points (x, y). Series with one label have one colour throughout a figure."""

    label: str
    x: ArrayLike
    y: ArrayLike
    mark: Mark = "line"
    low: ArrayLike | None = None  # With `high`, a band around y; around x for "intervals".
    high: ArrayLike | None = None
    z: ArrayLike | None = None  # For "contours": the height at each point of a full grid.


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: Literal["", "x", "y", "xy"] = ""
    rows: Sequence[str] = ()  # Names for y = 0, 1, ..., from the top, where y is a category.


@dataclass(frozen=True)
class Figure:
    name: str  # The stem of its files.
    title: str
    caption: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Table:
    name: str  # The stem of its file.
    title: str
    caption: str
    columns: dict[str, Any]

    @classmethod
    def from_rows(cls, name: str, title: str, caption: str, rows: list[dict[str, Any]]) -> Table:
        headers = dict.fromkeys(header for row in rows for header in row)
        return cls(name, title, caption, {h: [row.get(h) for row in rows] for h in headers})


@dataclass(frozen=True)
class Finding:
    """A published claim, and what the numbers say of it."""

    claim: str
    verdict: Verdict
    evidence: str


@dataclass(frozen=True)
class Document:
    title: str
    summary: Sequence[str] = ()  # Paragraphs.
    warnings: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    facts: dict[str, Any] = field(default_factory=dict)  # How the numbers were made.

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Document:
        """The inverse of `results.plain`."""

        def panel(fields: dict[str, Any]) -> Panel:
            return replace(Panel(**fields), series=[Series(**each) for each in fields["series"]])

        def figure(fields: dict[str, Any]) -> Figure:
            return replace(Figure(**fields), panels=[panel(each) for each in fields["panels"]])

        parts: dict[str, Any] = {
            "findings": [Finding(**each) for each in stored["findings"]],
            "figures": [figure(each) for each in stored["figures"]],
            "tables": [Table(**each) for each in stored["tables"]],
        }
        return cls(**stored | parts)


def number(value: Any) -> str:
    """A cell or a figure in a sentence: four significant digits, and whole numbers in full."""
    if value is None or value != value:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return str(value)


def labels_of(ids: Sequence[Any]) -> list[str]:
    """Stored state or action ids as text, so that none is shown as a quantity."""
    return ["" if i is None else str(tuple(i) if isinstance(i, list) else i) for i in ids]
