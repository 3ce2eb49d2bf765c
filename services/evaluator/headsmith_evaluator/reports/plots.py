"""Plots as SVG, for embedding in a page."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from headsmith_evaluator.stats.estimate import Estimate, Floats
from headsmith_shared.errors import shorten

_COLOURS = ("#0b62a4", "#c8560a", "#6b7280")  # Colour-blind readers can tell these apart.
_MARKERS = "osD"
_STYLE: Any = {
    "svg.fonttype": "none",  # Leave text to the browser, which has fonts for every script.
    "text.parse_math": False,  # A brand may have dollar signs.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "legend.frameon": False,
}


@contextmanager
def _figure(height: float, svg: io.StringIO) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(9, height), layout="constrained")
        yield figure
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})


def _legend(figure: Figure, handles: Mapping[str, Any]) -> None:
    names = [shorten(name, 45) for name in handles]
    figure.legend(list(handles.values()), names, loc="outside upper center", ncols=3)


def intervals(labels: Sequence[str], series: Mapping[str, Sequence[Estimate]], axis: str) -> str:
    """Plot a row for each label, with each series' value and interval."""
    with _figure(1 + len(labels) * (0.15 + 0.11 * len(series)), svg := io.StringIO()) as figure:
        axes, handles = figure.subplots(), {}
        for at, (name, estimates) in enumerate(series.items()):
            rows = np.arange(len(labels)) + 0.22 * (at - (len(series) - 1) / 2)
            value, low, high = np.array([(e.value, e.low, e.high) for e in estimates], float).T
            axes.hlines(rows, low, high, color=_COLOURS[at])
            [handles[name]] = axes.plot(value, rows, _MARKERS[at], color=_COLOURS[at], ms=5)
        axes.set_yticks(range(len(labels)), [shorten(label, 32) for label in labels])
        axes.set(xlabel=axis, xlim=(0, None), ylim=(len(labels) - 0.5, -0.5))
        axes.grid(axis="x", color="#e5e7eb")
        _legend(figure, handles)
    return svg.getvalue()


def histograms(panels: Mapping[str, Mapping[str, Floats]]) -> str:
    """Plot a panel for each measure that has values, with a histogram of each series."""
    filled = {axis: each for axis, each in panels.items() if np.isfinite([*each.values()]).any()}
    with _figure(3, svg := io.StringIO()) as figure:
        handles = {}
        for position, (axis, series) in enumerate(filled.items(), 1):
            axes = figure.add_subplot(1, len(filled), position)
            together = np.ravel([*series.values()])
            edges = np.histogram_bin_edges(together[np.isfinite(together)], 20)
            for colour, (name, values) in zip(_COLOURS, series.items(), strict=False):
                if (counts := np.histogram(values, edges)[0]).any():
                    handles[name] = axes.stairs(counts, edges, color=colour, linewidth=1.5)
            axes.set(xlabel=axis, ylabel="Articles" if position == 1 else "")
        _legend(figure, handles)
    return svg.getvalue()


def responses(
    settings: Mapping[str, Floats],
    values: Floats,
    curves: Mapping[str, tuple[Floats, Floats, Floats]],
    axis: str,
) -> str:
    """Plot the trials' values against each setting, with the predicted curve through the best.

    Each of the `curves` holds the setting's values, and the mean and standard deviation there.
    """
    with _figure(3.4, svg := io.StringIO()) as figure:
        panels = figure.subplots(1, len(settings), sharey=True, squeeze=False)[0]
        best, handles = int(values.argmax()), dict[str, Any]()
        for axes, (name, tried) in zip(panels, settings.items(), strict=True):
            x, mean, deviation = curves[name]
            axes.fill_between(
                x, mean - 2 * deviation, mean + 2 * deviation, color=_COLOURS[0], alpha=0.12, lw=0
            )
            [handles["trial"]] = axes.plot(tried, values, "o", color=_COLOURS[2], ms=4)
            [handles["winner"]] = axes.plot(
                tried[best], values[best], "*", color=_COLOURS[1], ms=13
            )
            [handles["expected, the rest as the winner's"]] = axes.plot(x, mean, color=_COLOURS[0])
            axes.set_xlabel(name)
        panels[0].set_ylabel(axis)
        _legend(figure, handles)
    return svg.getvalue()
