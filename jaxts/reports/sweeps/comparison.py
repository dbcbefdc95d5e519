"""Each variant of a sweep beside its reference, paired by seed and by origin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxts.evaluation.significance import apply_holm_correction, compute_p_value, compute_t_interval
from jaxts.reports.score_tables import get_model_label
from jaxts.reports.sweeps.runs import RunRecord, Score

_SUMMARY_COLUMNS = ("block", "variant", "role", "runs", "failed", "validation", "test", "deviation")
_DIFFERENCE_COLUMNS = ("difference", "low", "high", "p", "p_holm")

type _RunPairs = list[tuple[RunRecord, RunRecord]]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `runs` of a sweep, compared by `score`.

    Attributes:
        references: The reference of a block is the first of its variants that is among these, or else its first.
        diagnostic_titles: The scalar diagnostics to tabulate.
    """

    runs: list[RunRecord]
    score: Score
    references: Sequence[str] = ()
    diagnostic_titles: Sequence[str] = ()

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each run."""
        frame = pd.DataFrame([run.build_row(self.score.task) for run in self.runs])
        return frame.astype(dict.fromkeys(["epochs", "best_epoch", "parameters"], "Int64"))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each variant and baseline. All of the sweep's tests are corrected as one family."""
        blocks = dict.fromkeys(run.block for run in self.runs)
        rows = [{"block": block} | row for block in blocks for row in self._iterate_block_rows(block)]
        table = pd.DataFrame(rows, columns=[*_SUMMARY_COLUMNS, *_DIFFERENCE_COLUMNS])
        return table.assign(p_holm=apply_holm_correction(table["p"].to_numpy(float)))

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """For each variant and each number of the `diagnostic_titles`, the mean over seeds and its interval."""
        finished_runs = [run for run in self.runs if run.status == "ok"]
        samples: dict[tuple[str, str, str], list[float]] = {}
        for title in self.diagnostic_titles:
            for run in finished_runs:
                for name, value in run.scalar_diagnostics.get(title, {}).items():
                    if isinstance(value, int | float):
                        samples.setdefault((title, run.variant, name), []).append(value)
        rows = [(*key, *compute_t_interval(np.array(values))) for key, values in samples.items()]
        return pd.DataFrame(rows, columns=["title", "variant", "name", "mean", "low", "high"])

    def _iterate_block_rows(self, block: str) -> Iterator[dict[str, Any]]:
        """Yield the row of the reference of `block`, then those of its other variants and its baselines."""
        runs_by_variant: dict[str, list[RunRecord]] = {}
        for run in self.runs:
            if run.block == block:
                runs_by_variant.setdefault(run.variant, []).append(run)
        first_variant = next(iter(runs_by_variant))
        reference = next((variant for variant in runs_by_variant if variant in self.references), first_variant)
        reference_runs = runs_by_variant.pop(reference)
        yield {"variant": reference, "role": "reference"} | self._summarize_runs(reference_runs)

        references_by_seed = {run.seed: run for run in self._select_scored(reference_runs)}
        for variant, runs in runs_by_variant.items():
            row = {"variant": variant, "role": "variant"} | self._summarize_runs(runs)
            paired_runs = [run for run in self._select_scored(runs) if run.seed in references_by_seed]
            if paired_runs:
                row |= self._compare_pairs([(run, references_by_seed[run.seed]) for run in paired_runs])
            yield row

        variant_runs = self._select_scored([run for runs in runs_by_variant.values() for run in runs])
        if baseline_runs := list(references_by_seed.values()) or variant_runs[:1]:
            yield from self._iterate_baseline_rows(baseline_runs)

    def _select_scored(self, runs: list[RunRecord]) -> list[RunRecord]:
        return [run for run in runs if np.isfinite(run.get_score("test", self.score))]

    def _summarize_runs(self, runs: list[RunRecord]) -> dict[str, Any]:
        scored_runs = self._select_scored(runs)
        validation_scores = pd.Series([run.get_score("validation", self.score) for run in scored_runs], dtype=float)
        test_scores = pd.Series([run.get_score("test", self.score) for run in scored_runs], dtype=float)
        return {
            "runs": len(scored_runs),
            "failed": sum(run.status != "ok" for run in runs),
            "validation": validation_scores.mean(),
            "test": test_scores.mean(),
            "deviation": test_scores.std(),
        }

    def _compare_pairs(self, pairs: _RunPairs) -> dict[str, float]:
        """Compare each run with the reference's run of the same seed."""
        scores = np.array([[run.get_score("test", self.score) for run in pair] for pair in pairs])
        difference, low, high = compute_t_interval(scores[:, 0] - scores[:, 1])
        return {"difference": difference, "low": low, "high": high, "p": self._compute_p_value(pairs)}

    def _compute_p_value(self, pairs: _RunPairs) -> float:
        """Return NaN unless the runs of each pair have losses on the same origins or series."""
        loss_differences = []
        for run, reference_run in pairs:
            losses = run.read_losses(self.score)
            reference_losses = reference_run.read_losses(self.score)
            if losses is None or reference_losses is None or not losses.index.equals(reference_losses.index):
                return np.nan
            loss_differences.append(losses - reference_losses)
        differences = pd.DataFrame(loss_differences)
        overlap = None
        if horizon := pairs[0][0].metrics["data"].get("horizon"):
            origin_stride = np.diff(differences.columns, append=np.inf).min()
            overlap = max(1, horizon / origin_stride)
        return compute_p_value(differences.to_numpy(), overlap)

    def _iterate_baseline_rows(self, runs: list[RunRecord]) -> Iterator[dict[str, Any]]:
        """Yield the mean scores of each baseline over `runs`."""
        for name in runs[0].metrics["baselines"]:
            row = {"variant": get_model_label(name), "role": "baseline", "runs": 0, "failed": 0}
            for part in ("validation", "test"):
                scores = [run.metrics["baselines"][name][part][self.score.key] for run in runs]
                row[part] = pd.Series(scores, dtype=float).mean()
            yield row
