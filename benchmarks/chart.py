"""Draws the JSON file of `jaxts benchmark`: `python -m benchmarks.chart FILE docs/speed.png`."""

import json
from pathlib import Path

import typer

from jaxts.benchmarks.chart import render_chart


def main(results_path: Path, image_path: Path) -> None:
    """Write a bar chart of the ratios in RESULTS_PATH to IMAGE_PATH, as a PNG."""
    image_path.write_bytes(render_chart(json.loads(results_path.read_bytes())))


if __name__ == "__main__":
    typer.run(main)
