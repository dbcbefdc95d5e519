"""What the stages of reading share."""

from dataclasses import dataclass, field
from typing import Any

from jaxts.data.conventions import NO_CONVENTIONS, Conventions
from jaxts.data.readers.options import ReadOptions


@dataclass
class ReadContext:
    """The state of reading one table.

    Attributes:
        options: What the user says of the table.
        previous: The conventions of an earlier table, which settle what this one leaves open.
        conventions: The decisions so far.
        notes: What was skipped, merged or assumed so far, for the user.
    """

    options: ReadOptions
    previous: Conventions = NO_CONVENTIONS
    conventions: Conventions = NO_CONVENTIONS
    notes: list[str] = field(default_factory=list)

    def add_note(self, note: str) -> None:
        """Tell the user of something that was skipped, merged or assumed."""
        self.notes.append(note)

    def record(self, **decisions: Any) -> None:
        """Set some fields of `conventions`."""
        self.conventions = self.conventions.model_copy(update=decisions)

    def update_options(self, **options: Any) -> None:
        """Set some `options` for the later stages."""
        self.options = self.options.model_copy(update=options)
