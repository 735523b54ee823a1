"""The one description of a stage. Running, resuming, sharing between runs and `plan` all follow from it."""

import dataclasses
import fnmatch
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from socialjax.plan.costs import Cost
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath


@dataclasses.dataclass(frozen=True)
class Stage:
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
        if stage.name in found:
            raise UserError(f"The method has two stages called {stage.name!r}. Rename one.")
        if unmade := [name for name in stage.reads if name not in makers]:
            raise UserError(f"The stage {stage.name!r} reads {unmade[0]!r}, which no stage before it makes.")
        found[stage.name] = {stage.name}.union(*(found[makers[name]] for name in stage.reads))
        makers[stage.makes] = stage.name
    return found


def independent_fields(stages: Sequence[Stage], names: Collection[str], fields: Iterable[str]) -> list[str]:
    """Those of `fields` on which none of the stages of these `names` depends."""
    lineage = ancestors(stages)
    involved = set().union(*(lineage[name] for name in names))

    def is_independent(field: str) -> bool:
        named_by = {stage.name for stage in stages if any(fnmatch.fnmatch(field, p) for p in stage.settings)}
        return bool(named_by) and named_by.isdisjoint(involved)

    return list(filter(is_independent, fields))
