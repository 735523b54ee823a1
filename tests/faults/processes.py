"""Commands in real processes, which meet a fault at a chosen moment.

A moment is a change to the run folder, such as "append metrics.jsonl after 17 lines". What a resume finds differs only
from one of those to the next, and they are the same on a fast machine and on a slow one.
"""

import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

_MOMENT = "moment: "
_SECONDS_UNTIL_HUNG = 600

# Importing is most of a short command's time, so the processes are forked from one that has done only that.
_FORKED = multiprocessing.get_context("forkserver")
_FORKED.set_forkserver_preload(
    [
        *(f"socialjax.methods.{method}" for method in ("social_r1", "savoir", "tsr")),
        *("transformers.models.auto.tokenization_auto", "matplotlib.figure", "pytest"),
    ]
)

FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "ctrl_c": lambda: os.kill(os.getpid(), signal.SIGINT),
    "full_disk": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
}


class Ended(NamedTuple):
    status: int
    output: str
    moments: list[str]  # each once, in the order in which they first came


def run(argv, folder, fault=None, at=(), fresh=False):
    """`fault` comes just before the first of the moments `at`. A `fresh` interpreter orders its sets otherwise."""
    context = multiprocessing.get_context("spawn") if fresh else _FORKED
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_command, args=(argv, Path(folder), fault, set(at), writer))
    process.start()
    writer.close()
    output = b""
    try:
        while reader.poll(_SECONDS_UNTIL_HUNG) and (more := os.read(reader.fileno(), 1 << 16)):
            output += more
        process.join(10)
    finally:
        process.kill()
    moments = re.compile(f"{_MOMENT}(.*)\n")
    text = output.decode()
    return Ended(process.exitcode, moments.sub("", text), list(dict.fromkeys(moments.findall(text))))


def isolated(script, *arguments, env=None):
    """Runs Python with no network but loopback, and with the right to mount. Returns the ended process."""
    unshare = ["unshare", "--map-root-user", "--net", "--mount"]
    if subprocess.run(" ".join([*unshare, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("This system gives users no namespaces of their own.")
    loopback_up = "import fcntl, socket, struct\n"
    loopback_up += "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 0x41))\n"
    return subprocess.run(
        [*unshare, sys.executable, "-c", loopback_up + script, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=_SECONDS_UNTIL_HUNG,
    )


def _command(argv, folder, fault, at, output):
    import jax

    from socialjax.cli.main import main

    def before(event, details):
        if moment := _moment(folder, event, details):
            os.write(2, f"{_MOMENT}{moment}\n".encode())
            if moment in at:
                at.clear()
                FAULTS[fault]()

    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits that it is ignored
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    sys.addaudithook(before)
    main(argv)


def _moment(folder, event, details):
    writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
    if not (writes or event in ("os.rename", "shutil.rmtree")) or not str(details[0]).startswith(f"{folder}/"):
        return None
    path = Path(details[0])
    name = re.sub(r"tfevents.*", "tfevents", str(path.relative_to(folder)))
    if writes and details[2] & os.O_APPEND:
        lines = path.read_bytes().count(b"\n") if path.exists() else 0
        return f"append {name} after {lines} lines"
    return f"{event.rpartition('.')[2]} {name}"
