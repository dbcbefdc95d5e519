"""Training progress on disk or in a bucket. Every device holds all of it, so process 0 writes and reads for all."""

import sys
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxts.errors import JaxtsError
from jaxts.models.variables import flatten_by_path, select_mutable_collections
from jaxts.runtime import distributed
from jaxts.runtime.array_storage import create_multiprocessing_options
from jaxts.training.checkpoint_migration import migrate_format_1
from jaxts.training.flattening import ParameterFlattener
from jaxts.training.progress import BestEpoch, TrainingProgress
from jaxts.training.throughput import StepTimes

FORMAT = 2


class Checkpoints:
    """The two newest checkpoints in `directory`. The oldest is removed only once a third is complete.

    Arrays are stored under their paths, so the format does not depend on how `flattener` joins them.
    """

    def __init__(self, directory: Path, flattener: ParameterFlattener) -> None:
        self._directory = directory.absolute()
        self._flattener = flattener
        self._pending_write: Future | None = None

    def save(self, progress: TrainingProgress, waits: bool = True) -> None:
        """Write `progress`, unless its step is the newest checkpoint's.

        Args:
            progress: It is copied to the host before this returns.
            waits: Whether to wait for the write. If not, it overlaps with training until the next call.

        Raises:
            JaxtsError: If this write or the previous one fails. Earlier checkpoints stay intact.
        """

        def start_write() -> None:
            self.wait_for_write()
            arrays = jax.tree.map(np.array, _name_arrays(self._get_arrays(progress)))
            executor = ThreadPoolExecutor(1)
            step = int(progress.state.train.step)
            self._pending_write = executor.submit(self._write, step, arrays, _describe_progress(progress))
            executor.shutdown(wait=False)
            if waits:
                self.wait_for_write()

        distributed.run_on_primary(start_write)

    def wait_for_write(self) -> None:
        """Wait until this process has no write in progress, and raise its error if it failed."""
        pending_write = self._pending_write
        self._pending_write = None
        if pending_write:
            pending_write.result()

    def restore(self, template: TrainingProgress) -> TrainingProgress | None:
        """Return the newest intact checkpoint in NumPy, in the structure of `template`, or None if there is none.

        Its best variables have only the parameters and the mutable collections.

        Raises:
            JaxtsError: If every checkpoint is damaged, or the newest is of another model, optimizer or format.
        """
        if not distributed.run_on_primary(lambda: self._directory.exists() and bool(self._manager.all_steps())):
            return None
        arrays = self._get_arrays(template)

        def read_newest() -> dict[str, Any]:
            nonlocal arrays
            arrays, metadata = self._convert(*self._read_newest(), arrays)
            return metadata

        metadata = distributed.run_on_primary(read_newest)
        arrays = distributed.broadcast_arrays(arrays)
        return TrainingProgress(
            self._flattener.flatten_like(arrays["state"], template.state),
            BestEpoch(metadata["best_epoch"], float(metadata["best_score"]), arrays["best"]),
            metadata["epochs"],
            StepTimes(**metadata["times"]),
        )

    @cached_property
    def _manager(self) -> Any:
        import orbax.checkpoint as ocp

        self._directory.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            create=False,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            multiprocessing_options=create_multiprocessing_options(),
        )
        return ocp.CheckpointManager(self._directory, options=options)

    def _get_arrays(self, progress: TrainingProgress) -> dict[str, Any]:
        best_variables = progress.best.variables
        return {
            "state": self._flattener.unflatten_all(jax.tree.map(np.asarray, progress.state)),
            "best": select_mutable_collections(best_variables) | {"params": best_variables["params"]},
        }

    def _write(self, step: int, arrays: dict[str, np.ndarray], metadata: dict[str, Any]) -> None:
        import orbax.checkpoint as ocp

        if self._manager.latest_step() == step:
            return
        metadata = {"format": FORMAT, "checksum": _compute_checksum(arrays)} | metadata
        items = ocp.args.Composite(state=ocp.args.StandardSave(arrays), history=ocp.args.JsonSave(metadata))
        try:
            self._manager.save(step, args=items, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports a failed write as a ValueError.
            raise JaxtsError(
                f"The checkpoint of step {step:,} cannot be written to {self._directory}. Check the disk's free space "
                "and permissions, then run the command again. Earlier checkpoints are intact."
            ) from error

    def _read_newest(self) -> tuple[dict[str, Any], dict[str, Any]]:
        steps = sorted(self._manager.all_steps(), reverse=True)
        for index, step in enumerate(steps):
            if checkpoint := self._read(step):
                for damaged_step in steps[:index]:
                    message = f"The checkpoint of step {damaged_step:,} is damaged, so an earlier one is used."
                    print(message, file=sys.stderr)
                    self._manager.delete(damaged_step)
                return checkpoint
        raise JaxtsError(
            f"No checkpoint in {self._directory} can be read. Restore one from a copy, or remove it to start again."
        )

    def _read(self, step: int) -> tuple[dict[str, Any], dict[str, Any]] | None:
        import orbax.checkpoint as ocp

        items = ocp.args.Composite(state=ocp.args.StandardRestore(), history=ocp.args.JsonRestore())
        try:
            checkpoint = self._manager.restore(step, args=items)
            arrays = dict(checkpoint["state"])
            metadata = dict(checkpoint["history"])
        except Exception:  # Orbax reports a damaged file as a bare Exception.
            return None
        is_intact = "epochs" in metadata and metadata.get("checksum") in (None, _compute_checksum(arrays))
        return (arrays, metadata) if is_intact else None

    def _convert(self, stored_arrays: Any, metadata: dict[str, Any], template: Any) -> tuple[Any, dict[str, Any]]:
        """Return the stored arrays in the structure of `template`, and the metadata in the current format."""
        stored_format = metadata.get("format", 1)
        if stored_format > FORMAT:
            raise JaxtsError(
                f"The checkpoint in {self._directory} has format {stored_format}, and this jaxts reads up to {FORMAT}. "
                "Upgrade jaxts."
            )
        if stored_format == 1:
            migrated_arrays, metadata = migrate_format_1(stored_arrays, metadata, template["state"])
            stored_arrays = _name_arrays(migrated_arrays)
        expected_arrays = _name_arrays(template)
        for path in expected_arrays | stored_arrays:
            shapes = [np.shape(arrays[path]) if path in arrays else None for arrays in (stored_arrays, expected_arrays)]
            if shapes[0] != shapes[1]:
                raise JaxtsError(
                    f"The checkpoint in {self._directory} is of another model or optimizer: its {path} has shape "
                    f"{shapes[0]}; expected {shapes[1]}. Train into a new directory."
                )
        leaves = [np.asarray(stored_arrays.get(path, array), array.dtype) for path, array in _list_arrays(template)]
        return jax.tree.unflatten(jax.tree.structure(template), leaves), metadata


def _describe_progress(progress: TrainingProgress) -> dict[str, Any]:
    return {
        "epochs": list(progress.history),
        "best_epoch": progress.best.epoch,
        "best_score": repr(progress.best.score),  # JSON has no infinity.
        "times": asdict(progress.times),
    }


def _list_arrays(tree: Any) -> list[tuple[str, np.ndarray]]:
    return [(path, np.asarray(array)) for path, array in flatten_by_path(tree, separator=".").items()]


def _name_arrays(tree: Any) -> dict[str, np.ndarray]:
    """Orbax cannot store an empty array."""
    return {path: array for path, array in _list_arrays(tree) if array.size}


def _compute_checksum(tree: Any) -> int:
    """Orbax checks its index, but not the numbers themselves."""
    return zlib.crc32(np.array([zlib.crc32(np.asarray(leaf).tobytes()) for leaf in jax.tree.leaves(tree)], "<u4").data)
