"""The periods that Time2Vec starts from, and those that it has learned."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxts.data.calendars.calendar import Calendar
from jaxts.models.diagnostics import Diagnostic, Periods, ScalarDiagnostics

_OVERSAMPLING = 4
_MIN_CYCLES = 3
_MAX_LISTED_PERIODS = 8
_STRONG_FRACTION = 0.5
# Each unit's name, its length in seconds, and the smallest number of it that is shown.
_TIME_UNITS = (
    ("years", 365.25 * 86400, 2),
    ("days", 86400, 2.001),
    ("hours", 3600, 2),
    ("minutes", 60, 2),
    ("seconds", 1, 0),
)


def find_peak_periods(
    signals: Float[np.ndarray, "steps signals"], max_count: int, min_prominence: float = 5
) -> Float[np.ndarray, " peaks"]:
    """Return, in steps, the periods of up to `max_count` peaks of the mean power spectrum of `signals`.

    A peak must have `min_prominence` times the median power around it. The strongest comes first.
    """
    from scipy.ndimage import maximum_filter1d, median_filter

    fft_length = _OVERSAMPLING * len(signals)
    window = np.hanning(len(signals))
    power = sum(np.abs(np.fft.rfft((signal - signal.mean()) * window, fft_length)) ** 2 for signal in signals.T)
    log_power = np.log(np.asarray(power) + 1e-30)
    background = median_filter(log_power[::_OVERSAMPLING], 33, mode="reflect").repeat(_OVERSAMPLING)[: len(log_power)]
    is_local_maximum = log_power == maximum_filter1d(log_power, 6 * _OVERSAMPLING + 1)
    peaks = np.flatnonzero(is_local_maximum & (log_power > background + np.log(min_prominence)))
    peaks = peaks[(peaks >= _MIN_CYCLES * _OVERSAMPLING) & (log_power[peaks] > log_power.max() - 14)]
    peaks = peaks[np.argsort(-log_power[peaks], kind="stable")[:max_count]]
    left, center, right = (np.r_[log_power, log_power[-2]][peaks + shift] for shift in (-1, 0, 1))
    return fft_length / (peaks + (left - right) / (2 * (left - 2 * center + right) - 1e-12))


def format_seconds(seconds: float) -> str:
    """Format a duration, as in "24.0 hours" or "7.0 days"."""
    name, unit = next((name, unit) for name, unit, min_count in _TIME_UNITS if seconds >= min_count * unit)
    return f"{seconds / unit:.1f} {name}" if seconds >= 1 else f"{seconds:.2g} seconds"


def format_steps(calendar: Calendar, steps: float) -> str:
    """Format the duration of a number of `steps` of `calendar`."""
    if calendar.microseconds:
        return format_seconds(steps * calendar.mean_step / 1e6)
    return f"{steps * calendar.multiple:.1f} {Calendar(calendar.unit or None).description}s"


def describe_learned_periods(
    title: str,
    waves: tuple[Any, Any],
    weights: Float[np.ndarray, "periodic outputs"],
    span: float,
    has_whole_steps: bool,
    format_period: Callable[[float], str],
) -> dict[str, Diagnostic]:
    """Rank the periods of a Time2Vec by the size of the weights that read them. Sines of one period are added up.

    Args:
        title: The title of the figures.
        waves: The frequencies and the phases, in turns.
        weights: Those of the layer that reads the sines.
        span: The length of the training period. A longer period is only a trend, and is left out.
        has_whole_steps: Whether times are integers. Frequencies that differ by whole turns are then the same.
        format_period: Gives the label of a period.
    """
    frequency, phase = (np.asarray(array, float) for array in waves)
    frequency -= np.round(frequency) * has_whole_steps
    sign = np.sign(frequency)[:, None]
    amplitudes = np.asarray(weights) * np.exp(2j * np.pi * sign * phase[:, None]) * sign
    order = np.argsort(np.abs(frequency))
    frequency = np.abs(frequency[order]) + 1e-12
    amplitudes = amplitudes[order]
    cluster_starts = np.flatnonzero(np.diff(frequency, prepend=-np.inf) > 0.25 / span)
    norms = np.linalg.norm(amplitudes, axis=1) + 1e-12
    periods = np.add.reduceat(norms, cluster_starts) / np.add.reduceat(norms * frequency, cluster_starts)
    strengths = np.linalg.norm(np.add.reduceat(amplitudes, cluster_starts), axis=1)[periods <= span]
    periods = periods[periods <= span]
    if not len(periods):
        return {}
    strengths /= strengths.max() + 1e-12
    # Among the strong ones the longest comes first, since the others are often its harmonics.
    order = np.lexsort((-periods, -strengths.clip(max=_STRONG_FRACTION)))
    labels = tuple(map(format_period, periods[order]))
    listed_strengths: dict[str, float] = {}
    for label, strength in zip(labels[:_MAX_LISTED_PERIODS], strengths[order], strict=False):
        listed_strengths.setdefault(label, float(strength))
    explanation = "The strongest periods, by the size of the weights that read them, with the largest as 1."
    return {
        title: ScalarDiagnostics(listed_strengths, explanation),
        f"{title}, and their strengths": Periods(np.stack([periods, strengths], 1)[order], labels),
    }
