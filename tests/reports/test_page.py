"""Reports and plots of runs that release 0.4.0 stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxts

STORED = Path(__file__).parents[1] / "stored" / "format-1"


@pytest.fixture(scope="module")
def stored_model():
    return jaxts.load(STORED / "stores" / "run")


def test_plot_converts_half_widths_to_bounds(stored_model):
    forecast = pd.read_csv(STORED / "stores" / "run" / "forecast.csv")
    expected = forecast[forecast["unique_id"] == forecast["unique_id"][0]][["lo-80", "hi-80"]]
    outline = stored_model.plot().axes[0].collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.unique(expected))


def test_report_is_written_without_planner_scores(stored_model, tmp_path):
    stored_model.save(tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "Standardized scores" in report
    assert "WAPE" not in report


def test_missing_planner_scores_are_explained(stored_model):
    with pytest.raises(jaxts.JaxtsError, match=r"0\.4\.0.*Repeat the run"):
        stored_model.scores(by="series")


def test_classifier_has_no_planner_scores():
    with pytest.raises(jaxts.JaxtsError, match="only to forecasters"):
        jaxts.load(STORED / "classify").scores(by="overall")
