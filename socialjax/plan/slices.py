"""Cloud TPU slices, and devices that stand for them in the compiler."""

import contextlib
import dataclasses
import functools
from typing import NamedTuple

import jax
from jax.experimental import topologies

from socialjax.runtime.errors import UserError, suggest

GIB = 1 << 30


class Chip(NamedTuple):
    capacity: int  # bytes that the compiler allows: what is left of 16 or 32 GiB
    flops: float  # per second, at the peak and in bfloat16
    bandwidth: float  # bytes per second between the chip and its memory, at the peak


# cloud.google.com/tpu/docs/v5e and /v6e
_CHIPS = {"v5e": Chip(int(15.75 * GIB), 197e12, 819e9), "v6e": Chip(int(31.25 * GIB), 918e12, 1640e9)}
_TOPOLOGIES = {1: "1x1", 4: "2x2", 8: "2x4", 16: "4x4", 32: "4x8", 64: "8x8", 128: "8x16", 256: "16x16"}


@dataclasses.dataclass(frozen=True)
class Slice:
    generation: str
    chips: int

    @classmethod
    def named(cls, name: str) -> "Slice":
        known = {known.name: known for known in SLICES}
        if found := known.get(name.replace("v5litepod", "v5e")):  # as gcloud spells it
            return found
        raise UserError(f"There is no slice {name!r} among those of {' and '.join(_CHIPS)}. {suggest(name, known)}")

    @property
    def name(self) -> str:
        return f"{self.generation}-{self.chips}"

    @property
    def chip(self) -> Chip:
        return _CHIPS[self.generation]

    @property
    def larger(self) -> list["Slice"]:
        return [known for known in SLICES if known.generation == self.generation and known.chips > self.chips]


SLICES = tuple(Slice(generation, chips) for generation in _CHIPS for chips in _TOPOLOGIES)


@functools.cache
def devices_of(tpu: Slice, compiled: bool) -> list[jax.Device]:
    """They hold nothing. Without the compiler they are the CPU's, which serve to split shapes among them."""
    if not compiled:
        with contextlib.suppress(RuntimeError):  # JAX has started already
            jax.config.update("jax_num_cpu_devices", max(_TOPOLOGIES))
        if len(jax.devices("cpu")) < tpu.chips:
            raise UserError("Without the TPU compiler, a plan must be made before JAX is used. Run: socialjax plan")
        return jax.devices("cpu")[: tpu.chips]
    host = (1, 1, 1) if tpu.chips == 1 else (2, 2, 1)
    name = f"{tpu.generation}:{_TOPOLOGIES[tpu.chips]}"
    return topologies.get_topology_desc(name, "tpu", chips_per_host_bounds=host).devices
