"""Chronos-2's forecasts, beside the package `chronos-forecasting`. The unit is one series.

Both sides get the series on the host and return quantiles there. PyTorch has them sorted by length, in batches of
`_TORCH_BATCH_SIZE`, which pad less than its default of 256.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxts.benchmarks.case import Case, Work
from jaxts.benchmarks.mock_chronos import write_mock_chronos

_HORIZON = 24
_TORCH_BATCH_SIZE = 16


@dataclass(frozen=True)
class ChronosWorkload:
    """`series_count` series, whose lengths are evenly spaced in their logarithm."""

    series_count: int
    min_length: int
    max_length: int

    def create_case(self, name: str) -> Case:
        """Return the case."""
        excluded_forms = ("compiled", "captured")  # The package's pipeline has neither.
        return Case(name, self.build_jaxts_work, self.build_torch_work, self.count_flops, excluded_forms=excluded_forms)

    def build_jaxts_work(self) -> Work:
        from jaxts.data.windows import DataSpec, PanelArrays, Windows
        from jaxts.models.chronos2 import Chronos2Config
        from jaxts.runtime.devices import create_single_device_mesh
        from jaxts.runtime.sharding import replicate_arrays
        from jaxts.tasks.forecasting.inference import Inference

        spec = DataSpec(self.min_length, _HORIZON, 1)
        directory = tempfile.TemporaryDirectory()
        model = Chronos2Config(checkpoint=_write_checkpoint(directory.name), context=self.max_length)
        variables = replicate_arrays(model.load_pretrained_variables(spec), create_single_device_mesh())
        values = np.concatenate([np.pad(series, (0, _HORIZON)) for series in self._generate_series()])[:, None]
        rows = PanelArrays(values, np.isfinite(values), np.arange(len(values), dtype=np.int32), None, None, None)
        bounds = np.r_[0, (self._lengths + _HORIZON).cumsum()]
        windows = Windows(bounds[1:] - _HORIZON, bounds)
        inference = Inference(model, spec)
        # The model reads its sizes from the directory, which must live as long as the work.
        return Work(lambda: (inference.compute_outputs(variables, rows, windows), directory), self.series_count)

    def build_torch_work(self, use_compile: bool) -> Work:
        import torch
        from chronos import Chronos2Pipeline

        with tempfile.TemporaryDirectory() as directory:
            device = "cuda" if torch.cuda.is_available() else "cpu"
            pipeline = Chronos2Pipeline.from_pretrained(_write_checkpoint(directory), device_map=device)
        series = self._generate_series()
        return Work(lambda: pipeline.predict(series, _HORIZON, _TORCH_BATCH_SIZE), self.series_count)

    def count_flops(self) -> float:
        """A row alone needs 13 square matrices in a block. The last needs only the keys and values of the context."""
        from jaxts.models.chronos2 import Architecture

        sizes = Architecture()
        future_count = -(-_HORIZON // sizes.patch)
        token_counts = -(-self._lengths // sizes.patch) + 1 + future_count
        full_block = token_counts * (26 * sizes.width**2 + 4 * sizes.width * token_counts)
        last_block = (4 * token_counts + 22 * future_count) * sizes.width**2
        embedding = 2 * token_counts * sizes.width * sizes.feedforward
        return float(np.mean((sizes.layers - 1) * full_block + last_block + embedding))

    @property
    def _lengths(self) -> np.ndarray:
        return np.geomspace(self.min_length, self.max_length, self.series_count).round().astype(int)

    def _generate_series(self) -> list[np.ndarray]:
        generator = np.random.default_rng(0)
        return [generator.standard_normal(int(length), np.float32).cumsum() for length in self._lengths]


def _write_checkpoint(directory: str) -> str:
    from jaxts.models.chronos2 import Architecture

    return str(write_mock_chronos(Path(directory), Architecture()))


CASES = [
    ChronosWorkload(32, 512, 512).create_case("chronos2/predict/equal"),
    ChronosWorkload(64, 32, 1024).create_case("chronos2/predict/mixed"),
]
