"""Where metrics are watched: TensorBoard's files and, if a project is named, Weights & Biases.

A run folder is one run there, through all its stages and resumes. It gets the config, each metric as `STAGE/NAME` and
the results, but no key and no command line. Steps that a resume repeats appear twice, and copied stages do not appear.
If the client fails, the run warns once and goes on without it.
"""

import contextlib
import importlib.util
import logging
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import scalar

from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json
from socialjax.runtime.paths import AnyPath, in_bucket, make_folder, writing

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_FLUSHES = 30
_SECONDS_FOR_WANDB = 30  # to connect, and to upload what is left at the end


class TensorBoard:
    """Writes in the caller's thread. A failed write ends `SummaryWriter`'s own, and then it blocks for ever."""

    def __init__(self, folder: AnyPath, first_step: int) -> None:
        make_folder(folder)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._file, self._flushed = RecordWriter(str(self._path)), 0.0
        self._add(file_version="brain.Event:2")
        self._add(step=first_step, session_log=SessionLog(status=SessionLog.START))  # hides a killed run's later steps

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if math.isfinite(value):
                self._add(step=step, summary=scalar(name, value))
        if time.monotonic() - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self.flush()

    def flush(self) -> None:
        with writing(self._path):
            self._file.flush()
        self._flushed = time.monotonic()

    def close(self) -> None:
        with writing(self._path):
            self._file.close()

    def _add(self, **fields: Any) -> None:
        with writing(self._path):
            self._file.write(Event(wall_time=time.time(), **fields).SerializeToString())


class WeightsAndBiases:
    """One run there for a run folder, through all its stages and resumes. After any failure it is left alone."""

    def __init__(self, project: str, folder: AnyPath) -> None:
        self._project, self._folder, self._on = project, folder, bool(project) and hosts.is_first()
        self._run: Any = None
        self._stages: set[str] = set()

    @staticmethod
    def check_installed() -> None:
        if importlib.util.find_spec("wandb") is None:
            raise UserError(
                "The field wandb needs the package wandb. Install it (pip install wandb), or leave it empty."
            )

    def write(self, stage: str, step: int, metrics: Mapping[str, float]) -> None:
        if not self._on:
            return
        with self._harmlessly():
            self._run = self._run or self._start()
            if stage not in self._stages:  # each stage counts from 1, and a resume goes back, unlike W&B's own step
                self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
                self._stages.add(stage)
            self._run.log({f"{stage}/{name}": value for name, value in {**metrics, "step": step}.items()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._run is None:
            return
        finished = error_type is None
        with self._harmlessly():
            if finished and (self._folder / "results.json").exists():
                self._run.summary["results"] = read_json(self._folder / "results.json")
            self._run.finish(exit_code=0 if finished else 1)

    def _start(self) -> Any:
        import wandb

        stored = read_json(self._folder / "config.json")
        limits = {"init_timeout", "login_timeout", "finish_timeout"} & set(dir(wandb.Settings()))  # the last is new
        seconds: dict[str, Any] = dict.fromkeys(limits, _SECONDS_FOR_WANDB)
        return wandb.init(
            project=self._project,
            id=stored["id"],
            resume="allow",
            name="/".join(self._folder.parts[-2:]),
            config=stored["config"],
            dir=tempfile.gettempdir() if in_bucket(self._folder) else str(self._folder),
            # Its metadata would hold the command line, and so a key in a URL.
            settings=wandb.Settings(console="off", quiet=True, x_disable_meta=True, **seconds),
        )

    @contextlib.contextmanager
    def _harmlessly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error).partition("\n")[0]
            log.warning("Weights & Biases failed (%s). The run goes on, and metrics.jsonl has everything.", cause)
            self._on = False
