"""Counting what a program that was compiled for a GPU does, from the text of its optimized HLO."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "collective-permute")
_LAUNCHES = {"fusion", "fusion-done", "custom-call", "copy", "sort", *_COLLECTIVES}
_LAUNCHES |= {f"{name}-start" for name in _COLLECTIVES}
_COLLECTIVE_RESULTS = {*_COLLECTIVES, *(f"{name}-done" for name in _COLLECTIVES)}
_CALLED_COMPUTATIONS = {
    "while": r"body=(\S+)",
    "call": r"(?:to_apply|calls)=(\S+)",
    "conditional": r"_computations?=(\{[^}]*\}|\S+)",
}


class Instruction(NamedTuple):
    """An HLO instruction, and how often one call of the program executes it."""

    name: str
    result_type: str
    opcode: str
    attributes: str
    execution_count: int

    @property
    def is_launch(self) -> bool:
        """Whether the instruction launches a kernel."""
        return self.opcode in _LAUNCHES

    @property
    def is_in_place(self) -> bool:
        """Whether the instruction only updates a slice of its result."""
        return "dynamic_update_slice" in self.name.replace("-", "_")

    @property
    def result_bytes(self) -> int:
        """The size of all arrays in the result."""
        arrays = re.findall(r"\b(?:pred|[a-z]+?(\d+)\w*)\[([\d,]*)\]", self.result_type)
        return sum(math.prod(map(int, re.findall(r"\d+", shape))) * int(bits or 8) // 8 for bits, shape in arrays)


class ProgramCounts(NamedTuple):
    """The work of one device.

    Attributes:
        kernel_count: The number of kernel launches.
        bytes_written: The size of their results, without updates of a slice in place.
        dynamic_loop_count: The loops and branches whose condition the host must read. Their bodies count once.
        peak_memory_bytes: The arguments, results and temporary buffers of the program.
        collective_bytes: The size of the results of collectives.
    """

    kernel_count: int
    bytes_written: int
    dynamic_loop_count: int
    peak_memory_bytes: int
    collective_bytes: int


def count_program(compiled: Any, step_count: int = 1) -> ProgramCounts:
    """Return the counts of a `compiled` function. It takes `step_count` steps, and the work is given for one."""
    instructions = list(iterate_instructions(compiled.as_text()))
    launches = [instruction for instruction in instructions if instruction.is_launch]

    def sum_bytes(selected: Iterator[Instruction]) -> int:
        return sum(launch.result_bytes * launch.execution_count for launch in selected) // step_count

    memory = compiled.memory_analysis()
    buffer_bytes = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
    return ProgramCounts(
        kernel_count=round(sum(launch.execution_count for launch in launches) / step_count),
        bytes_written=sum_bytes(launch for launch in launches if not launch.is_in_place),
        dynamic_loop_count=sum(map(_has_dynamic_condition, instructions)),
        peak_memory_bytes=buffer_bytes - memory.alias_size_in_bytes,
        collective_bytes=sum_bytes(
            instruction for instruction in instructions if instruction.opcode in _COLLECTIVE_RESULTS
        ),
    )


def iterate_instructions(hlo_text: str) -> Iterator[Instruction]:
    """Yield the instructions of the entry computation of `hlo_text`, and those of its loops, branches and calls."""
    computations: dict[str, list[tuple[str, ...]]] = {}
    entry_name = ""
    for line in hlo_text.splitlines():
        if header := re.match(r"(ENTRY )?(%\S+) \(", line):
            current = computations[header[2]] = []
            entry_name = header[2] if header[1] else entry_name
        elif fields := re.match(r"\s+(?:ROOT )?(%\S+) = (.+?) ([a-z][a-z-]*)\((.*)", line):
            current.append(fields.groups())

    def visit_computation(computation_name: str, execution_count: int) -> Iterator[Instruction]:
        for name, result_type, opcode, attributes in computations[computation_name]:
            yield Instruction(name, result_type, opcode, attributes, execution_count)
            if opcode in _CALLED_COMPUTATIONS:
                trip_count = _get_trip_count(attributes) or 1
                for called_name in re.findall(
                    r"%[\w.-]+", " ".join(re.findall(_CALLED_COMPUTATIONS[opcode], attributes))
                ):
                    yield from visit_computation(called_name, execution_count * trip_count)

    yield from visit_computation(entry_name, 1)


def _get_trip_count(attributes: str) -> int | None:
    match = re.search(r'"known_trip_count":\{"n":"(\d+)"', attributes)
    return int(match[1]) if match else None


def _has_dynamic_condition(instruction: Instruction) -> bool:
    is_dynamic_loop = instruction.opcode == "while" and not _get_trip_count(instruction.attributes)
    return is_dynamic_loop or instruction.opcode == "conditional"
