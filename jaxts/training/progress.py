"""All that a run needs to resume."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jaxts.models.variables import Variables
from jaxts.training.state import LoopState
from jaxts.training.throughput import StepTimes

History = list[dict[str, float]]
"""A record for each epoch."""


class BestEpoch(NamedTuple):
    """The epoch with the lowest validation score so far, with that score and its variables, on the host."""

    epoch: int
    score: float
    variables: Variables


@dataclass
class TrainingProgress:
    """The state on the devices, and what the loop keeps on the host."""

    state: LoopState
    best: BestEpoch
    history: History = field(default_factory=list)
    times: StepTimes = field(default_factory=StepTimes)
