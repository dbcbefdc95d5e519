"""Commands for other machines than this one."""

import json
from pathlib import Path
from typing import Annotated

import typer

from jaxts.cli.experiments import ConfigName
from jaxts.cli.options import Overrides, Quantiles, Run, TrustCode, UserModule, parse_quantiles
from jaxts.cli.output import print_check
from jaxts.runtime.paths import as_path


def check(
    config: ConfigName,
    overrides: Overrides = None,
    devices: Annotated[int, typer.Option(min=1, max=2**14, help="How many accelerators would train.")] = 8,
    target: Annotated[
        str | None,
        typer.Option("--compile", metavar="h100", help="Also compile for this GPU, and count. Needs the cuda extra."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Lower a run's step for TPU and CUDA, and estimate each device's memory and traffic. No accelerator is needed."""
    from jaxts.runs.check import check_config
    from jaxts.runs.config import load_config
    from jaxts.runtime.devices import configure_jax

    settings = load_config(config, overrides or ())
    configure_jax(uses_accelerators=target is None)
    found = check_config(settings, devices, target and target.lower())
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        print_check(found)


def export(
    run: Run,
    out: Annotated[
        Path | None, typer.Option(parser=as_path, metavar="FILE", help="By default model.jaxexport in the run.")
    ] = None,
    length: Annotated[
        int | None, typer.Option(min=1, max=100_000, help="For a classifier: the most steps of a series.")
    ] = None,
    quantiles: Quantiles = None,
    trust_code: TrustCode = False,
    module: UserModule = None,
) -> None:
    """Write a saved model as a jax.export file for CPU, CUDA and TPU, which runs without jaxts at any batch size."""
    from jaxts.runs.export import write_export
    from jaxts.runs.export_functions import build_export_function
    from jaxts.runs.saved_models import load_predictor
    from jaxts.runtime.devices import configure_jax

    configure_jax()
    path = out or run / "model.jaxexport"
    function = build_export_function(load_predictor(run, trust_code, module), length, parse_quantiles(quantiles))
    description = write_export(function, path)
    for name, each in (description["inputs"] | {"result": description["output"]}).items():
        print(f"{name:<11}[{', '.join(map(str, each['shape']))}]: {each['meaning']}")
    keywords = "".join(f", {name}={name}" for name in description["inputs"] if name != "values")
    print(f"\nWritten to {path}, and described in {path.name}.json. To use it:")
    print(f"jax.export.deserialize(bytearray(open({str(path)!r}, 'rb').read())).call(values{keywords})")
