"""Scripts for developers, each run as `python -m benchmarks.NAME`. `jaxts benchmark` is in `jaxts.benchmarks`."""

from pathlib import Path

ROOT_DIRECTORY = Path(__file__).parents[1]
