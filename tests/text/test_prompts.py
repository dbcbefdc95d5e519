"""The text of prompts."""

from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from jaxts.errors import JaxtsError
from jaxts.text.config import PromptConfig
from jaxts.text.prompts import format_prompts, get_required_history_length
from tests.text.panels import make_noise_panel, make_panel, slice_panel

NAN = float("nan")


def format_prompt(panel, origin, lookback, **options):
    return format_prompts(panel, np.array([origin]), np.array([0]), lookback, PromptConfig(**options))[0]


def format_values(values, alias="h", **options):
    return format_prompt(make_panel(values, alias), len(values), len(values), **options)


@pytest.mark.parametrize(
    ("ending", "suffix"),
    [
        ("interval", ""),
        ("forecast", ". Forecast the next values"),
        ("mean", ". The average value was -0.500000"),
        ("length", ". The number of steps was 3"),
        ("trend", ". The total trend value was -4.800000"),
    ],
)
def test_integer_prompt_truncates_values_before_each_ending(ending, suffix):
    opening = "From 01/01/2020 00:00 to 01/01/2020 02:00, the values were 1, 0, -2 every hour"
    assert format_values([1.9, -0.5, -2.9], digits="integer", ending=ending) == opening + suffix


@pytest.mark.parametrize(
    ("alias", "expected"),
    [
        ("MS", "From 01/01/2020 to 01/02/2020, the values were 1, 2 every month"),
        ("15min", "From 01/01/2020 00:00 to 01/01/2020 00:15, the values were 1, 2 every 15 minutes"),
        ("s", "From 01/01/2020 00:00:00 to 01/01/2020 00:00:01, the values were 1, 2 every second"),
        (None, "The values were 1, 2 every step"),
    ],
)
def test_time_format_follows_frequency(alias, expected):
    assert format_values([1, 2], alias, ending="interval") == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([5.827, 25.693, -1234.5678], "5.83, 25.7, -1235"),
        ([0.0068, 0.006812, 0.00679], "0.0068, 0.006812, 0.00679"),
        ([1e9 - 10, 1e9 + 3.14, 1e9 + 10], "999999990, 1000000003.1, 1000000010"),
        ([1000.0012, 1000.0034], "1000.0012, 1000.0034"),
        ([0.0068, 1e6], "0.0068, 1000000"),
        ([0.0068, 0.0068], "0.0068, 0.0068"),
        ([0.3, 0.1 + 0.2], "0.3, 0.3"),
        ([1.2345e-30, 0, -0.0, 1e30], "1.23e-30, 0, 0, 1e+30"),
    ],
)
def test_numbers_keep_significant_digits_of_value_or_range(values, expected):
    assert format_values(values, template="{values}") == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("values", "digits", "expected"),
    [
        ([NAN, 2, np.inf, 7, NAN], 3, "missing, 2, missing, 7, missing|5|4.5"),
        ([NAN, NAN], 3, "missing, missing|missing|missing"),
        ([NAN, NAN], "integer", "missing, missing|missing|missing"),
    ],
)
def test_missing_values_are_named_and_excluded_from_statistics(values, digits, expected):
    assert format_values(values, template="{values}|{trend}|{mean}", digits=digits) == expected


def test_template_substitutes_every_field():
    template = "{{{series}/{channel}}} {start}-{end} {lookback} x {interval}: {values} {mean} {trend}"
    assert format_values([1, 4], "D", template=template) == "{shop/a} 01/01/2020-02/01/2020 2 x day: 1, 4 2.5 3"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "no numbers"}, "has no {values}"),
        ({"template": "{values} {median}"}, "unknown field {median}"),
        ({"template": "{values"}, "unmatched brace"),
        ({"template": "{values} {mean:.2f}"}, "takes no format"),
        ({"template": "{values}", "ending": "mean"}, "remove `ending`"),
        ({"template": "{end} {values}", "style": "rolling"}, "move {end} after"),
        ({"digits": 0}, "greater than or equal to 1"),
    ],
)
def test_invalid_config_is_rejected(options, message):
    with pytest.raises(ValidationError, match=message):
        PromptConfig(**options)


def test_rolling_prompts_start_on_time_grid_and_summarize_only_lookback():
    panel = make_panel(np.arange(12) ** 2, start="2020-01-01 02:00")
    assert [format_prompt(panel, origin, 3, style="rolling") for origin in (3, 4, 6, 7)] == [
        "From 01/01/2020 02:00, every hour, the values were 0, 1, 4, trend 4",
        "From 01/01/2020 03:00, every hour, the values were 1, 4, 9, trend 8",
        "From 01/01/2020 03:00, every hour, the values were 1, 4, 9, 16, 25, trend 16",
        "From 01/01/2020 06:00, every hour, the values were 16, 25, 36, trend 20",
    ]


@pytest.mark.parametrize("style", ["window", "rolling"])
@pytest.mark.parametrize("alias", ["h", "W-TUE", "B", None])
def test_required_history_reproduces_training_prompt(style, alias):
    lookback = 5
    panel = make_noise_panel(alias=alias)
    panel.values[:] = 1000 + panel.values * 10.0 ** np.random.default_rng(1).integers(-5, 2, (40, 1))
    config = PromptConfig(style=style)
    history_length = get_required_history_length(lookback, config)
    origins = np.arange(history_length, 41)
    histories = [slice_panel(panel, origin - history_length, origin) for origin in origins]

    actual = [format_prompt(history, history_length, lookback, style=style) for history in histories]

    assert history_length <= 2 * lookback
    assert actual == format_prompts(panel, origins, np.zeros_like(origins), lookback, config)


def test_rolling_prompt_excludes_previous_series():
    panel = replace(make_panel(np.arange(12)), ids=("x", "y"), bounds=np.array([0, 5, 12]))
    assert format_prompt(panel, 5, 4, style="rolling", template="{series} {values}") == "x 0, 1, 2, 3, 4"
    assert format_prompt(panel, 9, 4, style="rolling", template="{series} {values}") == "y 5, 6, 7, 8"


@pytest.mark.parametrize("origin", [3, 7, 13])
def test_window_outside_one_series_is_rejected(origin):
    panel = replace(make_panel(np.arange(12)), ids=("x", "y"), bounds=np.array([0, 5, 12]))
    with pytest.raises(JaxtsError, match="inside one series"):
        format_prompt(panel, origin, 4)
