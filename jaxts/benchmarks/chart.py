"""The ratios as a bar chart."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from jaxts.benchmarks.machine import Machine
from jaxts.benchmarks.results import Result
from jaxts.benchmarks.tables import describe_machine
from jaxts.reports.plot_style import BLUE, DARK_GRAY, RED, apply_style, render_png

_TICKS = [mantissa * 10.0**exponent for exponent in range(-3, 4) for mantissa in (1, 2, 5)]
_MAX_LABEL_WIDTH = 48


def render_chart(results: Sequence[Result]) -> bytes:
    """Return a PNG of the ratios in `results`, the records of the JSON file, under any hardware that they name."""
    return render_png(_draw_chart(results))


@apply_style
def _draw_chart(results: Sequence[Result]) -> Figure:
    labels = []
    ratios = []
    for result in results:
        name = result["case"]
        labels.append(name if len(name) <= _MAX_LABEL_WIDTH else f"{name[:_MAX_LABEL_WIDTH]}…")
        ratios.append(result["ratio"])
        if result.get("equal_loss"):
            labels.append(f"{labels[-1]}, to equal loss")
            ratios.append(result["equal_loss"]["ratio"])

    figure = Figure((7.5, 1.2 + 0.22 * len(ratios)), layout="constrained")
    if "machine" in results[0]:
        figure.suptitle("\n".join(describe_machine(Machine(**results[0]["machine"]))), fontsize=8, wrap=True)
    axes = figure.add_subplot(xscale="log", xlabel="times as fast as PyTorch")
    colors = [BLUE if ratio >= 1 else RED for ratio in ratios]
    bars = axes.barh(range(len(ratios)), [ratio - 1 for ratio in ratios], left=1, color=colors, tick_label=labels)
    axes.bar_label(bars, [f"{ratio:.1f}" if ratio >= 1 else f"{ratio:.2f}" for ratio in ratios], padding=3)
    axes.axvline(1, color=DARK_GRAY, linewidth=1)
    axes.set_xticks(_TICKS, [f"{tick:g}" for tick in _TICKS])
    axes.minorticks_off()
    axes.set_xlim(min(0.8, min(ratios) / 1.5), max(2.2, 1.5 * max(ratios)))
    axes.set_ylim(len(ratios) - 0.4, -0.6)
    return figure
