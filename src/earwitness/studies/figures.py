"""The figures of study reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from earwitness.evaluation.ranking import Floats
from earwitness.tables.text import figure_text

Line = Mapping[float, Sequence[float]]
"""The runs at each x."""
PANELS_A_ROW = 3
MOST_LABELLED_CELLS = 12


def lines(
    panels: Mapping[str, Mapping[str, Line]],
    labels: tuple[str, str],
    *,
    logarithmic: bool = False,
    marked: Mapping[str, float] | None = None,
    apart: Sequence[float] = (),
) -> Figure:
    """Means with one standard deviation. Points at an x in `apart` are not joined to the line."""
    figure, all_axes = _panels(len(panels), (7.5 if len(panels) == 1 else 4.8, 3.8))
    for axes, (title, series) in zip(all_axes, panels.items(), strict=True):
        handles = []
        for number, line in enumerate(series.values()):
            joined = [x for x in line if x not in apart]
            handles.append(_error_bars(axes, line, joined, f"C{number}o-"))
            _error_bars(axes, line, [x for x in line if x in apart], f"C{number}D")
        if logarithmic:
            axes.set_xscale("log")
            axes.minorticks_off()
        ticks = sorted({x for line in series.values() for x in line})
        axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
        if marked and title in marked:
            axes.axvline(marked[title], color="grey", linestyle=":")
        axes.set(xlabel=figure_text(labels[0]), ylabel=labels[1], title=figure_text(title))
        axes.grid(alpha=0.3)
        legend = axes.legend(handles, map(figure_text, series), fontsize="small")
        if len(panels) == 1:  # there is room beside the lines
            legend.set(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def heat_map(
    values: Floats,
    names: tuple[Sequence[str], Sequence[str]],
    labels: tuple[str, str, str],
    *,
    errors: Floats | None = None,
    signed: bool = True,
    blank_rows: Sequence[bool] = (),
) -> Figure:
    """`names` and `labels` are for the rows, then the columns; the last label is the scale's.

    `blank_rows` get their numbers but no colour, and do not stretch the scale.
    """
    coloured = values.copy()
    coloured[np.flatnonzero(blank_rows)] = np.nan
    side = min(2.6 + 0.65 * len(values), 12)
    figure, (axes,) = _panels(1, (side + 1.2, side))
    reach = float(np.nanpercentile(np.abs(np.r_[coloured.ravel(), 1]), 95 if signed else 100))
    scale: Any = {"cmap": "RdBu", "vmin": -reach} if signed else {"cmap": "Oranges", "vmin": 0}
    image = axes.imshow(coloured, vmax=reach, **scale)
    axes.set_facecolor("0.85")
    figure.colorbar(image, label=labels[2], shrink=0.8)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value) and len(values) <= MOST_LABELLED_CELLS:
            error = 0 if errors is None else errors[row, column]
            text = f"{value:.{2 if signed else 1}f}" + f"\n± {error:.2f}" * bool(error > 0)
            colour = "white" if abs(coloured[row, column]) > 0.6 * reach else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, size="small")
    axes.set_yticks(range(len(values)), map(figure_text, names[0]))
    turned = 90 * (len(values) > MOST_LABELLED_CELLS)
    axes.set_xticks(range(len(values)), map(figure_text, names[1]), rotation=turned)
    axes.set(ylabel=labels[0], xlabel=labels[1])
    return figure


def shift_arrows(pairs: Mapping[tuple[str, str], NDArray[Any]]) -> Figure:
    """Each speaker's move, from centroids `[speakers, 2, size]`, drawn from one origin.

    The x axis is the mean move of a pair's speakers, and y the main direction of what is left.
    """
    figure, all_axes = _panels(len(pairs), (3.6, 3.4), shared=True)
    for axes, (pair, ends) in zip(all_axes, pairs.items(), strict=True):
        moves = np.diff(ends, axis=1)[:, 0].astype(np.float64)
        along = moves.mean(0) / max(np.linalg.norm(moves.mean(0)), 1e-12)
        rest = moves - np.outer(moves @ along, along)
        points = np.c_[moves @ along, rest @ np.linalg.svd(rest, full_matrices=False)[2][0]]
        for x, y in points:
            axes.plot([0, x], [0, y], "C0-o", markevery=[1], markersize=4, alpha=0.5, linewidth=1)
        mean = {"arrowstyle": "-|>", "color": "C3", "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", tuple(points.mean(0)), (0, 0), arrowprops=mean)
        count = f"{len(moves)} speaker{'s' * (len(moves) > 1)}"
        axes.set(title=figure_text(f"{pair[0]} to {pair[1]}, {count}"))
        axes.set(xlabel="Along the mean shift", ylabel="Across it")
        axes.grid(alpha=0.3)
    return figure


def _panels(
    count: int, inches: tuple[float, float], *, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    columns, rows = min(count, PANELS_A_ROW), -(-count // PANELS_A_ROW)
    figure = Figure((inches[0] * columns, inches[1] * rows), layout="constrained")
    first = figure.add_subplot(rows, columns, 1)
    links = {"sharey": first, "sharex": first if shared else None}
    others = (figure.add_subplot(rows, columns, n, **links) for n in range(2, count + 1))
    return figure, [first, *others]


def _error_bars(axes: Axes, line: Line, xs: Sequence[float], style: str) -> Any:
    runs = [np.array(line[x]) for x in sorted(xs)]
    spreads = [one.std(ddof=1) if len(one) > 1 else 0 for one in runs]
    means = [one.mean() for one in runs]
    return axes.errorbar(sorted(xs), means, spreads, fmt=style, capsize=2, markersize=4)
