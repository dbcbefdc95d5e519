"""The style and the layout that all plots share."""

import io
import threading
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

BLUE = "#2563c9"
DARK_GRAY = "#30343b"
ORANGE = "#d9892b"
RED = "#d23f31"

_RC_PARAMS: Any = {
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 6),
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=[BLUE, "#9aa1ab", ORANGE, "#2e9c6a", "#a355b8"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "date.converter": "concise",
    "font.size": 9,
    "grid.color": "#eceef1",
    "legend.frameon": False,
    "text.parse_math": False,
}
# In inches. The margins are fixed because Matplotlib's layout engines draw everything three times.
_FIGURE_WIDTH = 10
_LEGEND_HEIGHT = 0.3
_LEFT_MARGIN = 0.7
_RIGHT_MARGIN = 0.2
_TOP_MARGIN = 0.3
_BOTTOM_MARGIN = 0.45
# Matplotlib's settings are global, and a sweep draws from several threads.
_MATPLOTLIB_LOCK = threading.RLock()


def apply_style[**Parameters](plot: Callable[Parameters, Figure]) -> Callable[Parameters, Figure]:
    """Decorate `plot` so that it runs with the shared style, in one thread at a time."""

    @wraps(plot)
    def plot_with_style(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Figure:
        with _MATPLOTLIB_LOCK, mpl.rc_context(_RC_PARAMS):
            return plot(*args, **kwargs)

    return plot_with_style


def render_png(figure: Figure) -> bytes:
    """Return `figure` as a PNG image."""
    buffer = io.BytesIO()
    with _MATPLOTLIB_LOCK, mpl.rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def create_grid(
    axes_count: int, column_count: int, row_height: float, has_legend: bool = True
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, in rows of `column_count` that are each `row_height` inches high."""
    row_count = -(-axes_count // column_count)
    figure_height = row_height * row_count + (_LEGEND_HEIGHT if has_legend else 0)
    figure = Figure(figsize=(_FIGURE_WIDTH, figure_height))
    column_width = _FIGURE_WIDTH / column_count
    width = (column_width - _LEFT_MARGIN - _RIGHT_MARGIN) / _FIGURE_WIDTH
    height = (row_height - _TOP_MARGIN - _BOTTOM_MARGIN) / figure_height
    grid = []
    for index in range(axes_count):
        row, column = divmod(index, column_count)
        left = (column * column_width + _LEFT_MARGIN) / _FIGURE_WIDTH
        bottom = ((row_count - 1 - row) * row_height + _BOTTOM_MARGIN) / figure_height
        grid.append(figure.add_axes((left, bottom, width, height)))
    return figure, grid


def truncate_label(label: str, max_length: int) -> str:
    """Return `label`, cut to `max_length` characters with an ellipsis if it is longer."""
    return label if len(label) <= max_length else label[: max_length - 1] + "…"
