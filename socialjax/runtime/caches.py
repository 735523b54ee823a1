"""What is kept between commands to save time, and may be deleted.

Compiled programs are in `~/.cache/socialjax/programs`, which is cut back to 4 GiB at each start.
`JAX_COMPILATION_CACHE_DIR` takes that folder's place, and runs on several hosts keep programs only if it is set.
"""

import contextlib
import logging
import os
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

_PROGRAM_BYTES = 4 << 30
_CACHE_ERROR = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '([\w.<>-]+)': (.*)")


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "socialjax", name)


def keep_compiled_programs() -> None:
    """Unless the user has set JAX's persistent cache up already, or there is nowhere to write."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        folder = cache_folder("programs")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # the latter if there is no home
        return
    with contextlib.suppress(OSError):  # another command may be pruning too
        prune(folder, _PROGRAM_BYTES)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _delete_programs_that_fail(folder)


def _delete_programs_that_fail(folder: Path) -> None:
    """JAX only warns of a file that a kill or a full disk cut short, and would never replace it."""
    show, told = warnings.showwarning, False

    def delete_or_show(message: Warning | str, *details: Any, **named: Any) -> None:
        nonlocal told
        if not (failure := _CACHE_ERROR.match(str(message))):
            return show(message, *details, **named)
        with contextlib.suppress(OSError):  # the warning names the function, but not which of its programs
            for path in folder.glob(f"{failure[1]}-*"):
                path.unlink()
        if not told:
            log.warning("A program in %s is damaged or does not fit (%s). That only costs time.", folder, failure[2])
        told = True
        return None

    warnings.showwarning = delete_or_show
    warnings.filterwarnings("always", _CACHE_ERROR.pattern)


def prune(folder: Path, limit: int) -> None:
    """Deletes the least recently used files. JAX's own limit stops all caching once a kill has cut a write short."""
    files = [(path, path.stat()) for path in folder.iterdir() if path.is_file()]
    for path, stat in sorted(files, key=lambda pair: -pair[1].st_atime):
        limit -= stat.st_size
        if limit < 0:
            path.unlink()
