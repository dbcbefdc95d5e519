"""The built-in cases. They use random weights and generated data, so they need no file and no network."""

from collections.abc import Sequence

from jaxts.benchmarks.case import Case
from jaxts.benchmarks.cases import bert, btsf, chronos2, events, gpt2, gpt4mts, scinet, scinet_run, timecma

CASES: list[Case] = [
    case
    for module in (scinet, scinet_run, timecma, gpt2, gpt4mts, bert, chronos2, btsf, events)
    for case in module.CASES
]


def find_cases(prefixes: Sequence[str]) -> list[Case]:
    """Return the cases whose names start with one of `prefixes`, or every case if there is no prefix."""
    return [case for case in CASES if not prefixes or case.name.startswith(tuple(prefixes))]
