import io
import zipfile

import pandas as pd
import pytest

from jaxts.data.gdelt import TARGETS, sum_events
from tests.files import require_data_file


def format_record(event, day, code, mentions, state, fields=58, added=None):
    cells = [""] * fields
    shift = 2 * (fields == 61)
    cells[:2] = event, day
    cells[6] = '"QUOTED'
    cells[28] = code
    cells[31:34] = mentions, 1, mentions + 1
    cells[51 + shift : 53 + shift] = state[:2], state
    cells[59 if shift else 56] = added or day
    return "\t".join(map(str, cells)) + "\n"


def test_exports_are_summed_by_day_region_and_code(command, tmp_path):
    old = tmp_path / "old.CSV"
    new = tmp_path / "new.zip"
    old.write_text(
        format_record(1, 20200101, "01", 3, "USCA", 57)
        + format_record(2, 20200101, "01", 4, "USCA")
        + format_record(3, 20200101, "14", 9, "USCA")
    )
    with zipfile.ZipFile(new, "w") as archive:
        archive.writestr("new.CSV", format_record(4, 20200101, "19", 5, "", 61, 20200102120000))
    status, output, _ = command("data", "gdelt", old, new, old)
    assert status == 0
    assert pd.read_csv(io.StringIO(output)).to_numpy().tolist() == [
        ["2020-01-01", "USCA", 1, 7, 2, 9],
        ["2020-01-02", "USCA", 1, 0, 0, 0],
        ["2020-01-01", "unknown", 19, 5, 1, 6],
        ["2020-01-02", "unknown", 19, 0, 0, 0],
    ]
    assert command("data", "gdelt", old, "--region", "country", "--code", 14)[1].endswith("\n2020-01-01,US,14,9,1,10\n")
    assert "2020-01-02,unknown,19,5" in command("data", "gdelt", new, "--by-report")[1]
    old.write_text(old.read_text() + "5\t20200101\n")
    assert "Line 4 of old.CSV has 2" in command("data", "gdelt", old)[2]


@pytest.mark.parametrize("version", [1, 2])
def test_published_exports_lose_no_count(version):
    path = require_data_file(f"text/gdelt/export-v{version}-sample.CSV")
    records = [line.split("\t") for line in path.read_text().splitlines()]
    totals = [sum(int(record[field]) for record in records) for field in (31, 32, 33)]
    assert sum_events([path], codes=range(1, 21))[TARGETS].sum().tolist() == totals
