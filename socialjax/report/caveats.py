"""What a reader must know before trusting a row: missing runs and items, and how it is unlike the reference."""

import collections

from socialjax.report.measures import Item
from socialjax.report.variants import Variant


def missing(variant: Variant) -> list[str]:
    troubles = collections.defaultdict(list)
    for seed, run in variant.runs.items():
        if run.trouble:
            troubles[run.trouble].append(seed)
    notes = [
        trouble if None in seeds else f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))} {trouble}"
        for trouble, seeds in troubles.items()
    ]
    scored = variant.scored.values()
    gaps = sum((collections.Counter(one.gaps) for one in scored), collections.Counter[str]())
    notes += [f"{reason}, not counted: {count}" for reason, count in gaps.items()]
    if surplus := sum(one.surplus for one in scored):
        notes.append(f"items from before a lower limit or an edit, which count here and not in results.json: {surplus}")
    return notes


def unlike(variant: Variant, reference: Variant) -> list[str]:
    """Each condition of the evaluation that differs, in words."""
    if not (variant.scored and reference.scored):
        return []
    ours, theirs = _conditions(variant), _conditions(reference)
    notes = [
        f"another {name} ({ours[name]}, not {theirs[name]})"
        for name in ours
        if theirs.get(name, ours[name]) != ours[name]
    ]
    tasks, others = _tasks(variant), _tasks(reference)
    shared = tasks.keys() & others.keys()
    if tasks.keys() != others.keys():
        lists = f"{len(tasks)} of {source(variant)}, not {len(others)} of {source(reference)}"
        notes.append(f"another task list ({lists}; {len(shared)} shared)")
    if reworded := sum(tasks[item] != others[item] for item in shared):
        notes.append(f"another wording in {reworded} of the shared tasks")
    return notes


def source(variant: Variant) -> str:
    return (
        ", ".join(sorted({run.results["data"] for run in variant.runs.values() if "data" in run.results})) or "a file"
    )


def _conditions(variant: Variant) -> dict[str, str]:
    found = collections.defaultdict(set)
    for scored in variant.scored.values():
        for name, value in scored.conditions.items():
            found[name].add(value)
    return {name: " or ".join(sorted(values)) for name, values in found.items()}


def _tasks(variant: Variant) -> dict[Item, str]:
    return {item: wording for scored in variant.scored.values() for item, wording in scored.tasks.items()}
