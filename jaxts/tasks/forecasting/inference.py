"""A fitted module's outputs for any windows, on one device."""

import numpy as np
from jaxtyping import Int64

from jaxts.data.windows import DataSpec, PanelArrays, Windows
from jaxts.evaluation.evaluator import Evaluator, Outputs, choose_layout
from jaxts.models.distributions import get_head
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import Variables
from jaxts.runtime.devices import create_single_device_mesh

_LENGTH_MULTIPLE = 16
# Another input length is compiled only if it spares this many steps of padding.
_MIN_SPARED_STEPS = 2**13


class Inference:
    """Applies the module of `model`, and keeps a compiled program for each number and length of windows."""

    def __init__(self, model: ModelConfig, spec: DataSpec) -> None:
        self._model = model
        self._spec = spec
        self._requirements = model.get_requirements(spec)
        self._evaluators: dict[tuple[int, int], Evaluator] = {}

    def compute_outputs(self, variables: Variables, rows: PanelArrays, windows: Windows) -> Outputs:
        """Return the outputs for `windows`. A module that reads any length gets short series in calls of their own."""
        lengths = np.full(len(windows), self._requirements.input_length)
        if self._requirements.is_general:
            history_lengths = windows.origins - windows.bounds[windows.series]
            lengths = np.minimum(lengths, choose_padded_lengths(history_lengths))
        outputs = []
        for length, count in zip(*np.unique(lengths, return_counts=True), strict=True):
            evaluator = self._get_evaluator(int(count), int(length))
            outputs.append(evaluator.forecast(variables, rows, windows.select(np.flatnonzero(lengths == length))))
        return np.concatenate(outputs)[lengths.argsort(stable=True).argsort()]

    def _get_evaluator(self, window_count: int, input_length: int) -> Evaluator:
        key = window_count, input_length
        if key not in self._evaluators:
            spec = self._spec
            hints = self._requirements.cpu_hints
            max_size = hints.max_prediction_size * self._requirements.input_length // input_length
            window_size = (input_length + spec.horizon) * spec.channels
            hints = hints._replace(max_prediction_size=max_size)
            layout = choose_layout(create_single_device_mesh(), window_count, window_size, hints)
            module = self._model.build_module(spec)
            self._evaluators[key] = Evaluator(module, input_length, spec.horizon, layout, get_head(self._model))
        return self._evaluators[key]


def choose_padded_lengths(lengths: Int64[np.ndarray, " windows"]) -> Int64[np.ndarray, " windows"]:
    """Round `lengths` up to a few values, each time adding the one that spares the most padding."""
    candidates, indices, counts = np.unique(
        _LENGTH_MULTIPLE * -(-lengths // _LENGTH_MULTIPLE), return_inverse=True, return_counts=True
    )
    padded_lengths = np.full(len(candidates), candidates[-1])
    while True:
        group_starts = np.searchsorted(padded_lengths, padded_lengths)
        shorter_counts = counts.cumsum() - (counts.cumsum() - counts)[group_starts]
        spared_steps = shorter_counts * (padded_lengths - candidates)
        best = spared_steps.argmax()
        if spared_steps[best] < _MIN_SPARED_STEPS:
            return padded_lengths[indices]
        padded_lengths[group_starts[best] : best + 1] = candidates[best]
