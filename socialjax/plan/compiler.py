"""The memory that a program needs beyond its arguments, as the TPU compiler assigns it."""

import hashlib
import importlib.metadata
import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

import jax

from socialjax.plan import shapes
from socialjax.plan.costs import Call
from socialjax.plan.slices import Slice
from socialjax.runtime.caches import cache_folder
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json

log = logging.getLogger(__name__)

_NEEDED = re.compile(r"(?:Used|required for HLO temporaries \()\s*([\d.]+)([MGT])")


class Working(NamedTuple):
    size: int  # bytes on each chip: temporaries, new outputs, code, and the padding of the arguments
    refused: bool = False  # the program alone is too large, and `size` a lower bound


def measure(call: Call, tpu: Slice) -> Working:
    """Compiling takes minutes, so the result is kept, under the program's text and the compiler's settings."""
    lowered = call.program.lower(*call.arguments)
    compiler = [importlib.metadata.version(package) for package in ("jaxlib", "libtpu")]
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS", "JAX_DISABLE_MOST_OPTIMIZATIONS")]
    digest = hashlib.sha256(repr((tpu.name, compiler, flags, lowered.as_text())).encode()).hexdigest()
    path = cache_folder("plan") / f"{digest}.json"
    if not path.exists():
        log.info("Compiling for %s: %s", tpu.name, call.name)
        write_json(path, _compile(lowered, shapes.bytes_per_chip(call.arguments), tpu)._asdict())
    return Working(**read_json(path))


def largest_like(call: Call, calls: Sequence[Call]) -> Call:
    """The largest of its family that has every array of `call` at least as large, and so needs no less memory."""
    relatives = [
        relative
        for relative in calls
        if call.family and (relative.program, relative.family) == (call.program, call.family)
    ]
    sizes = [_shapes(relative) for relative in relatives]
    own, best, most = _shapes(call), call, -1
    for relative, theirs in zip(relatives, sizes, strict=True):
        covers = all(path in theirs and _within(shape, theirs[path]) for path, shape in own.items())
        if covers and (size := sum(map(sum, theirs.values()))) > most:
            best, most = relative, size
    return best


def _shapes(call: Call) -> dict[jax.tree_util.KeyPath, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(call.arguments)
    return {path: leaf.shape for path, leaf in leaves if isinstance(leaf, jax.ShapeDtypeStruct)}


def _within(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return len(shape) == len(other) and all(size <= limit for size, limit in zip(shape, other, strict=True))


def _compile(lowered: jax.stages.Lowered, arguments: int, tpu: Slice) -> Working:
    try:
        memory = lowered.compile().memory_analysis()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        if "vmem" in (first := str(error).splitlines()[0]).lower():
            raise UserError(
                f"A kernel needs more of the chip's fast memory than it may take ({first}). "
                "Raise --xla_tpu_scoped_vmem_limit_kib in LIBTPU_INIT_ARGS, for the run as well."
            ) from None
        found = _NEEDED.search(str(error))
        needed = int(float(found[1]) * 1024 ** ("KMGT".index(found[2]) + 1)) if found else 0
        return Working(max(needed, tpu.chip.capacity + 1) - arguments, refused=True)
    assert memory
    outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    padding = max(memory.argument_size_in_bytes - arguments, 0)
    return Working(memory.temp_size_in_bytes + outputs + memory.generated_code_size_in_bytes + padding)
