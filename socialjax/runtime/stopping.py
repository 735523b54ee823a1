"""SIGTERM, as before a preemption: all hosts go on to the next point at which their work is saved, and stop there.

Ctrl-C does the same while there are weights to save. At any other time, or a second time, it ends the command at once.
"""

import contextlib
import contextvars
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from socialjax.runtime.errors import Stopped

_received, _interrupted = threading.Event(), threading.Event()
_deferred = contextvars.ContextVar("deferred", default=False)


@contextlib.contextmanager
def listening() -> Iterator[None]:
    with _handling(signal.SIGTERM, lambda *_: _received.set()):
        yield


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C comes out as `KeyboardInterrupt`, whatever the import or the callback that it meets makes of it."""

    def interrupt(*_: Any) -> None:
        first = not _interrupted.is_set()
        _interrupted.set()
        _received.set()
        if not (first and _deferred.get()):
            raise KeyboardInterrupt
        with contextlib.suppress(OSError):  # `print` may be what was interrupted
            os.write(2, b"Saving after this step. Press Ctrl-C again to leave at once.\n")

    def repeat_if_swallowed(error: Any) -> None:
        if error.exc_type is KeyboardInterrupt:  # as in the callback that JAX adds to each garbage collection
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            hook(error)

    hook, sys.unraisablehook = sys.unraisablehook, repeat_if_swallowed
    ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN  # as in a script's background job
    try:
        with contextlib.nullcontext() if ignored else _handling(signal.SIGINT, interrupt):
            yield
    except (Exception, Stopped):
        if _interrupted.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = hook
        _interrupted.clear()


def asked() -> bool:
    from socialjax.runtime import hosts  # imports JAX, and Ctrl-C is handled from before that

    return hosts.anywhere(_received.is_set())


def is_due() -> bool:
    return not _deferred.get() and asked()


def stop_if_asked() -> None:
    if is_due():
        raise Stopped


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """For a loop that has weights to save first, and so asks for itself."""
    token = _deferred.set(True)
    try:
        yield
    finally:
        _deferred.reset(token)


@contextlib.contextmanager
def _handling(number: signal.Signals, handler: Callable[..., None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # which alone can take signals
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before or signal.SIG_DFL)
        _received.clear()
