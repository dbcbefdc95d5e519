"""A benchmark case, and the work that each of its sides times."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

ACCELERATOR_STEPS = 8
"""On an accelerator, a timing of jaxts has this many times the training steps, and PyTorch's at least this many."""


class Validation(NamedTuple):
    """The validation `loss` of an epoch, and the `time.time()` at which it was known."""

    timestamp: float
    loss: float


@dataclass(frozen=True)
class Work:
    """One blocking call, `run`, that does `units` units of work, such as training steps or prompts.

    Attributes:
        capture: Records the same PyTorch work in a CUDA graph, and returns the work that replays the graph.
        profile_work: A shorter call for the profiler, where `run` launches too many kernels to trace.
        history: The list to which a whole training run appends each epoch's validation.
    """

    run: Callable[[], object]
    units: int
    capture: "Callable[[], Work] | None" = None
    profile_work: "Work | None" = None
    history: list[Validation] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Case:
    """The same job in both frameworks.

    Attributes:
        name: The name by which a prefix selects the case.
        build_jaxts_work: Builds the jaxts side.
        build_torch_work: Builds the PyTorch side. Its argument is whether to use `torch.compile`.
        count_flops: Returns the arithmetic that one unit of work needs.
        is_cold: Time one whole training run of a new process, with no warm-up.
        uses_float16: jaxts has float16 operands on a GPU, so PyTorch is timed in float16 there too.
        excluded_forms: The forms of PyTorch that cannot run the case, or that would only repeat another form.
        worker_arguments: The worker's module and its arguments before the side, for a case that is not in `CASES`.
    """

    name: str
    build_jaxts_work: Callable[[], Work]
    build_torch_work: Callable[[bool], Work]
    count_flops: Callable[[], float]
    is_cold: bool = False
    uses_float16: bool = False
    excluded_forms: tuple[str, ...] = ()
    worker_arguments: tuple[str, ...] = ()
