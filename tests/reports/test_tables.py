import pandas as pd
import pytest

from jaxts.reports.tables import is_feature_file, to_csv, write_features


@pytest.mark.parametrize(
    ("name", "expected"), [("=A1", "'=A1"), (" @sum", "' @sum"), ("-x", "'-x"), ("-1.5", "-1.5"), ("a=b", "a=b")]
)
def test_csv_escapes_formulas_but_not_numbers(name, expected):
    assert to_csv(pd.DataFrame({"unique_id": [name]})) == f"unique_id\n{expected}\n"


@pytest.mark.parametrize("file_name", ["table.csv", "table.parquet"])
@pytest.mark.parametrize(("column", "expected"), [("f0", True), ("sales", False)])
def test_feature_file_is_recognized_by_its_columns(file_name, column, expected, tmp_path):
    write_features(pd.DataFrame({"unique_id": ["a"], column: [1.5]}), tmp_path / file_name)
    assert is_feature_file(tmp_path / file_name) == expected
