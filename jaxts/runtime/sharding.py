"""Moving arrays between the host and a mesh."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

DATA_AXIS = "batch"
REPLICATED_SPEC = PartitionSpec()
BATCH_SHARDED_SPEC = PartitionSpec(DATA_AXIS)


def create_mesh(devices: Sequence[Any]) -> Mesh:
    """Return a mesh with `devices` along `DATA_AXIS`."""
    return Mesh(np.array(devices), (DATA_AXIS,), axis_types=(AxisType.Auto,))


def create_abstract_mesh(device_count: int) -> AbstractMesh:
    """Return a mesh of `device_count` devices that need not be present."""
    return AbstractMesh((device_count,), (DATA_AXIS,), axis_types=(AxisType.Auto,))


def replicate_arrays(tree: Any, mesh: Mesh) -> Any:
    """Copy each array of `tree` to every device of `mesh`."""
    return shard_arrays(tree, mesh, REPLICATED_SPEC)


def shard_arrays(tree: Any, mesh: Mesh, partition_spec: PartitionSpec) -> Any:
    """Build global arrays on `mesh`, sharded by `partition_spec`, from the process-local arrays in `tree`."""
    sharding = NamedSharding(mesh, partition_spec)

    def shard_array(array: Any) -> jax.Array:
        if isinstance(array, jax.Array) and array.sharding == sharding:
            return array
        if sharding.is_fully_addressable and getattr(array, "is_fully_addressable", True):
            return jax.device_put(array, sharding)
        return jax.make_array_from_process_local_data(sharding, np.asarray(array))

    return jax.tree.map(shard_array, tree)


def fetch_array(array: jax.Array) -> np.ndarray:
    """Copy the whole of `array` to the host, whichever processes hold its shards."""
    is_local = array.is_fully_addressable or array.is_fully_replicated
    return np.asarray(array if is_local else process_allgather(array, tiled=True))
