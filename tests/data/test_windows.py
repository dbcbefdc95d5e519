import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxts.data.calendars.calendar import Calendar
from jaxts.data.calendars.features import compute_calendar_slots, select_cycles
from jaxts.data.panel import Panel
from jaxts.data.scaling import Scaler
from jaxts.data.splits import PARTS, Split
from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.errors import JaxtsError

quick_settings = settings(derandomize=True, deadline=None, max_examples=60, database=None)
nan = np.nan


def make_panel(*series):
    values = np.concatenate([np.array(rows, float).reshape(len(rows), -1) for rows in series])
    times = pd.Index(np.concatenate([np.arange(len(rows)) for rows in series]))
    names = tuple(map(str, range(values.shape[1])))
    ids = tuple(map(str, range(len(series))))
    return Panel(values, names, ids, np.cumsum([0, *map(len, series)]), times, Calendar())


def build_unscaled_arrays(panel):
    ones = np.ones((len(panel.ids), len(panel.channels)))
    return PanelArrays.from_panel(panel, Scaler(0 * ones, ones), 0, DataSpec(1, 1, len(panel.channels)))


@quick_settings
@given(st.lists(st.integers(1, 90), max_size=3), st.integers(1, 12), st.integers(1, 6))
def test_each_part_has_the_windows_whose_targets_it_holds(lengths, lookback, horizon):
    panel = make_panel(*(np.zeros(length) for length in [*lengths, 100]))
    split = Split.from_panel(panel)
    for index, part in enumerate(PARTS):
        expected = []
        for start, length in zip(panel.bounds, panel.lengths, strict=False):
            edges = [0, int(0.7 * length), length - int(0.2 * length), length]
            expected += [start + t for t in range(lookback, length) if edges[index] <= t <= edges[index + 1] - horizon]
        assert split.list_origins(part, np.ones(len(panel.values), bool), lookback, horizon).tolist() == expected


@quick_settings
@given(st.integers(1, 40), st.integers(0, 400))
def test_horizon_split_leaves_windows_in_every_part(horizon, extra_count):
    panel = make_panel(np.zeros(3 * horizon + 2 + extra_count))
    split = Split.from_horizon(panel, horizon)
    assert all(len(split.list_origins(part, np.ones(len(panel.values), bool), 2, horizon)) for part in PARTS)
    assert split.edges[0, 3] == len(panel.values)


def test_too_short_series_error_names_longest_horizon():
    with pytest.raises(JaxtsError, match=r"takes 38 steps, and it has 32.*up to 10"):
        Split.from_horizon(make_panel(np.zeros(32)), 12)


@quick_settings
@given(st.lists(st.integers(12, 40), min_size=1, max_size=4), st.integers(1, 5), st.integers(1, 3))
def test_window_has_rows_around_origin_within_one_series(lengths, lookback, horizon):
    panel = make_panel(*(1000 * index + np.arange(length) for index, length in enumerate(lengths)))
    rows = build_unscaled_arrays(panel)
    windows = Windows(
        Split.from_panel(panel).merge_parts().list_origins("train", rows.has_target, lookback, horizon), panel.bounds
    )
    batch, targets = rows.gather(windows.take(np.arange(len(windows))), lookback, horizon)
    assert len(windows) == sum(length - lookback - horizon + 1 for length in lengths)
    assert (np.diff(np.concatenate([batch.values, targets.values], 1), axis=1) == 1).all()
    assert (targets.values[:, 0, 0] == panel.values[windows.origins, 0]).all()
    assert (batch.values[:, 0, 0] // 1000 == windows.series).all()


def test_gaps_are_filled_forward_within_series_and_masked():
    rows = build_unscaled_arrays(make_panel([nan, 3, nan, nan, 9], [nan, nan, 5, nan]))
    assert rows.values[:, 0].tolist() == [0, 3, 3, 3, 9, 0, 0, 5, 5]
    assert np.flatnonzero(rows.observed).tolist() == [1, 4, 7]


def test_windows_without_targets_are_omitted():
    panel = make_panel([1, 2, 3, nan, nan, nan, 7, 8])
    assert Split.from_panel(panel).merge_parts().list_origins(
        "train", build_unscaled_arrays(panel).has_target, 1, 2
    ).tolist() == [1, 2, 5, 6]


def test_scaler_keeps_precision_with_large_offsets():
    panel = make_panel([[1e9 - 10, 0.1], [1e9 + 10, 0.1], [nan, 0.1], [1e9 + 5, 7]])
    scaler = Scaler.from_arrays([panel.values[:3]])
    np.testing.assert_allclose(scaler.standardize(panel), [[-1, 0], [1, 0], [nan, 0], [0.5, 6.9]], atol=1e-6)
    assert scaler.restore(np.float32([[[0.5, 0]]]), np.array([0]))[0, 0, 0] == 1e9 + 5


def test_slice_beyond_series_is_missing_and_keeps_last_value():
    sliced = make_panel([1, 2, nan, nan, 5], [7]).slice_around(np.array([5, 6]), 2, 1, min_before=2)
    np.testing.assert_array_equal(sliced.values[:, 0], [2, 5, nan, nan, 7, nan])
    assert sliced.times.tolist() == [3, 4, 5, -1, 0, 1]


def test_calendar_slots_follow_wall_clock():
    times = pd.DatetimeIndex(["2024-03-25 08:00", "2024-04-01 08:00", "2024-04-07 23:55"], tz="Europe/Berlin")
    assert compute_calendar_slots(Calendar("h"), times).tolist() == [[96, 84], [96, 91], [2015, 97]]


@pytest.mark.parametrize(
    ("alias", "steps", "cycles"),
    [("h", 200, ("day",)), ("h", 1000, ("day", "week")), ("B", 600, ("week", "year")), ("MS", 20, ()), ("YS", 99, ())],
)
def test_only_covered_cycles_are_selected(alias, steps, cycles):
    assert select_cycles(Calendar(alias), steps) == cycles
