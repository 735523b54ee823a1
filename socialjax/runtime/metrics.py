"""A stage's metrics: to `metrics.jsonl`, to the boards and, with the time left, to the terminal."""

import contextlib
import datetime
import logging
import statistics
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping

from socialjax.runtime import hosts
from socialjax.runtime.dashboards import TensorBoard, WeightsAndBiases
from socialjax.runtime.files import append_lines, read_lines, write_lines
from socialjax.runtime.paths import AnyPath

log = logging.getLogger(__name__)

_SHOWN = ("loss", "reward", "reward/outcome", "reward/format", "kl", "length", "pair_accuracy")
_SECONDS_BETWEEN_LINES = 5


class Stopwatch:
    """Adds up the seconds spent in each `with stopwatch("phase")`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[f"seconds/{phase}"] += time.perf_counter() - start


class Progress:
    """A line every few seconds. Plain lines read as well in a log file or a notebook as in a terminal."""

    def __init__(self, name: str, total: int, done: int = 0) -> None:
        self._name, self._total, self._done = name, total, done
        self._last, self._shown = time.monotonic(), 0.0
        self._rates: deque[float] = deque(maxlen=20)

    def skip(self, count: int) -> None:
        """For work that turned out not to be needed."""
        self._done += count

    def advance(self, count: int = 1, note: str = "") -> None:
        now = time.monotonic()
        self._rates.append((now - self._last) / count)
        self._last, self._done = now, self._done + count
        if now - self._shown >= _SECONDS_BETWEEN_LINES or self._done == self._total:
            # The median, because the steps that compile are no guide to the rest.
            left = datetime.timedelta(seconds=round(statistics.median_low(self._rates) * (self._total - self._done)))
            log.info("%s %d/%d  %s%s left", self._name, self._done, self._total, note, left)
            self._shown = now


def forget_after(folder: AnyPath, stage: str, done: int) -> None:
    """The steps that a killed run logged but did not save."""
    lines = read_lines(path := folder / "metrics.jsonl")
    if (saved := [line for line in lines if line["stage"] != stage or line["step"] <= done]) != lines:
        write_lines(path, saved)


class MetricsLog:
    def __init__(
        self, folder: AnyPath, stage: str, done: int, total: int, wandb: WeightsAndBiases | None = None
    ) -> None:
        self._path, self._stage, self._wandb = folder / "metrics.jsonl", stage, wandb
        self._board = TensorBoard(folder / "tensorboard" / stage, done + 1) if hosts.is_first() else None
        self._progress = Progress(stage, total, done)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        append_lines(self._path, [{"stage": self._stage, "step": step, **metrics}])
        if self._board:
            self._board.write(step, metrics)
        if self._wandb:
            self._wandb.write(self._stage, step, metrics)
        shown = [f"{name.removeprefix('reward/')} {metrics[name]:.3g}  " for name in _SHOWN if name in metrics]
        self._progress.advance(note="".join(shown))

    def flush(self) -> None:
        """Before a checkpoint, whose steps a resume will not log again."""
        if self._board:
            self._board.flush()

    def close(self) -> None:
        if self._board:
            self._board.close()
