"""Trees of arrays in Orbax's format, written and read by one process."""

from pathlib import Path
from typing import Any

import jax
import numpy as np


def create_multiprocessing_options() -> Any:
    """Return the options with which Orbax waits for no other process."""
    import orbax.checkpoint as ocp

    process_index = jax.process_index()
    return ocp.options.MultiprocessingOptions(process_index, {process_index} if jax.process_count() > 1 else None)


def save_arrays(directory: Path, tree: Any) -> None:
    """Write `tree` to the new `directory`."""
    with _create_checkpointer() as checkpointer:
        checkpointer.save(directory.absolute(), jax.tree.map(np.asarray, tree))


def load_arrays(directory: Path) -> Any:
    """Read the tree that `save_arrays` wrote to `directory`."""
    with _create_checkpointer() as checkpointer:
        return checkpointer.restore(directory.absolute())


def _create_checkpointer() -> Any:
    import orbax.checkpoint as ocp

    options = create_multiprocessing_options()
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=options)
