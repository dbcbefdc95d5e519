"""Commands that take a configuration."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from jaxts.cli.options import Out, Overrides, spans_processes, start
from jaxts.cli.output import print_run, print_sweep
from jaxts.errors import JaxtsError
from jaxts.runs.recipes import find_config, list_recipes

if TYPE_CHECKING:
    from jaxts.tasks.config import RunConfig

ConfigName = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a recipe such as scinet/etth1_24.")]


@spans_processes
def train(processes: dict[str, Any], config: ConfigName, overrides: Overrides = None, out: Out = None) -> None:
    """Run one experiment: train, score beside the baselines, forecast and write a report."""
    from jaxts.runs.config import load_config

    start(processes)
    run_and_print(load_config(config, overrides or ()), out, config_folder(config))


def config_folder(config: str) -> Path:
    return Path("runs", config if config in list_recipes() else Path(config).stem)


def run_and_print(config: "RunConfig", out: Path | None, default: Path, **inputs: Any) -> None:
    """Without `out`, a `default` folder that holds another run gives way to a numbered one."""
    import jax

    from jaxts.runs.execution import run_config

    outcome, folder = run_config(config, out or default, auto_increment_directory=out is None, **inputs)
    if jax.process_index() == 0:
        print_run(outcome.metrics, folder or default)


@spans_processes
def sweep(
    processes: dict[str, Any],
    config: Annotated[str, typer.Argument(help="A YAML file, or a shipped sweep such as sweeps/scinet_etth1.")],
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Run variants times seeds, and compare them in a table. Only runs that the folder lacks are trained."""
    import jax

    from jaxts.sweeps.config import load_sweep
    from jaxts.sweeps.execution import run_sweep

    start(processes)
    settings = load_sweep(config, overrides or ())
    # A recipe's own folder is where `train` puts it.
    suffix = "-seeds" if settings.base == str(find_config(config)) else ""
    folder = out or Path(f"{config_folder(config)}{suffix}")
    comparison = run_sweep(settings, folder)
    if jax.process_index() == 0:
        print_sweep(comparison, folder)
    if not any(run.status == "ok" for run in comparison.runs):
        raise JaxtsError(f"Every run failed. The first: {comparison.runs[0].error}")


@spans_processes
def embed(processes: dict[str, Any], config: ConfigName, overrides: Overrides = None) -> None:
    """Fill the embedding cache ahead of training."""
    from jaxts.runs.config import load_config
    from jaxts.runs.task_creation import create_task
    from jaxts.runtime import distributed
    from jaxts.runtime.paths import get_cache_directory
    from jaxts.tasks.forecasting.config import ForecastConfig
    from jaxts.tasks.forecasting.task import ForecastTask

    start(processes)
    settings = load_config(config, overrides or ())
    if not isinstance(settings, ForecastConfig):
        raise JaxtsError("Only forecasting models read embeddings. Run `jaxts train` directly.")
    with distributed.enable_collectives():
        windows = cast(ForecastTask, create_task(settings)).fill_embedding_cache()
        distributed.run_on_primary(
            lambda: print(f"The embeddings of {windows:,} windows are in {get_cache_directory()}.")
        )


def recipes() -> None:
    """List the shipped recipes."""
    print("\n".join(list_recipes()))
