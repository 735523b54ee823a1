"""The table of `socialjax compare`: each method's score beside what it has spent."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence

from socialjax.report import tables
from socialjax.report.comparison import compare_variants
from socialjax.report.tables import Cell, Table
from socialjax.report.variants import Variant, read_variants
from socialjax.runtime import usage
from socialjax.runtime.paths import AnyPath

_SLACK = 0.05  # by which a run may pass its budget unremarked, as its last steps cost more than the ones before


def table(folder: AnyPath, unit: str, budget: int) -> Table:
    """The first row is the first method's warm start, if it has one."""
    variants = read_variants([folder])
    has_warm_start = all(run.config.get("sft.steps") for run in variants[0].runs.values() if run.evaluations)
    start = [dataclasses.replace(variants[0], name="fine-tuning", stage=-2)] * has_warm_start
    comparison = compare_variants(folder.name, [*start, *variants], reference=0)
    if has_warm_start:
        first = dataclasses.replace(comparison.reference, gain=None, alarms=())
        comparison = dataclasses.replace(comparison, rows=[first, *comparison.rows[1:]], reference=first)
    scores, spent = tables.tables(comparison)[0], [_spent(row.variant) for row in comparison.rows]
    names = ("steps", *usage.UNITS)
    notes = [
        f"The budget of each run is {budget:,} {unit.replace('_', ' ')}.",
        "The counts are means over seeds, without evaluations.",
    ]
    for row, own in zip(comparison.rows, spent, strict=True):
        notes += _notes(row.variant, own, unit, budget)
    rows = [[*cells, *(_mean(own, name) for name in names)] for cells, own in zip(scores.rows, spent, strict=True)]
    header = [*scores.header, "GRPO steps", *(name.replace("_", " ") for name in usage.UNITS)]
    return dataclasses.replace(scores, header=header, rows=rows, notes=[*scores.notes, *notes])


def _spent(variant: Variant) -> list[collections.Counter[str]]:
    """By each finished run."""
    totals = []
    for run in (run for run in variant.runs.values() if run.evaluations):
        stages, is_warm_start = usage.by_stage(run.folder), variant.stage == -2
        counted = list(stages.values())[: list(stages).index("sft") + 1 if is_warm_start else None]
        steps = 0 if is_warm_start else run.config["grpo.steps"]
        totals.append(sum(counted, collections.Counter(steps=steps)))
        totals[-1].update({f"{unit} a step": stages["grpo"][unit] // steps for unit in usage.UNITS if steps})
    return totals


def _mean(spent: Sequence[collections.Counter[str]], name: str) -> Cell:
    return (
        Cell(f"{statistics.fmean(own[name] for own in spent):,.0f}", is_number=True) if spent else Cell(tables.ABSENT)
    )


def _notes(variant: Variant, spent: Sequence[collections.Counter[str]], unit: str, budget: int) -> list[str]:
    troubles = {
        "went over the budget. Raise it, or make the stages before GRPO or a step smaller": any(
            own[unit] > (1 + _SLACK) * budget for own in spent
        ),
        "has not used its budget. Name it in the command, with all its seeds, to train it on": any(
            own["steps"] and own[unit] + own[f"{unit} a step"] < budget for own in spent
        ),
        "was killed before it could record all that it spent, so it had more": any(
            own[usage.UNFINISHED] for own in spent
        ),
        "has a server that does not count its tokens, so it had more": any(own[usage.UNREPORTED] for own in spent),
    }
    return [f"{tables.ALARM}{variant.name} {trouble}." for trouble, found in troubles.items() if found]
