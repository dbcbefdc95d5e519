"""Sweeps: variants in, tables out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxts.reports.sweeps import formats
from jaxts.reports.sweeps.comparison import Comparison
from jaxts.runtime.devices import configure_jax
from jaxts.runtime.paths import as_path
from jaxts.sweeps.config import load_sweep
from jaxts.sweeps.execution import run_sweep

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sweep:
    """From `sweep`. Printing it shows the table. `jaxts.load` opens any of the folders in `results`."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def __repr__(self) -> str:
        return self.markdown()

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run, as in `results.csv`."""
        return self._comparison.results.copy()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each variant and baseline, as in `table.csv`."""
        return self._comparison.table.copy()

    def markdown(self) -> str:
        return formats.format_markdown(self._comparison)

    def latex(self) -> str:
        return formats.format_latex(self._comparison)

    def plot(self) -> "Figure":
        from jaxts.reports.sweeps.plot import plot_comparison

        return plot_comparison(self._comparison)


def sweep(
    config: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    verbose: bool = False,
) -> Sweep:
    """Run every variant with every seed, but for those that the folder `out` already holds, and compare them.

    Args:
        config: A YAML file, a shipped sweep's name, or such a file's keys: `base`, `seeds`, and `variants` or `grid`.
        overrides: Settings for every run, such as `{"train.epochs": 3}`.
    """
    settings = load_sweep(config, overrides)
    configure_jax()
    return Sweep(run_sweep(settings, as_path(out), quiet=not verbose))
