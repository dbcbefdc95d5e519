"""Times whole commands, one at a time. They read ETTh1, ILI and BasicMotions under `JAXTS_DATA`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import ROOT_DIRECTORY
from benchmarks.gpu_checks.command_runner import COMMAND_TIMEOUT_SECONDS, run_command
from benchmarks.gpu_checks.recording import Record
from jaxts.benchmarks.mock_backbones import write_mock_gpt2

_RECIPE = "scinet/etth1_24"


def time_commands(prefixes: tuple[str, ...]) -> Iterator[Record]:
    """Yield the cold and warm seconds of each command whose name starts with one of `prefixes`.

    "export" reads the run that "train" writes, so it cannot be selected alone.
    """
    data_directory = Path(os.environ["JAXTS_DATA"]).absolute()
    motions_directory = data_directory / "classification" / "BasicMotions"
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        train_directory = directory / "train" / "warm"
        commands: dict[str, list[object]] = {
            "train": ["train", _RECIPE],
            "forecast": ["forecast", data_directory / "forecasting" / "ETTh1.csv", "--horizon=24"],
            "sweep_1_seed": ["sweep", _write_sweep(directory, seed_count=1)],
            "sweep_16_seeds": ["sweep", _write_sweep(directory, seed_count=16)],
            "embed_ili": _prepare_embed_command("timecma/ili_24", directory),
            "classify": ["classify", *(motions_directory / f"BasicMotions_{part}.ts" for part in ("TRAIN", "TEST"))],
            "export": ["export", train_directory],
        }
        for name, arguments in commands.items():
            if not name.startswith(prefixes):
                continue
            record: Record = {"command": name}
            try:
                record |= _time_cold_and_warm(arguments, directory / name)
                if name == "export":
                    record |= _call_export(train_directory, directory / name / "warm")
            except (subprocess.SubprocessError, OSError):
                traceback.print_exc()
                record["failed"] = True
            yield record


def time_full_embedding() -> Iterator[Record]:
    """Yield the cold seconds of `jaxts embed` on all of ETTh1's prompts, in the paper's style."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        arguments = _prepare_embed_command("timecma/paper/etth1_96", directory)
        yield {"command": "embed_etth1", "cold_s": run_command(arguments, directory / "cache")}


def _time_cold_and_warm(arguments: Sequence[object], directory: Path) -> Record:
    cache_directory = directory / "cache"
    record: Record = {}
    for phase in ("cold", "warm"):
        # A warm command reuses compiled programs, but must compute its embeddings again.
        shutil.rmtree(cache_directory / "embeddings", ignore_errors=True)
        output_options = [] if arguments[0] == "embed" else ["--out", directory / phase]
        record[f"{phase}_s"] = run_command([*arguments, *output_options], cache_directory)
    runs = [json.loads(path.read_bytes()) for path in sorted((directory / "warm").rglob("metrics.json"))]
    if runs:
        record["run_count"] = len(runs)
        record["step_count"] = sum(run["history"][-1]["step"] for run in runs if run.get("history"))
        record["first_run_scores"] = {
            name: score for name, score in runs[0].get("test", {}).items() if name in ("mse", "mae", "accuracy")
        }
    return record


def _write_sweep(directory: Path, seed_count: int) -> Path:
    path = directory / f"sweep_{seed_count}.yaml"
    path.write_text(json.dumps({"base": _RECIPE, "seeds": list(range(seed_count))}))
    return path


def _prepare_embed_command(recipe: str, directory: Path) -> list[object]:
    """Write a GPT-2 without weights under `directory`, and return the command that embeds `recipe` with it."""
    backbone_directory = directory / "gpt2"
    write_mock_gpt2(backbone_directory)
    return ["embed", recipe, f"model.prompt.backbone={backbone_directory}", "model.prompt.random_weights=true"]


def _call_export(run_directory: Path, export_path: Path) -> Record:
    command = [sys.executable, "-m", "benchmarks.gpu_checks.export_call", str(run_directory), str(export_path)]
    return json.loads(subprocess.check_output(command, cwd=ROOT_DIRECTORY, timeout=COMMAND_TIMEOUT_SECONDS))
