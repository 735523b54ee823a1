"""The rows of a report: a sweep's variants, plain folders or, for a run by itself, its stages."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.report.measures import Scored
from socialjax.report.runs import RunRecord, read_run
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import is_run
from socialjax.runtime.sweep_folder import Sweep, is_sweep, read_sweep

Seed = int | None  # None for a plain folder, which pairs with every seed of a sweep


@dataclasses.dataclass(frozen=True)
class Variant:
    name: str
    runs: Mapping[Seed, RunRecord]
    fields: Mapping[str, Any] | None = None  # what a sweep sets for it
    stage: int = -1  # of each run

    @property
    def scored(self) -> dict[Seed, Scored]:
        """Of the finished runs."""
        return {seed: run.evaluations[self.stage].scored for seed, run in self.runs.items() if run.evaluations}

    @property
    def started(self) -> dict[Seed, Scored]:
        """Before GRPO, of the finished runs that had it."""
        return {
            seed: run.evaluations[-2].scored
            for seed, run in self.runs.items()
            if run.evaluations and run.evaluations[-1].trained
        }


def read_variants(folders: Sequence[AnyPath]) -> list[Variant]:
    variants: list[Variant] = []
    for folder, name in zip(folders, short_names(folders), strict=True):
        if is_sweep(folder):
            variants += _of_sweep(read_sweep(folder), f"{name}/" if len(folders) > 1 else "")
        elif is_run(folder):
            variants.append(Variant(name, {None: read_run(folder)}))
        else:
            raise UserError(
                f"{folder} is neither a run nor a sweep. Name a --workdir of train, eval, attribute or sweep."
            )
    return variants


def evaluations_of(run: RunRecord) -> list[Variant]:
    return [Variant(stage.name, {None: run}, stage=index) for index, stage in enumerate(run.evaluations)]


def short_names(folders: Sequence[AnyPath]) -> list[str]:
    """As much of the end of each path as tells them apart."""
    for depth in range(1, max(len(folder.parts) for folder in folders) + 1):
        names = ["/".join(folder.parts[-depth:]) for folder in folders]
        if len(set(names)) == len(names):
            return names
    raise UserError("A folder is named twice. Name each once.")


def _of_sweep(sweep: Sweep, prefix: str) -> list[Variant]:
    variants = []
    for name, fields in sweep.variants.items():
        runs: dict[Seed, RunRecord] = {seed: read_member(sweep.run(name, seed)) for seed in sweep.seeds}
        variants.append(Variant(prefix + without_keys(name), runs, without_keys(fields)))
    return variants


def read_member(folder: AnyPath) -> RunRecord:
    """One damaged run must not hide the others."""
    try:
        return read_run(folder) if is_run(folder) else RunRecord(folder, trouble="not started, or refused")
    except Unreachable:
        raise
    except UserError as error:
        return RunRecord(folder, trouble=f"unreadable ({error})")
