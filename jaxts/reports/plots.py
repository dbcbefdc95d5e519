"""Plots of a run's output and training, from the contents of `figures.json` and `metrics.json`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxts.reports.diagnostic_plots import plot_heatmap
from jaxts.reports.plot_style import BLUE, DARK_GRAY, ORANGE, RED, apply_style, create_grid, truncate_label

_MAX_TITLE_LENGTH = 60
_MAX_ANNOTATED_CLASSES = 16


@apply_style
def plot_forecasts(curves: list[dict[str, Any]]) -> Figure:
    """Plot each of `curves` in its own axes: the observed values, the forecast and its intervals."""
    column_count = 1 if len(curves) < 4 else 2
    figure, grid = create_grid(len(curves), column_count, 3.4 if len(curves) == 1 else 2.3)
    for axes, curve in zip(grid, curves, strict=True):
        _draw_forecast(axes, curve)
    figure.legend(*grid[0].get_legend_handles_labels(), loc="upper right", ncols=6)
    return figure


def _draw_forecast(axes: Axes, curve: dict[str, Any]) -> None:
    past = np.array(curve["past"], float)
    is_observed = np.pad(np.isfinite(past), 1)
    # A line does not show a value between two missing ones, so that value gets a marker.
    is_isolated = is_observed[1:-1] & ~is_observed[:-2] & ~is_observed[2:]
    past_times = _parse_times(curve["past_times"])
    axes.plot(past_times, past, ".-", markevery=is_isolated, color=DARK_GRAY, linewidth=1.1, label="observed")

    times = _parse_times(curve["times"])
    points = np.array(curve["points"], float)
    marker = "o" if len(times) < 8 else ""
    axes.plot(times, points, color=BLUE, linewidth=1.6, marker=marker, markersize=3, label="forecast")
    for index, (level, interval) in enumerate(curve["intervals"].items()):
        lower = np.array(interval["lower"], float)
        upper = np.array(interval["upper"], float)
        style: Any = {"color": BLUE, "alpha": 0.22 / (1 + index), "label": f"{level}%"}
        if len(times) == 1:
            axes.vlines(times, lower, upper, linewidth=8, **style)
        else:
            axes.fill_between(times, lower, upper, linewidth=0, **style)
    axes.set_title(truncate_label(curve["title"], _MAX_TITLE_LENGTH))


@apply_style
def plot_training_history(history: list[dict[str, float]], best_epoch: int) -> Figure:
    """Plot each loss and score in `history` against the epoch, with a line at `best_epoch`."""
    keys = [key for key in history[0] if "/" in key]
    epochs = [record["epoch"] for record in history]
    figure, grid = create_grid(len(keys), 3, 2.6, has_legend=False)
    for axes, key in zip(grid, keys, strict=True):
        part, score = key.replace("train/", "training/").split("/")
        axes.plot(epochs, [record[key] for record in history], ".-")
        axes.axvline(best_epoch, color=DARK_GRAY, linewidth=0.8, linestyle=":")
        axes.set(title=f"{part.capitalize()} {score.upper() if len(score) == 3 else score}", xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


@apply_style
def plot_errors_by_step(labels: list[str], errors: list[list[float | None]]) -> Figure:
    """Plot each model's `errors` over the horizon. The first model is emphasized."""
    figure, (axes,) = create_grid(1, 1, 2.8)
    for index, (label, model_errors) in enumerate(zip(labels, errors, strict=True)):
        style: Any = {"linewidth": 1.2, "zorder": 2} if index else {"linewidth": 2.2, "zorder": 3}
        steps = np.arange(len(model_errors)) + 1
        axes.plot(steps, np.array(model_errors, float), marker="." if len(steps) < 16 else "", label=label, **style)
    axes.set(xlabel="steps ahead", ylabel="test MAE", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="upper right", ncols=5)
    return figure


@apply_style
def plot_confusion_matrix(counts: list[list[Any]], classes: list[str]) -> Figure:
    """Plot `counts`, which has a row for each actual class and a column for each predicted one."""
    figure = plot_heatmap(counts, classes, classes)
    axes = figure.axes[0]
    axes.set(xlabel="predicted", ylabel="actual")
    if len(classes) <= _MAX_ANNOTATED_CLASSES:
        max_count = np.max(counts)
        for row, column in np.argwhere(counts).tolist():
            count = counts[row][column]
            color = "white" if count > max_count / 2 else DARK_GRAY
            axes.text(column, row, str(count), ha="center", va="center", color=color)
    return figure


@apply_style
def plot_anomaly_scores(curve: dict[str, Any]) -> Figure:
    """Plot the range of one channel above the anomaly scores, with their threshold and any labeled rows."""
    figure, (value_axes, score_axes) = create_grid(2, 1, 2.3)
    times = _parse_times(curve["times"])
    extremes = np.array([curve["lowest"], curve["highest"]], float)
    value_axes.plot(times.repeat(2), extremes.T.ravel(), color=DARK_GRAY, linewidth=0.7)
    value_axes.set_title(truncate_label(curve["title"], _MAX_TITLE_LENGTH))

    scores = np.array(curve["scores"], float)
    threshold = curve["threshold"]
    is_flagged = scores > threshold
    score_axes.plot(times, scores, color=BLUE, linewidth=1, label="score")
    score_axes.axhline(threshold, color=DARK_GRAY, linewidth=0.8, linestyle=":", label="threshold")
    score_axes.plot(times[is_flagged], scores[is_flagged], ".", color=RED, markersize=3, label="flagged")
    score_axes.set_yscale("symlog", linthresh=max(threshold, 1e-9))
    score_axes.yaxis.set_major_formatter("{x:g}")
    if any(curve["labels"]):
        style: Any = {"color": ORANGE, "alpha": 0.2, "linewidth": 0.5, "label": "labeled"}
        for axes in (value_axes, score_axes):
            axes.fill_between(times, 0, 1, where=curve["labels"], transform=axes.get_xaxis_transform(), **style)
    figure.legend(*score_axes.get_legend_handles_labels(), loc="upper right", ncols=4)
    return figure


def _parse_times(times: list[Any]) -> np.ndarray:
    return np.array(times, "datetime64[us]" if times and isinstance(times[0], str) else float)
