"""The device mesh, and moving arrays between it and the hosts.

A device holds 1/tp of a model while it samples, so that no token waits for a gather. So each model has a mesh of its
own, whose tp is raised until that share is 2^30 weights or fewer, as far as it divides the key and value heads.
"""

import glob
import logging
from collections import Counter
from collections.abc import Sequence

import jax
import numpy as np
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding
from jaxtyping import Array, PyTree

from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError

log = logging.getLogger(__name__)

Axes = Sequence[str | None]

# Device files that give an accelerator away, and the extra that lets JAX use it.
_ACCELERATOR_FILES = {"/dev/nvidia[0-9]*": "cuda", "/dev/accel[0-9]*": "tpu", "/dev/vfio/[0-9]*": "tpu"}


def make_mesh(tp: int = 1, devices: Sequence[jax.Device] | None = None) -> Mesh:
    """Lays the devices out as `fsdp` (batches and weight storage) by `tp` (heads and hidden units)."""
    if not devices and jax.process_count() > hosts.count():
        raise UserError(f"These devices span {jax.process_count()} hosts. Add --distributed on each of them.")
    devices = devices or jax.devices()
    if tp < 1 or len(devices) % tp:
        raise UserError(f"mesh.tp={tp} does not divide the {len(devices)} device(s) here. Choose a divisor.")
    # `jax.make_mesh` refuses a `tp` that is not a whole side of a v6e slice.
    grid = mesh_utils.create_device_mesh((len(devices) // tp, tp), devices, allow_split_physical_axes=True)
    return Mesh(grid, ("fsdp", "tp"), (jax.sharding.AxisType.Auto,) * 2)


def batch_shards(mesh: Mesh | None) -> int:
    return 1 if mesh is None else mesh.shape["fsdp"]


def on_cpu(mesh: Mesh | None) -> bool:
    return (jax.default_backend() if mesh is None else mesh.devices.flat[0].platform) == "cpu"


def on_tpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "tpu"


def sharding(mesh: Mesh | None, shape: Sequence[int], axes: Axes) -> Sharding:
    """Splits the leading dimensions of `shape` over `axes`. One that does not divide is replicated."""
    if mesh is None:
        return SingleDeviceSharding(jax.local_devices()[0])
    spec = [axis if axis and size % mesh.shape[axis] == 0 else None for size, axis in zip(shape, axes, strict=False)]
    return NamedSharding(mesh, PartitionSpec(*spec))


def constrain(x: Array, mesh: Mesh | None, *axes: str | None) -> Array:
    if mesh is None or mesh.size == 1:
        return x
    return jax.lax.with_sharding_constraint(x, sharding(mesh, x.shape, axes))


def put_batch(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Splits arrays that every host holds whole over the devices, by their first dimension."""

    def put(x: np.ndarray) -> Array:
        return jax.make_array_from_callback(x.shape, sharding(mesh, x.shape, ["fsdp"]), lambda index: x[index])

    return jax.tree.map(lambda x: put(np.asarray(x)), tree)


def fetch(tree: PyTree) -> PyTree:
    """Brings arrays to every host, whole."""

    def get(x: Array) -> np.ndarray:
        return np.asarray(x) if x.is_fully_addressable else multihost_utils.process_allgather(x, tiled=True)

    return jax.tree.map(get, tree)


def describe_devices() -> str:
    return ", ".join(f"{count} x {kind}" for kind, count in Counter(d.device_kind for d in jax.devices()).items())


def announce_devices(mesh: Mesh) -> None:
    log.info("Devices: %s (fsdp=%d, tp=%d)", describe_devices(), mesh.shape["fsdp"], mesh.shape["tp"])
    if jax.default_backend() != "cpu":
        return
    for pattern, extra in _ACCELERATOR_FILES.items():
        if files := glob.glob(pattern):
            log.warning(
                "%s suggests an accelerator, but JAX sees only the CPU. "
                "Install the extra (pip install '.[%s]') and check that JAX_PLATFORMS is not set to cpu.",
                files[0],
                extra,
            )
