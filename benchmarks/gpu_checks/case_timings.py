"""Times the benchmark cases beside every form of PyTorch, and profiles the jaxts side."""

import os
from collections.abc import Iterator, Sequence
from unittest.mock import patch

from benchmarks.gpu_checks.recording import Record
from jaxts.benchmarks.case import Case
from jaxts.benchmarks.cases import find_cases
from jaxts.benchmarks.harness import TimingOptions, measure_cases
from jaxts.benchmarks.machine import measure_machine

_ROUND_COUNT = 3
# There are more processes than cores, so thread pools would only compete.
_SINGLE_THREADED = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}


def time_cases(prefixes: tuple[str, ...], compile_seconds: float, is_cold: bool) -> Iterator[Record]:
    """Yield the result of each case that starts with one of `prefixes`.

    Args:
        prefixes: Prefixes of the cases' names.
        compile_seconds: The timeout for the first call under `torch.compile`.
        is_cold: Select the cases that time a whole process, instead of all the others.
    """
    cases = [case for case in find_cases(prefixes) if case.is_cold == is_cold]
    machine = measure_machine()
    options = TimingOptions(_ROUND_COUNT, compile_seconds, together=True, gpu=bool(machine.torch_accelerator))
    with patch.dict(os.environ, {} if is_cold else _SINGLE_THREADED):
        for group in group_cases(cases):
            for result in measure_cases(group, options, machine.peak_flops):
                yield result | {"peak_flops": machine.peak_flops, "failed": "ratio" not in result}


def group_cases(cases: Sequence[Case]) -> list[list[Case]]:
    """Split `cases` into groups sized for 128 GB on the host and 80 GB on the GPU, training first."""
    training_cases = [case for case in cases if "/train/" in case.name]
    # PyTorch encodes all series in one batch, so one activation is about 2 GB in each of its processes.
    encoding_cases = [case for case in cases if "/encode/" in case.name]
    language_cases = [case for case in cases if case.uses_float16]
    other_cases = [case for case in cases if case not in training_cases + encoding_cases + language_cases]
    groups = [training_cases, language_cases, other_cases, *([case] for case in encoding_cases)]
    return [group for group in groups if group]
