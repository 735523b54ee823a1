"""Hosts that run one command together. All of them make the same calls in the same order, these among them.

Process 0 writes the logs and files, apart from checkpoint shards and cached replies. Calls to a server, and what is
left of `max_calls`, are divided among the hosts. If one dies, the others fail at their next exchange, or after 100
seconds without its heartbeat. LoRA, and a model with a mesh of its own, are tested within one process only.
"""

import contextlib
import contextvars
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

Item = TypeVar("Item")

_alone = contextvars.ContextVar("alone", default=False)  # within `on_first`, where the others only wait


def joined() -> bool:
    return jax.distributed.is_initialized()


def count() -> int:
    # Asking JAX would start its backend, which a command that only reads files has no need of.
    return jax.process_count() if joined() and not _alone.get() else 1


def is_first() -> bool:
    return count() == 1 or jax.process_index() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This host's part of work that is divided."""
    return items if count() == 1 else items[jax.process_index() :: count()]


def gather(value: Any) -> list[Any]:
    """Each host's `value`, which JSON must be able to hold."""
    _pulse()
    text = json.dumps(value).encode()
    if count() == 1:
        return [json.loads(text)]
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = text.ljust(1 << longest.bit_length())  # few sizes, so few programs
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))]


def anywhere(flag: bool) -> bool:
    """Returns once all hosts have asked."""
    _pulse()
    return flag if count() == 1 else bool(multihost_utils.process_allgather(np.int32(flag)).any())


def on_first(change: Callable[[], object]) -> None:
    """The first host changes shared files while the others wait, so that all of them read the same before and after."""
    anywhere(False)
    if is_first():
        token = _alone.set(True)
        try:
            change()
        finally:
            _alone.reset(token)
    anywhere(False)


def _pulse() -> None:
    """Hosts meet at every step and batch. By that the launcher tells a host that prints nothing from one that hangs."""
    if name := os.environ.get("SOCIALJAX_PULSE"):
        with contextlib.suppress(OSError):
            Path(name).touch()
