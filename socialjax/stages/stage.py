"""The one description of a stage. Running, resuming, sharing between runs and `plan` all follow from it."""

import dataclasses
import fnmatch
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from socialjax.plan.costs import Cost
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath

# Every stage depends on these, whichever names them.
_FOUNDATION = (
    "method",
    "seed",
    "data.*",
    "model.*",
    "sampler.*",
    "prompt.*",
    "episodes.*",
    "partner.*",
    "eval.validation_size",
)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A part of a method, which makes one value from those of earlier stages and stores it in the run folder."""

    name: str
    run: Callable[..., Any]  # takes what it reads, does what the run folder lacks, and returns what it makes
    reads: Sequence[str] = ()  # each from the latest stage before it that makes something of that name
    makes: str = ""
    # Patterns of config fields. A stage also depends on those of the stages that it reads from, and on all that no
    # stage names, so a field that is forgotten here costs sharing and never mixes two runs.
    settings: Sequence[str] = ()
    stores: Sequence[str] = ()  # paths in the run folder
    cost: Callable[[], Sequence[Cost]] = tuple  # its programs as shapes, for `plan`
    check: Callable[[], object] = tuple  # refuses a mistake before anything is written or loaded
    active: bool = True  # if not, what it would make stays as it was, or is None
    shared: bool = True  # whether another run with the same settings may take a copy
    harmless: Sequence[str] = ()  # fields that it reads and that change no result

    def __post_init__(self) -> None:
        for field in ("reads", "settings", "stores", "harmless"):
            if isinstance(text := getattr(self, field), str):
                raise UserError(f"The {field} of the stage {self.name!r} must be a list. Write [{text!r}].")

    def has_begun(self, folder: AnyPath) -> bool:
        """Steps that were logged but never saved do not count."""
        return any((folder / path).exists() for path in self.stores if not path.startswith("tensorboard/"))


def training_stores(name: str) -> tuple[str, str]:
    return f"checkpoints/{name}", f"tensorboard/{name}"


def ancestors(stages: Sequence[Stage]) -> dict[str, set[str]]:
    """By name, each stage itself and all that it reads from, however indirectly."""
    found: dict[str, set[str]] = {}
    makers: dict[str, str] = {}
    for stage in stages:
        if not isinstance(stage, Stage):
            raise UserError("A method must return a list of stages. Write * before a call that gives several.")
        if stage.name in found:
            raise UserError(f"The method has two stages called {stage.name!r}. Rename one.")
        if unmade := [name for name in stage.reads if name not in makers]:
            raise UserError(f"The stage {stage.name!r} reads {unmade[0]!r}, which no stage before it makes.")
        found[stage.name] = {stage.name}.union(*(found[makers[name]] for name in stage.reads))
        makers[stage.makes] = stage.name
    return found


def _matches(field: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(field, pattern) for pattern in patterns)


def independent_fields(stages: Sequence[Stage], names: Collection[str], fields: Iterable[str]) -> list[str]:
    """Those of `fields` on which none of the stages of these `names` depends."""
    lineage = ancestors(stages)
    involved = set().union(*(lineage[name] for name in names))

    def is_independent(field: str) -> bool:
        named_by = {stage.name for stage in stages if _matches(field, stage.settings)}
        return bool(named_by) and named_by.isdisjoint(involved) and not _matches(field, _FOUNDATION)

    return list(filter(is_independent, fields))
