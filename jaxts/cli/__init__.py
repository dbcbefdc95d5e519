"""The `jaxts` command: parse, call, print. Heavy imports wait inside each command, so that `--help` is quick."""

import sys
from collections.abc import Sequence

import typer

from jaxts.cli import benchmark, data, deployment, experiments, tables, tasks
from jaxts.errors import JaxtsError, format_error
from jaxts.runtime.process import configure_command_process

app = typer.Typer(
    help="Deep time-series models in JAX: forecast, classify and detect anomalies, beside baselines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    tables.forecast,
    tables.predict,
    tables.backtest,
    tables.evaluate,
    tables.inspect,
    tasks.classify,
    tasks.detect,
    tasks.encode,
    data.summarize,
    experiments.train,
    experiments.sweep,
    experiments.embed,
    deployment.check,
    deployment.export,
    benchmark.benchmark,
    experiments.recipes,
):
    app.command()(command)
app.add_typer(data.data, name="data")


def main(arguments: Sequence[str] | None = None) -> None:
    """A user's mistake ends with one message and exit status 2."""
    configure_command_process()
    try:
        app(arguments, prog_name="jaxts")
    except (JaxtsError, OSError) as error:
        print(f"Error: {format_error(error)}", file=sys.stderr)
        sys.exit(2)
