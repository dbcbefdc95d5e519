"""Plots of a model's diagnostics. The parameters are the fields of the classes in `jaxts.models.diagnostics`."""

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from jaxts.reports.plot_style import BLUE, apply_style, create_grid, truncate_label

_MAX_TICK_LABELS = 48
_MAX_BAR_LABELS = 8
_MAX_LEGEND_ENTRIES = 10
_MAX_LABEL_LENGTH = 16
# As a fraction of the axis.
_MIN_TICK_DISTANCE = 0.09


@apply_style
def plot_heatmap(values: list[list[float | None]], rows: list[str], columns: list[str]) -> Figure:
    """Plot `values` as a heat map with any labels for its `rows` and `columns`, or as bars if it has one row."""
    matrix = np.array(values, float)
    if len(matrix) == 1:
        return _plot_bars(matrix[0], columns)
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.add_subplot()
    figure.colorbar(axes.imshow(matrix, cmap="Blues", aspect="auto", interpolation="nearest", vmin=0))
    axes.grid(False)
    if 0 < len(rows) <= _MAX_TICK_LABELS:
        axes.set_yticks(range(len(rows)), _truncate_labels(rows))
    if 0 < len(columns) <= _MAX_TICK_LABELS:
        axes.set_xticks(range(len(columns)), _truncate_labels(columns), rotation=45, ha="right")
    return figure


def _plot_bars(heights: np.ndarray, labels: list[str]) -> Figure:
    """Only the tallest bars show their `labels`."""
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.add_subplot()
    axes.bar(np.arange(len(heights)), heights)
    if labels:
        for index in np.argsort(heights)[::-1][:_MAX_BAR_LABELS]:
            label = truncate_label(labels[index].strip(), _MAX_LABEL_LENGTH)
            axes.annotate(label, (index, heights[index]), ha="center", va="bottom")
    return figure


@apply_style
def plot_scatter(values: list[list[float]], groups: list[str]) -> Figure:
    """Plot the points in `values`, colored by any `groups`."""
    figure = Figure(figsize=(5, 4), layout="constrained")
    axes = figure.add_subplot()
    points = np.array(values, float)
    if not groups:
        axes.plot(*points.T, ".")
        return figure
    names = sorted(set(groups))
    colors = mpl.colormaps["tab10" if len(names) <= 10 else "tab20"]
    lines = [
        axes.plot(*points[np.array(groups) == name].T, ".", color=colors(index % colors.N))[0]
        for index, name in enumerate(names)
    ]
    if len(names) <= _MAX_LEGEND_ENTRIES:
        # The space keeps Matplotlib from dropping a label that starts with an underscore.
        figure.legend(lines, [f" {label}" for label in _truncate_labels(names)], loc="outside right upper")
    return figure


@apply_style
def plot_periods(values: list[list[float]], labels: list[str]) -> Figure:
    """Plot the length and the strength of each period in `values`. Where `labels` would overlap, the first wins."""
    figure, (axes,) = create_grid(1, 1, 2.8, has_legend=False)
    lengths, strengths = np.array(values, float).T
    axes.vlines(lengths, 0, strengths, color=BLUE)
    axes.plot(lengths, strengths, ".")
    axes.set(xscale="log", xlabel="period", ylabel="strength", ylim=(0, 1.05))
    positions = np.log(lengths) / (np.ptp(np.log(lengths)) + 1e-9)
    labeled_indices: list[int] = []
    for index, position in enumerate(positions):
        if (np.abs(positions[labeled_indices] - position) > _MIN_TICK_DISTANCE).all():
            labeled_indices.append(index)
    axes.set_xticks(lengths[labeled_indices], [labels[index] for index in labeled_indices])
    axes.minorticks_off()
    return figure


def _truncate_labels(labels: list[str]) -> list[str]:
    return [truncate_label(label, _MAX_LABEL_LENGTH) for label in labels]
