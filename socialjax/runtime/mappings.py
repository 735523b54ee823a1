"""Each program that XLA compiles for a CPU takes memory mappings, and past Linux's limit the process crashes.

Each new shape takes more of them, so a long run, or many runs in one process, would get there.
"""

import gc
import time
from pathlib import Path

import jax

_SHARE = 0.7  # of the limit; the rest is for what is compiled before the next look
_SECONDS = 5  # between looks, which take some milliseconds each

_last_look = 0.0


def make_room() -> None:
    """Near the limit, drops all compiled programs. Those still in use are compiled again."""
    global _last_look
    if time.monotonic() - _last_look < _SECONDS or jax.default_backend() != "cpu":
        return
    if (limit := Path("/proc/sys/vm/max_map_count")).exists() and in_use() > _SHARE * int(limit.read_text()):
        jax.clear_caches()
        gc.collect()
    _last_look = time.monotonic()


def in_use() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")
