"""One look for every figure: a journal's column width, colours that all readers tell apart."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from tracking.report.describer import Describer
from tracking.study.files import slug
from tracking.study.records import digest
from tracking.terminal import one_line

# Okabe and Ito's palette, and Tol's after it. Markers differ too, for print in grey.
_COLOURS = ("#56B4E9", "#0072B2", "#E69F00", "#D55E00", "#009E73", "#CC79A7", "#333333", "#999933")
_MARKERS = "osD^vPX<>h*"
_STYLE = {
    "font.size": 8.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "text.parse_math": False,  # a dollar sign in a model's name is text
}


Span = tuple[float, float]


@dataclass(frozen=True)
class Picture:
    column: str
    name: str  # of its files, without the ending
    title: str
    caption: str
    png: bytes
    pdf: bytes
    wide: bool


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def label(text: str, most: int = 40) -> str:
    """A user's text, cut to fit. Its end is kept, where the names of a model's rows differ."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def bars(axes: Axes, places: Sequence[float], spans: Sequence[Span], colour: str) -> None:
    lines = [[(x, low), (x, high)] for x, (low, high) in zip(places, spans, strict=True)]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.8))


def log_scale(axes: Axes, side: str) -> None:
    """With plain numbers, as our style reads no mathematics."""
    axes.set(**{f"{side}scale": "log"})
    axis = getattr(axes, f"{side}axis")
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def file_stem(*parts: str) -> str:
    """Of a task and a kind of figure."""
    return "-".join(p if slug(p) == p else f"{slug(p)}-{digest(p)[:4]}" for p in parts if p)


class Canvas:
    """One figure of one task. The legend names the rows whose style was asked for."""

    def __init__(self, column: str, kind: str, rows: list[str], describer: Describer) -> None:
        self._column, self._kind = column, kind
        self._addition = describer.captions.get(kind, "")
        kept = {row: describer.rows.index(row) for row in rows if row in describer.rows}
        free = (place for place in itertools.count() if place not in kept.values())
        self._places = {row: kept[row] if row in kept else next(free) for row in rows}
        self._shown: set[str] = set()

    def panels(self, count: int = 1, height: float = 3.3) -> list[Axes]:
        rows = math.ceil(count / 5)
        columns = math.ceil(count / rows)
        self._wide = columns > 2
        size = (8.8, 0.5 + 2.3 * rows) if self._wide else (4.4, height)
        self._figure = Figure(figsize=size, layout="constrained")
        grid = list(self._figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for unused in grid[count:]:
            unused.remove()
        return grid[:count]

    def style(self, row: str, in_legend: bool = True) -> dict[str, Any]:
        if in_legend:
            self._shown.add(row)
        index = self._places[row]
        return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}

    def finish(self, title: str, caption: str) -> Picture:
        self._add_legend()
        # Saving a figure that still has its layout engine would draw it twice.
        self._figure.get_layout_engine().execute(self._figure)  # type: ignore[union-attr]
        self._figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        self._figure.savefig(png, format="png", dpi=220, metadata={"Software": None})
        self._figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        name, files = file_stem(self._column, self._kind), (png.getvalue(), pdf.getvalue())
        caption = f"{caption} {self._addition}".strip()
        return Picture(self._column, name, title, caption, *files, self._wide)

    def _add_legend(self) -> None:
        if not (rows := [row for row in self._places if row in self._shown]):
            return
        # A label that begins with an underscore would be left out.
        labels = [f" {label(row)}" for row in rows]
        columns = max(1, (132 if self._wide else 66) // (max(map(len, labels)) + 7))
        self._figure.set_figheight(self._figure.get_figheight() + 0.16 * (len(rows) // columns))
        self._figure.legend(
            [Line2D([], [], **self.style(row)) for row in rows],
            labels,
            loc="outside upper center",
            ncols=columns,
            handletextpad=0.3,
            columnspacing=1.4,
        )
