"""A comparison as a plot: every run's score, and each variant's difference from the reference."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxts.reports.plot_style import BLUE, DARK_GRAY, RED, apply_style
from jaxts.reports.sweeps.comparison import Comparison

_MAX_VARIANTS = 120
_MAX_LABEL_LENGTH = 70


@apply_style
def plot_comparison(comparison: Comparison) -> Figure:
    """Plot a row of two axes for each block of `comparison`. Of a large sweep, only the first variants are shown."""
    table = comparison.table
    blocks = list(table[table["role"] != "baseline"][:_MAX_VARIANTS].groupby("block", sort=False))
    heights = [len(variants) + 2 for _, variants in blocks]
    figure = Figure((11, 0.6 + 0.3 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(blocks), 2, sharey="row", squeeze=False, height_ratios=heights)
    for (block, variants), (score_axes, difference_axes) in zip(blocks, grid, strict=True):
        _draw_scores(score_axes, comparison, variants)
        _draw_best_baseline(score_axes, comparison, str(block))
        _draw_differences(difference_axes, variants)
        score_axes.set_title(str(block))
    return figure


def _draw_scores(axes: Axes, comparison: Comparison, variants: pd.DataFrame) -> None:
    positions = np.arange(len(variants))
    for position, variant in zip(positions, variants["variant"], strict=True):
        scores = [run.get_score("test", comparison.score) for run in comparison.runs if run.variant == variant]
        axes.plot(scores, [position] * len(scores), "o", color=DARK_GRAY, alpha=0.4, markersize=4)
    axes.plot(variants["test"], positions, "|", color=BLUE, markersize=14, markeredgewidth=2.5)
    labels = [
        textwrap.shorten(name, _MAX_LABEL_LENGTH, placeholder="…") or name[:_MAX_LABEL_LENGTH]
        for name in variants["variant"]
    ]
    axes.set_yticks(positions, labels)
    axes.set(ylim=(len(variants) - 0.5, -0.5), xlabel=f"test {comparison.score.label}: each seed, and the mean")


def _draw_best_baseline(axes: Axes, comparison: Comparison, block: str) -> None:
    table = comparison.table
    baselines = table[(table["role"] == "baseline") & (table["block"] == block)].dropna(subset="test")
    if len(baselines):
        best = baselines.sort_values("test", ascending=comparison.score.is_lower_better).iloc[0]
        axes.axvline(best["test"], color=RED, linestyle="--", linewidth=1, label=best["variant"])
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderpad=0, borderaxespad=0.2)


def _draw_differences(axes: Axes, variants: pd.DataFrame) -> None:
    positions = np.arange(len(variants))
    axes.axvline(0, color=DARK_GRAY, linewidth=1)
    axes.hlines(positions, variants["low"], variants["high"], color=BLUE)
    axes.plot(variants["difference"], positions, "o", color=BLUE)
    axes.set_xlabel("difference from the first, with its 95% interval over seeds")
