"""What this process has spent on sampling and judging, and the share of it that a run's stages keep on record."""

import collections
import contextlib
from collections.abc import Callable, Iterator, Mapping

from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath

UNITS = ("tokens", "rollouts", "judge_calls")
UNREPORTED = "unreported"  # served replies that came without a count of their tokens
UNFINISHED = "unfinished"  # starts of a stage that were killed before they could record what they had spent

_FILE = "usage.json"
_spent: collections.Counter[str] = collections.Counter()
_limits: dict[str, int] = {}


def count(unit: str, amount: int) -> None:
    _spent[unit] += amount


@contextlib.contextmanager
def uncounted() -> Iterator[None]:
    """For evaluations, which measure a method and are no part of it."""
    before = _spent.copy()
    try:
        yield
    finally:
        _spent.clear()
        _spent.update(before)


@contextlib.contextmanager
def refunded_on_error() -> Iterator[Callable[[], None]]:
    """Yields a function to call at each checkpoint. An error loses later steps, which count when redone."""
    kept = _spent.copy()

    def keep() -> None:
        nonlocal kept
        kept = _spent.copy()

    try:
        yield keep
    except BaseException:
        _spent.clear()
        _spent.update(kept)
        raise


@contextlib.contextmanager
def allowance(unit: str, amount: int) -> Iterator[None]:
    """A training loop in here ends with the step that uses it up."""
    _limits[unit] = _spent[unit] + amount
    try:
        yield
    finally:
        del _limits[unit]


def is_used_up() -> bool:
    return any(_spent[unit] >= limit for unit, limit in _limits.items())


@contextlib.contextmanager
def recorded(folder: AnyPath, stage: str) -> Iterator[None]:
    """Adds to what earlier starts of the stage have spent, until a later stage has begun.

    From then on a start only tries again what failed, and a run is not charged for how often it was started.
    """
    if stage in list(by_stage(folder))[:-1]:
        yield
        return
    before = _spent.copy()
    _add(folder, stage, {UNFINISHED: 1})
    try:
        yield
    finally:
        _add(folder, stage, {**(_spent - before), UNFINISHED: -1})


def by_stage(folder: AnyPath) -> dict[str, collections.Counter[str]]:
    """In the order in which they ran."""
    stored = read_json(folder / _FILE)["stages"] if (folder / _FILE).exists() else []
    return {stage: collections.Counter(spent) for stage, spent in stored}


def _add(folder: AnyPath, stage: str, amounts: Mapping[str, int]) -> None:
    stages = by_stage(folder)
    stages.setdefault(stage, collections.Counter()).update(amounts)
    write_json(folder / _FILE, {"stages": list(stages.items())})
