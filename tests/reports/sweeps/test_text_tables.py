from pathlib import Path

from jaxts.reports.sweeps.comparison import Comparison
from jaxts.reports.sweeps.runs import RunRecord, Score
from jaxts.reports.sweeps.text_tables import iterate_tables


def make_run(variant, seed, auprc):
    scores = {"validation": {"auprc": 0.5}, "test": {"auprc": auprc}}
    metrics = scores | {"baselines": {"commonest": scores}}
    return RunRecord(Path(), variant, seed, "", {}, "ok", metrics)


def list_rows(runs, references=()):
    (table,) = iterate_tables(Comparison(runs, Score("classify", "auprc"), references))
    return table.rows


def test_reference_comes_first_and_supplies_the_baselines():
    rows = list_rows([make_run("a", 0, 0.7), make_run("b", 0, 0.6)], references=["b"])
    assert rows == [
        ["b", "1", "0.5000", "0.6000", "reference", "", ""],
        ["a", "1", "0.5000", "0.7000", "+0.1000", "", ""],
        ["commonest class (baseline)", "", "0.5000", "0.6000", "", "", ""],
    ]


def test_difference_uses_only_seeds_that_both_variants_have():
    rows = list_rows([make_run("a", 0, 0.6), make_run("b", 0, 0.7), make_run("b", 1, 0.9)])
    assert rows[1][3:5] == ["0.8000 ± 0.1414", "+0.1000"]
