import pytest

from jaxts.cli.output import print_evaluation
from jaxts.reports.planner_tables import format_planner_table


@pytest.fixture
def metrics():
    """Those of an evaluation with two targets, which has no overall MAE."""
    overall = {"mae": None, "relative_bias": -0.22, "mase": 0.75, "coverage_80": 0.79, "coverage_95": 0.94}
    return {
        "model": "linear",
        "test": {"mse": 1.0, "mae": 1.0, "windows": 5},
        "baselines": {"seasonal_naive": {"test": {"mse": 2.0, "mae": 0.8}}},
        "coverage": {"80": 0.79, "95": 0.94},
        "data": {"notes": []},
        "planner": {
            "unscaled_series": 3,
            "overall": overall,
            "baselines": {"seasonal_naive": {"mae": None, "relative_bias": 0.01, "mase": 1.0}},
            "by_target": {"target": ["[bold]revenue", "units"], "mae": [123456.7, 0.012345678]},
        },
    }


def test_overall_table_omits_empty_columns_and_undefined_cells(metrics):
    headings, rows = format_planner_table(metrics, "overall")
    assert headings == ["", "bias %", "MASE", "in 80%", "in 95%"]
    assert rows == [["linear", "-22.0%", "0.750", "79.0%", "94.0%"], ["seasonal naive", "+1.0%", "1.000", "", ""]]


def test_scores_in_units_keep_significant_digits(metrics):
    assert format_planner_table(metrics, "target")[1] == [["[bold]revenue", "123,457"], ["units", "0.01235"]]


@pytest.mark.parametrize(
    "expected",
    [
        "-22.0%",
        "[bold]revenue",
        "leave out 3 series",
        "MSE is 50.0% below the best baseline's (seasonal naive)",
        "MAE is 25.0% above the best baseline's (seasonal naive)",
    ],
)
def test_printed_evaluation_includes(expected, metrics, capsys):
    print_evaluation(metrics)
    assert expected in capsys.readouterr().out
