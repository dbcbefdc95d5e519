"""The report's table of series and its plot, in a browser."""

import re
import time

import numpy as np
import pandas as pd
import pytest

import jaxts
from tests.tables import make_sine_frame

SPECIAL_IDS = ["</script><img src=x>", "<!-- <script>", "\"double\" & 'single' \\", "Zürich 東京 🙂", "{{ 1 + 1 }}"]
IDS = [*SPECIAL_IDS, *(f"item {number}" for number in range(1, 26))]
HORIZON = 3
HISTORY_LENGTH = 48
PAGE_SIZE = 12


def make_frame():
    """The series "item 7" is constant, "item 8" ends before the test part, and "item 9" has a gap."""
    frames = {name: make_sine_frame(100, 1, seed=seed) for seed, name in enumerate(IDS)}
    frames["item 7"]["c0"] = 5.0
    frames["item 8"] = frames["item 8"][:60]
    frames["item 9"].loc[70:72, "c0"] = np.nan
    return pd.concat([frame.assign(unique_id=name) for name, frame in frames.items()], ignore_index=True)


def write_run(frame, directory, horizon=HORIZON):
    model = jaxts.fit(frame, horizon, model="seasonal_naive", lookback=8, calendar=False)
    model.save(directory)
    return model


def list_names(page):
    return page.locator("#series-table tbody td:first-child").all_text_contents()


def search_series(page, query):
    page.get_by_label("Search").fill(query)


def sort_table(page, heading):
    page.get_by_role("button", name=re.compile(f"^{heading}")).click()


def read_shape(page, selector):
    """Return the x coordinates of the shape, and its values as they are read off the plot's axis."""
    ticks = page.locator("#series-plot .value-tick").evaluate_all(
        "ticks => ticks.map(tick => [tick.getAttribute('y'), tick.textContent])"
    )
    shape = page.locator(f"#series-plot {selector}").first
    coordinates = re.findall(r"([\d.]+),([\d.]+)", shape.get_attribute("d") or shape.get_attribute("points"))
    x, y = np.array(coordinates, float).T
    return x, np.polyval(np.polyfit(*np.array(ticks, float).T, 1), y)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def model(browser, run_directory):
    return write_run(make_frame(), run_directory)


@pytest.fixture(scope="module")
def shared_page(browser):
    return browser.new_page(offline=True)


@pytest.fixture
def open_report(shared_page):
    """Return a function that opens a run's report. Any script error or further request fails the test."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.is_navigation_request() or problems.append(request.url),
    }
    for event, listener in listeners.items():
        shared_page.on(event, listener)

    def open_directory(directory):
        shared_page.goto((directory / "report.html").as_uri())
        return shared_page

    yield open_directory
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    assert problems == []


@pytest.fixture
def page(open_report, model, run_directory):
    return open_report(run_directory)


def test_pages_list_every_series_worst_first(page, model):
    names = list_names(page)
    for _ in range(2):
        page.get_by_role("button", name="Next").click()
        names += list_names(page)
    assert names == model.scores(by="series")["unique_id"].tolist()
    assert page.get_by_role("button", name="Next").is_disabled()


def test_cells_show_the_scores_under_their_headings(page, model):
    headings = page.locator("#series-table th").all_text_contents()
    cells = dict(zip(headings, page.locator("tr[aria-current] td").all_text_contents(), strict=True))
    expected = model.scores(by="series").iloc[0]
    assert cells["MASE"] == f"{expected['mase']:.3f}"
    assert cells["WAPE"] == f"{expected['wape']:.1%}"


def test_names_stay_text(page):
    for name in SPECIAL_IDS:
        search_series(page, name)
        assert page.locator("#series-title").text_content() == name
    assert page.locator("#explorer img").count() == 0


def test_search_ignores_case_and_word_order(page):
    search_series(page, "東京 ZÜRICH")
    assert list_names(page) == ["Zürich 東京 🙂"]


def test_search_without_match_clears_the_plot(page):
    search_series(page, "absent")
    assert page.get_by_role("status").text_content() == "No series matches."
    assert page.locator("#series-plot *").count() == 0


def test_names_sort_in_numeric_order(page):
    search_series(page, "item")
    sort_table(page, "series")
    assert list_names(page) == [f"item {number}" for number in range(1, PAGE_SIZE + 1)]


def test_reversed_sort_keeps_undefined_scores_last(page, model):
    sort_table(page, "MASE")
    assert list_names(page) == model.scores(by="series").sort_values("mase")["unique_id"][:PAGE_SIZE].tolist()


def test_click_selects_the_row(page):
    page.locator("#series-table tbody tr").nth(4).locator("td").last.click()
    assert page.locator("#series-title").text_content() == list_names(page)[4]


def test_keyboard_sorts_and_selects_across_pages(page, model):
    expected = model.scores(by="series").sort_values("seasonal_naive_mase", ascending=False)["unique_id"]
    page.get_by_label("Search").focus()
    # After the search box come two page buttons, the headings, and the selected row.
    for key in ["Tab"] * (2 + page.locator("#series-table th").count()) + ["Enter", "Tab", "PageDown", "ArrowDown"]:
        page.keyboard.press(key)
    assert page.locator("#series-title").text_content() == expected.iloc[PAGE_SIZE + 1]
    assert page.locator(":focus").text_content() == expected.iloc[PAGE_SIZE + 1]


def assert_plot_matches_model(page, model, frame, name, tolerance):
    search_series(page, name)
    history = frame[frame["unique_id"] == name]["c0"][-HISTORY_LENGTH:].dropna()
    np.testing.assert_allclose(read_shape(page, ".line.history")[1], history, atol=tolerance)
    for part, table in {"forecast": model.predict(), "backtest": model.backtest()}.items():
        expected = table[table["unique_id"] == name][-HORIZON:]
        outline = np.r_[expected["hi-80"], expected["lo-80"][::-1]]
        np.testing.assert_allclose(read_shape(page, f".line.{part}")[1], expected["forecast"], atol=tolerance)
        np.testing.assert_allclose(read_shape(page, f".band.{part}")[1], outline, atol=tolerance)


def test_plot_shows_history_backtest_forecast_and_intervals(page, model):
    assert_plot_matches_model(page, model, make_frame(), "item 9", tolerance=0.002)
    assert page.locator(".line.history").get_attribute("d").count("M") == 2


def test_backtest_and_time_axis_align_with_the_history(page, model):
    np.testing.assert_array_equal(
        read_shape(page, ".line.backtest")[0], read_shape(page, ".line.history")[0][-HORIZON:]
    )
    tick = page.locator(".time-tick", has_text=f"{model.predict()['ds'].max() - pd.Timedelta(days=HORIZON - 1):%F}")
    assert float(tick.get_attribute("x")) == pytest.approx(read_shape(page, ".line.forecast")[0][0], abs=0.1)


def test_constant_series_is_plotted(page):
    search_series(page, "item 7")
    np.testing.assert_allclose(read_shape(page, ".line.history")[1], 5, atol=0.002)


def test_series_without_test_window_says_so(page):
    search_series(page, "item 8")
    assert page.locator("#series-note").text_content() == "No test window lies in these rows."


def test_size_limit_keeps_coarser_plots_of_the_worst_series(open_report, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxts.tasks.forecasting.series_curves._MAX_PRECISE_BYTES", 0)
    monkeypatch.setattr("jaxts.tasks.forecasting.series_curves._MAX_BYTES", 4 * (HISTORY_LENGTH + 10 * HORIZON))
    model = write_run(make_frame(), tmp_path)
    names = model.scores(by="series")["unique_id"]
    page = open_report(tmp_path)
    assert_plot_matches_model(page, model, make_frame(), names[3], tolerance=0.01)
    search_series(page, names[4])
    assert "only the 4 worst" in page.locator("#series-note").text_content()


@pytest.mark.long
def test_targets_are_listed_beside_their_series(open_report, tmp_path):
    frames = [make_sine_frame(100, 2, seed=seed).assign(unique_id=f"store {seed}") for seed in range(2)]
    write_run(pd.concat(frames).rename(columns={"c1": "</script>"}), tmp_path, horizon=1)
    page = open_report(tmp_path)
    search_series(page, "store 1: </script>")
    assert page.locator("#series-title").text_content() == "store 1: </script>"
    np.testing.assert_allclose(read_shape(page, ".line.history")[1], frames[1]["c1"][-HISTORY_LENGTH:], atol=0.002)


@pytest.mark.long
def test_report_of_10000_series_is_small_and_opens_quickly(open_report, tmp_path):
    frame = pd.DataFrame(
        {
            "unique_id": np.repeat([f"item {number}" for number in range(10_000)], 120),
            "ds": np.tile(pd.date_range("2024-01-01", periods=120), 10_000),
            "y": np.random.default_rng(0).poisson(5, 10_000 * 120),
        }
    )
    write_run(frame, tmp_path, horizon=14)
    start_time = time.monotonic()
    page = open_report(tmp_path)
    search_series(page, "item 9999")
    assert page.locator("#series-plot .line").count() == 3
    assert time.monotonic() - start_time < 3
    assert (tmp_path / "report.html").stat().st_size < 6e6
