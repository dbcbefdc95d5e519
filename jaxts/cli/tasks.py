"""Commands that classify, detect anomalies and encode."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jaxts.cli.experiments import run_and_print
from jaxts.cli.options import (
    Out,
    Overrides,
    Run,
    TrustCode,
    default_folder,
    option,
    reads_tables,
    spans_processes,
    start,
)
from jaxts.errors import JaxtsError
from jaxts.runtime.paths import require_writable

Label = Annotated[str | None, option("The column of labels, if it is not called label.")]


@spans_processes
@reads_tables
def classify(
    reading: dict[str, Any],
    processes: dict[str, Any],
    train: Annotated[str, typer.Argument(help="Labelled series: a .ts file, or a long table.")],
    test: Annotated[str, typer.Argument(help="The series to classify. Any labels only score the result.")],
    overrides: Overrides = None,
    model: Annotated[str, typer.Option(help="btsf; or for events at any times, lstm, tlstm1 or tlstm3.")] = "btsf",
    label: Label = None,
    out: Out = None,
) -> None:
    """Learn the classes of whole series, and classify others."""
    from jaxts.runs.config import build_config

    start(processes)
    data = {"source": train, "test": test, "label": label} | reading
    run_and_print(build_config("classify", model, overrides or (), data), out, default_folder(train))


@spans_processes
@reads_tables
def detect(
    reading: dict[str, Any],
    processes: dict[str, Any],
    train: Annotated[str, typer.Argument(help="A table of mostly normal rows.")],
    test: Annotated[str, typer.Argument(help="The rows to score. Any labels only judge the result.")],
    overrides: Overrides = None,
    label: Label = None,
    out: Out = None,
) -> None:
    """Learn what is normal, and give each test row an anomaly score and a flag."""
    from jaxts.runs.config import build_config

    start(processes)
    data = {"source": train, "test": test, "label": label} | reading
    run_and_print(build_config("detect", "btsf", overrides or (), data), out, default_folder(train))


@reads_tables
def encode(
    reading: dict[str, Any],
    run: Run,
    data: Annotated[str, typer.Argument(help="A file like the one that the model was fitted to.")],
    out: Annotated[Path | None, option("The CSV or .parquet file to write; by default standard output.")] = None,
    every: Annotated[int, typer.Option(min=1, help="Encode only every so many rows or series.")] = 1,
    trust_code: TrustCode = False,
) -> None:
    """Write a saved BTSF encoder's features: of each series for a classifier, and otherwise of each row."""
    from jaxts.reports.tables import is_feature_file, write_features
    from jaxts.runs.saved_models import load_predictor
    from jaxts.runtime.devices import configure_jax

    if out and out.is_file() and out.stat().st_size and not is_feature_file(out):
        raise JaxtsError(f"{out} exists and is not a table of features, so it would be lost. Choose another --out.")
    if out:
        require_writable(out)
    configure_jax()
    model: Any = load_predictor(run, trust_code)
    content = model.read_data(data, reading)
    write_features(model.encode(content, every), out)
