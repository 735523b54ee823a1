"""The runs of a sweep. Each is `socialjax train` in a process of its own, so that even a crash ends only that run."""

import contextlib
import logging
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from socialjax.cli.config import load_config
from socialjax.runtime.errors import MAY_PASS, MISTAKE, Stopped, Unreachable, UserError
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import modified
from socialjax.runtime.run_folder import digests_in, flatten, is_run, listed, locked
from socialjax.runtime.sweep_folder import Sweep
from socialjax.stages.opening import stored
from socialjax.stages.sharing import ON_RESUMING, departures

log = logging.getLogger(__name__)

_STOPPED = 143  # an exit status of `train`


class Failure(NamedTuple):
    label: str
    status: int
    message: str


class Sweeper:
    def __init__(self, sweep: Sweep, overrides: Sequence[str], host_flags: Sequence[str]) -> None:
        """Checks every variant's fields, and that the runs already in the folder can stand beside the new ones."""
        self._asked, self._overrides, self._host_flags = sweep, overrides, host_flags
        self._sweep = sweep.joined()
        self._own_reuse = bool(load_config(sweep.config, overrides).reuse)
        self._configs = {
            (name, seed): self._config(name, seed) for name in self._sweep.variants for seed in self._sweep.seeds
        }
        self._digests: dict[tuple[str, str], str] = {}  # by field and value, as the first run to use each found it
        self._checking = threading.Lock()
        finished = {run for run in self._configs if self._done(*run)}
        self._todo = {seed: [name for name in sweep.variants if (name, seed) not in finished] for seed in sweep.seeds}
        self._processes: set[subprocess.Popen] = set()
        self._stopping = threading.Event()

    def print_commands(self) -> None:
        for seed, names in self._todo.items():
            for name in names:
                print(shlex.join(["socialjax", *without_keys(self._arguments(name, seed))]))

    def run(self, jobs: int) -> list[Failure]:
        """The variants of a seed take turns, so that each can reuse the stages of those before it."""
        total = len(self._asked.variants) * len(self._asked.seeds)
        log.info("%d of %d runs are still to do.", sum(map(len, self._todo.values())), total)
        first = not self._host_flags or "--process_id=0" in self._host_flags
        lock = locked(self._sweep.folder) if first else contextlib.nullcontext()
        with lock, ThreadPoolExecutor(jobs) as pool, self._passing_on_signals():
            with contextlib.suppress(FileNotFoundError):  # another host has just moved the same file into place
                self._sweep.save()
            failures = [failure for own in pool.map(self._run_seed, self._todo) for failure in own]
        if self._stopping.is_set():
            raise Stopped
        return failures

    def raise_for(self, failures: Sequence[Failure]) -> None:
        if failures:
            lines = [f"{len(failures)} of the runs failed, and the others are kept"]
            lines += [f"  {failure.label}: {failure.message}" for failure in failures]
            if any(failure.status == MAY_PASS for failure in failures):
                raise Unreachable("\n".join([*lines, "The same command tries them again."]))
            if all(failure.status == MISTAKE for failure in failures):
                raise UserError("\n".join([*lines, "The same command tries them again."]))
            raise ChildProcessError("\n".join(lines))

    def _run_seed(self, seed: int) -> list[Failure]:
        outcomes = [self._train(name, seed) for name in self._todo[seed] if not self._stopping.is_set()]
        return [failure for failure in outcomes if failure]

    def _train(self, name: str, seed: int) -> Failure | None:
        label, started, last_line = f"{name}, seed {seed}", time.monotonic(), ""
        if edited := self._edited(name, seed):
            return Failure(label, MISTAKE, f"{edited} has changed since the sweep began. Restore it.")
        command = [sys.executable, "-m", "socialjax", *self._arguments(name, seed), *self._host_flags]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
        ) as process:
            self._processes.add(process)
            if self._stopping.is_set():
                process.terminate()
            for line in process.stderr or ():
                log.info("[%s] %s", label, line.rstrip())
                if line.strip() and not last_line.startswith("error: "):
                    last_line = line.strip()
        self._processes.discard(process)
        if not (status := process.returncode):
            log.info("[%s] finished in %.0f s", label, time.monotonic() - started)
            return None
        if status == _STOPPED:
            self._stopping.set()
        killed = f"It was ended by signal {-status}, as happens when the machine runs out of memory."
        return Failure(label, status, killed if status < 0 else last_line.removeprefix("error: "))

    def _arguments(self, name: str, seed: int) -> list[str]:
        workdir = f"--workdir={self._sweep.run(name, seed)}"
        return ["train", f"--config={self._sweep.config}", workdir, *self._fields(name, seed)]

    def _fields(self, name: str, seed: int) -> list[str]:
        fields = {**self._sweep.variants[name], "seed": seed}
        if not (self._own_reuse and name == next(iter(self._asked.variants))):
            fields["reuse"] = self._sweep.folder
        return [*self._overrides, *(f"--config.{field}={value}" for field, value in fields.items())]

    def _config(self, name: str, seed: int) -> dict[str, Any]:
        return load_config(self._sweep.config, self._fields(name, seed), self._sweep.run(name, seed)).to_dict()

    def _edited(self, name: str, seed: int) -> str | None:
        """The config file or the input that is not what the runs before this one had."""
        with self._checking, contextlib.suppress(UserError):  # the run itself will name any other mistake
            if (config := self._config(name, seed)) != self._configs[name, seed]:
                return self._sweep.config
            values = flatten(config)
            for field, digest in digests_in(stored(config)).items():
                if self._digests.setdefault((field, values[field]), digest) != digest:
                    return values[field]
        return None

    def _done(self, name: str, seed: int) -> bool:
        folder, config = self._sweep.run(name, seed), self._configs[name, seed]
        if not (is_run(folder) and (folder / "results.json").exists()):
            return False
        fields = stored(config)
        if changed := departures(folder, fields, ON_RESUMING):
            raise UserError(
                f"{folder} was run with other settings ({listed(changed)}). Use the same ones, or another --workdir."
            )
        # Every start writes the config anew, so older results are those of a run that has since been given more steps.
        current = modified(folder / "results.json") >= modified(folder / "config.json")
        return current and not departures(folder, fields, ["reuse"])

    @contextlib.contextmanager
    def _passing_on_signals(self) -> Iterator[None]:
        """However the sweep is ended, its runs save their step first and none outlives it."""

        def stop(*_: object) -> None:
            self._stopping.set()
            for process in list(self._processes):
                process.terminate()

        before = signal.signal(signal.SIGTERM, stop)
        try:
            yield
        except BaseException:
            stop()
            raise
        finally:
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
