"""The flags and the start and end of a command that several hosts can run together."""

import argparse
import contextlib
import logging
import os
import threading
from collections.abc import Iterator

from socialjax.runtime import stopping
from socialjax.runtime.caches import keep_compiled_programs
from socialjax.runtime.errors import UserError

_FLAGS = ("distributed", "coordinator", "num_processes", "process_id")
_SECONDS_TO_LEAVE = 20

_joined = threading.Event()  # known without JAX, whose import may be what was interrupted


def add_arguments(parser: argparse.ArgumentParser, joins: bool = True) -> None:
    """A command that does not join the hosts itself hands the `flags` to those that it starts."""
    parser.set_defaults(joins=joins)
    add = parser.add_argument_group("several hosts", "Start the same command on each.").add_argument
    add("--distributed", action="store_true", help="find the other hosts through Cloud TPU, GKE, Slurm or Open MPI")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: the address of process 0, with the next two flags")
    add("--num_processes", metavar="N", type=int)
    add("--process_id", metavar="I", type=int, help="from 0")


def flags(args: argparse.Namespace) -> list[str]:
    explicit = [f"--{name}={value}" for name in _FLAGS[1:] if (value := getattr(args, name)) is not None]
    return ["--distributed"] * args.distributed + explicit


@contextlib.contextmanager
def together(args: argparse.Namespace) -> Iterator[None]:
    """Takes its flags out of `args`, since they are no part of what a run stores."""
    from socialjax.runtime import hosts

    distributed, *explicit = (vars(args).pop(name) for name in _FLAGS)
    if distributed or explicit != [None] * 3:
        _join(*explicit)
        _joined.set()
    else:  # of several hosts, JAX would keep only the first one's programs
        keep_compiled_programs()
    with stopping.listening(), contextlib.ExitStack() as quiet:
        if not hosts.is_first():
            logging.getLogger("socialjax").setLevel(logging.ERROR)
            quiet.enter_context(contextlib.redirect_stdout(quiet.enter_context(open(os.devnull, "w"))))
        yield


def leave_soon(status: int) -> None:
    """At exit JAX waits for the other hosts, and after an error on this one alone they would wait for it in turn."""
    if _joined.is_set():
        timer = threading.Timer(_SECONDS_TO_LEAVE, os._exit, [status])
        timer.daemon = True
        timer.start()


def _join(coordinator: str | None, count: int | None, index: int | None) -> None:
    import jax

    explicit = (coordinator, count, index) != (None, None, None)
    if explicit and not (coordinator and coordinator.rpartition(":")[2].isdecimal() and index in range(count or 0)):
        raise UserError("Give all of --coordinator=HOST:PORT, --num_processes=N and a --process_id from 0 to N - 1.")
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    loopback = coordinator if (coordinator or "").startswith(("127.", "localhost:")) else None
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if explicit else None,
            coordinator_bind_address=loopback,
        )
    except ValueError as error:
        raise UserError(
            f"JAX found no cluster ({error}). Leave out --distributed on one host, "
            "or give --coordinator, --num_processes and --process_id."
        ) from None
