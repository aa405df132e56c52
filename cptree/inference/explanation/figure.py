"""An explanation as a picture."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cptree.errors import printable
from cptree.inference.explanation.nodes import Explanation
from cptree.inference.explanation.text import contrast
from cptree.inference.running import Prediction

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#d55e00", "#009e73", "#56b4e9", "#e69f00", "#cc79a7", "#0072b2", "#f0e442", "#999999")
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "pdf.fonttype": 42}
_LETTER, _LEVEL, _ROW = 0.075, 0.36, 0.27  # inches
_LARGEST = 60  # inches; a larger picture takes gigabytes to draw


def draw(explanation: Explanation, file_format: str) -> bytes:
    """A sentence gets a tree for each model. A pair gets one tree, above each model's answers."""
    with matplotlib.rc_context(_STYLE):
        drawing = _Drawing(explanation)
        figure = drawing.pair() if explanation.pair else drawing.sentence()
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_format, dpi=150)
    return buffer.getvalue()


def _percent(answer: Prediction) -> str:
    return f"{max(answer.probabilities.values()):.0%}"


class _Drawing:
    def __init__(self, explanation: Explanation) -> None:
        self.e = explanation
        self.words = [printable(word) for word in explanation.trees[0].words]
        for k in explanation.differences:
            start, end = explanation.nodes[k].span
            if end - start == 1:
                self.words[start] = contrast(explanation.nodes[k], 30)
        answers = [p for model in explanation.predictions.values() for p in model.values()]
        labels = list(answers[0].probabilities)
        colours: Any = (
            _COLOURS if len(labels) <= len(_COLOURS) else matplotlib.color_sequences["tab20"]
        )
        self.colours = {label: colours[k % len(colours)] for k, label in enumerate(labels)}
        self.brief = not explanation.score_range and max(map(len, labels)) <= 2  # fits in a node
        least = 0.6 if self.brief and not explanation.pair else 0.42
        self.edges = [0.0, *accumulate(max(least, 0.14 + _LETTER * len(w)) for w in self.words)]
        self.x, self.y = self._layout()
        self.height = _LEVEL * (self.y[0] + 2.2)
        self.scale = ScalarMappable(Normalize(*explanation.score_range or (0, 1)), "viridis")

    def _layout(self) -> tuple[dict[int, float], dict[int, int]]:
        """Words stand in a row, and a phrase above the middle of its children."""
        x: dict[int, float] = {}
        y: dict[int, int] = {}
        children: dict[int | None, list[int]] = {}
        for k, node in reversed(list(enumerate(self.e.nodes))):
            below = children.get(k, [])
            ends = [x[below[0]], x[below[-1]]] if below else [self.edges[i] for i in node.span]
            x[k], y[k] = sum(ends) / 2, max((y[child] + 1 for child in below), default=0)
            children.setdefault(node.parent, []).append(k)
        return x, y

    def _figure(self, width: float, height: float) -> Figure:
        return Figure((min(max(width, 6.5), _LARGEST), min(height, _LARGEST)), layout="constrained")

    def sentence(self) -> Figure:
        models = self.e.predictions
        figure = self._figure(self.edges[-1] + 1, (self.height + 0.3) * len(models) + 0.5)
        panels = figure.subplots(len(models), squeeze=False)[:, 0]
        for axes, (name, answers) in zip(panels, models.items(), strict=True):
            self._tree(axes, {k: self._mark(answer) for k, answer in answers.items()})
            if self.brief:
                self._probabilities(axes, answers)
            axes.set_title(printable(name), loc="left", fontweight="bold")
        if self.e.score_range:
            figure.colorbar(self.scale, ax=list(panels), label="score", shrink=0.6)
        else:
            self._legend(figure, "Each node's likeliest label, and its probability")
        return figure

    def pair(self) -> Figure:
        models, rows = self.e.predictions, _ROW * len(self.e.shown) + 0.7
        figure = self._figure(
            max(self.edges[-1], 3.2 + 1.7 * len(models)), self.height + rows + 0.5
        )
        grid = figure.add_gridspec(2, 1, height_ratios=[self.height, rows])
        top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        self._tree(top.subplots(), {k: (str(k), "#333333") for k in self.e.shown})
        panels = bottom.subplots(1, len(models), sharey=True, squeeze=False)[0]
        for axes, (name, answers) in zip(panels, models.items(), strict=True):
            self._bars(axes, [answers[k] for k in self.e.shown])
            axes.set_title(
                textwrap.fill(printable(name), 18, break_on_hyphens=False), fontweight="bold"
            )
        names = [f"{contrast(self.e.nodes[k], 36)}   {k:>2}" for k in self.e.shown]
        panels[0].set_yticks(range(len(names)), names)
        panels[0].set_ylim(len(names) - 0.5, -0.5)
        if not self.e.score_range:
            self._legend(figure, None)
        return figure

    def _mark(self, answer: Prediction) -> tuple[str, Any]:
        if answer.label is not None:
            text = printable(answer.label) if self.brief else _percent(answer)
            return text, self.colours[answer.label]
        score: Any = answer.score
        return f"{score:.1f}" if abs(score) < 10 else f"{score:.0f}", self.scale.to_rgba(score)

    def _probabilities(self, axes: Axes, answers: Mapping[int, Prediction]) -> None:
        """Beside the nodes, since inside one it would read as a label."""
        for k, answer in answers.items():
            place = self.x[k], self.y[k]
            axes.annotate(
                _percent(answer), place, (11, 0), textcoords="offset points", va="center", size=6.5
            )

    def _tree(self, axes: Axes, marks: Mapping[int, tuple[str, Any]]) -> None:
        for k, node in enumerate(self.e.nodes):
            if node.parent is not None:
                xs, ys = ([place[k], place[node.parent]] for place in (self.x, self.y))
                on_path = self.e.pair and k in marks
                axes.plot(xs, ys, color="#333333" if on_path else "#b5b5b5", lw=1 + on_path)
        for k, (text, colour) in marks.items():
            red, green, blue = to_rgb(colour)
            ink = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"
            axes.plot(self.x[k], self.y[k], "o", markersize=20, color=colour)
            axes.text(
                self.x[k], self.y[k], text, ha="center", va="center_baseline", color=ink, size=6.5
            )
        for word, left, right in zip(self.words, self.edges, self.edges[1:], strict=False):
            axes.text((left + right) / 2, -0.55, word, ha="center", va="top")
        axes.set(xlim=(0, self.edges[-1]), ylim=(-1.2, self.y[0] + 0.6))
        axes.set_axis_off()

    def _bars(self, axes: Axes, answers: list[Prediction]) -> None:
        rows = range(len(answers))
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
        if self.e.score_range:
            axes.plot(
                [a.score or 0.0 for a in answers], rows, "o-", color=_COLOURS[5], clip_on=False
            )
            axes.set(xlim=self.e.score_range, xlabel="score")
            axes.grid(axis="x", color="#e5e5e5")
            return
        left = [0.0] * len(answers)
        for label, colour in self.colours.items():
            shares = [answer.probabilities[label] for answer in answers]
            axes.barh(rows, shares, 0.8, left, color=colour)
            left = [a + b for a, b in zip(left, shares, strict=True)]
        axes.set(xlim=(0, 1), xlabel="probability")
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])

    def _legend(self, figure: Figure, title: str | None) -> None:
        # Labels are set afterwards, because matplotlib hides one that starts with an underscore.
        patches = [Patch(color=colour, label=" ") for colour in self.colours.values()]
        columns = min(len(patches), 10 if max(map(len, self.colours)) < 4 else 5)
        legend = figure.legend(
            handles=patches,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            title=title,
            handlelength=1,
            handletextpad=0.4,
            columnspacing=1.2,
        )
        for text, label in zip(legend.get_texts(), self.colours, strict=True):
            text.set_text(printable(label))
