"""Events' times as numbers that float32 can hold, in a unit that follows from the training events."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32

from jaxts.data.series_dataset import SeriesDataset
from jaxts.models.periods import find_peak_periods
from jaxts.runtime.config import BaseConfig

TIME_COLUMN_COUNT = 3
ELAPSED, GAP, CLOCK = range(TIME_COLUMN_COUNT)
"""The columns of `Batch.times`: since the case's first event, since the last one, and since the origin."""

_MAX_BINS = 2**17
_MAX_CANDIDATES = 16
_MAX_PERIODS = 4
_MAX_CLASSES = 16
# The chance that a period is kept although the classes do not differ in it.
_SIGNIFICANCE_LEVEL = 0.01


class Timing(BaseConfig):
    """`origin` and `unit` are on the data's clock, and the rest in units.

    Attributes:
        origin: The time of the earliest event.
        unit: The usual gap between events.
        length: The duration of a long case.
        span: The duration of all the cases.
        periods: Those of the clock, such as a day or a week, in which the classes' events fall at different times.
        whole_steps: Whether every time is a whole number of units.
        dated: Whether the times were dates, and so are seconds.
    """

    origin: float
    unit: float
    length: float
    span: float
    periods: tuple[float, ...] = ()
    whole_steps: bool = False
    dated: bool = False

    @classmethod
    def from_cases(cls, cases: SeriesDataset, find_periods: bool) -> "Timing":
        """Measure the training `cases`, and with `find_periods` search for periods in which their classes differ."""
        times = np.asarray(cases.times)
        starts = cases.bounds[:-1]
        gaps = np.delete(np.diff(times), starts[1:] - 1)
        gaps = gaps[gaps > 0] if gaps.any() else np.diff(np.unique(times))
        unit = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1.0
        clock = (times - times.min()) / unit
        has_whole_steps = bool(np.abs(clock - np.rint(clock)).max() < 1e-4)
        return cls(
            origin=times.min(),
            unit=unit,
            length=max(2, np.quantile(clock[cases.bounds[1:] - 1] - clock[starts], 0.9)),
            span=max(2, clock.max()),
            periods=_find_class_periods(cases, clock, has_whole_steps) if find_periods else (),
            whole_steps=has_whole_steps,
            dated=cases.is_dated,
        )

    def compute_times(self, cases: SeriesDataset) -> Float32[np.ndarray, "rows 3"]:
        """Return `Batch.times`. Differences are taken in float64, so events a second apart stay distinct."""
        times = np.asarray(cases.times)
        elapsed = times - times[cases.bounds[:-1]].repeat(cases.lengths)
        gaps = np.diff(elapsed, prepend=0).clip(0)
        return (np.stack([elapsed, gaps, times - self.origin], 1) / self.unit).astype(np.float32)

    def compute_example_times(self, times: Array) -> Float32[Array, "events 3"]:
        """Do the same in JAX, from one case's times less the origin."""
        return jnp.stack([times - times[0], jnp.diff(times, prepend=times[0]), times], 1) / self.unit


def _find_class_periods(cases: SeriesDataset, clock: np.ndarray, has_whole_steps: bool) -> tuple[float, ...]:
    """Return the peaks in the spectrum of the classes' differences that an analysis of variance over cases confirms.

    Gradient descent cannot find these: over a year, a day's frequency must already be right to one part in 365.
    """
    from scipy.stats import f_oneway

    class_names, class_indices, class_sizes = np.unique(cases.labels, return_inverse=True, return_counts=True)
    largest_classes = np.argsort(-class_sizes, kind="stable")[:_MAX_CLASSES]
    bin_width = clock.max() / min(_MAX_BINS, max(1024, 64 * len(clock)))
    if has_whole_steps and clock.max() < _MAX_BINS:
        bin_width = 1.0
    if clock.max() < 8 * bin_width or bin_width == 0 or len(cases) < 2 * len(class_names):
        return ()
    bins = np.rint(clock / bin_width).astype(int)
    event_weights = (1 / cases.lengths).repeat(cases.lengths)
    event_classes = class_indices.repeat(cases.lengths)
    rates = np.stack(
        [np.bincount(bins, event_weights * (event_classes == index)) / class_sizes[index] for index in largest_classes],
        1,
    )
    periods: dict[float, None] = {}
    for period in bin_width * find_peak_periods(
        rates - rates.mean(1, keepdims=True), _MAX_CANDIDATES, min_prominence=3
    ):
        phasors = np.add.reduceat(np.exp(2j * np.pi * clock / period) * event_weights, cases.bounds[:-1])
        components = np.stack([phasors.real, phasors.imag], 1) + 1e-6 * np.sin(np.arange(len(cases)))[:, None]
        p_values = f_oneway(*(components[class_indices == index] for index in largest_classes)).pvalue
        if p_values.min() < _SIGNIFICANCE_LEVEL / len(rates):
            periods[float(f"{period:.7g}")] = None
    return tuple(periods)[:_MAX_PERIODS]
