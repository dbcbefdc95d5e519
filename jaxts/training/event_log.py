"""Scalars for TensorBoard."""

import io
import time
from pathlib import Path
from typing import Any

from jaxts.runtime.paths import is_remote


class EventLog:
    """One event file in `directory`, which makes TensorBoard drop what an interrupted run wrote after `first_step`."""

    def __init__(self, directory: Path, first_step: int) -> None:
        # Files are read in the order of their names, and a quick resume must not replace the last one.
        self._path = directory / f"events.out.tfevents.{int(time.time())}.jaxts.{first_step:012}"
        self._first_step = first_step
        self._content = io.BytesIO()

    def write_scalars(self, step: int, scalars: dict[str, float]) -> None:
        """Append `scalars`, by tag, at `step`."""
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        written_size = self._content.tell()
        events: list[dict[str, Any]] = []
        if not written_size:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            events.append({"file_version": "brain.Event:2"})
            events.append({"step": self._first_step + 1, "session_log": SessionLog(status=SessionLog.START)})
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        events.append({"step": step, "summary": {"value": values}})
        for event in events:
            RecordWriter(self._content).write(Event(wall_time=time.time(), **event).SerializeToString())
        can_append = not is_remote(self._path)
        with self._path.open("ab" if can_append else "wb") as file:
            file.write(self._content.getbuffer()[written_size if can_append else 0 :].tobytes())
