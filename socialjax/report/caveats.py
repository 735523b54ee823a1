"""What a reader must know before trusting a row: missing runs and items, and how it is unlike the reference."""

import collections

from socialjax.report.conditions import CUSTOM_REWARD
from socialjax.report.measures import Item, Measure, Scored
from socialjax.report.variants import Variant

_REWORDING = ("option order", "protocol")  # conditions under which one task reads differently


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
    gaps = sum((collections.Counter(found.gaps) for found in scored), collections.Counter[str]())
    notes += [f"{reason}, not counted: {count}" for reason, count in gaps.items()]
    if departures := dict.fromkeys(
        departure for run in variant.runs.values() for departure in run.results.get("departures", ())
    ):
        notes.append(f"it departs from the authors' protocol: {', '.join(departures)}")
    if mixed := [name for name, values in _conditions(variant).items() if len(values) > 1]:
        notes.append(f"its seeds differ in the {', '.join(mixed)}")
    if surplus := sum(found.surplus for found in scored):
        notes.append(f"items from before a lower limit or an edit, which count here and not in results.json: {surplus}")
    return notes


def unlike(variant: Variant, reference: Variant) -> list[str]:
    """Each condition of the evaluation that differs, in words."""
    if not (variant.scored and reference.scored):
        return []
    ours, theirs = (
        {name: " or ".join(x) for name, x in _conditions(compared).items()} for compared in (variant, reference)
    )
    notes = [
        f"another {name} ({ours[name]}, not {theirs[name]})"
        for name in ours
        if theirs.get(name, ours[name]) != ours[name]
    ]
    tasks, others = _tasks(variant), _tasks(reference)
    apart = namesakes(*(next(iter(compared.scored.values())) for compared in (variant, reference)))
    shared = (tasks.keys() & others.keys()) - apart
    if not tasks.keys() == shared == others.keys():
        lists = f"{len(tasks)} of {source(variant)}, not {len(others)} of {source(reference)}"
        notes.append(f"another task list ({lists}; {len(shared)} shared)")
    if reworded := sum(tasks[item] != others[item] for item in shared):
        notes.append(f"another wording in {reworded} of the shared tasks")
    return notes


def namesakes(ours: Scored, theirs: Scored) -> set[Item]:
    """Items that have one id in both, but are other tasks. They are never paired."""
    asked_otherwise = any(ours.conditions.get(name) != theirs.conditions.get(name) for name in _REWORDING)
    if asked_otherwise and ours.source == theirs.source:
        return set()
    tasks = {item for item, wording in ours.tasks.items() if theirs.tasks.get(item, wording) != wording}
    return tasks | {item for item, parts in ours.parts.items() if tasks.intersection(parts)}


def means_the_same(measure: Measure, ours: Scored, theirs: Scored) -> bool:
    """Two custom rewards share a column and nothing else."""
    rewards = {compared.conditions.get(CUSTOM_REWARD) for compared in (ours, theirs)} - {None}
    return len(rewards) < 2 or (measure.part, measure.name) not in (("training", "custom"), ("training", "reward"))


def source(variant: Variant) -> str:
    return (
        ", ".join(sorted({run.results["data"] for run in variant.runs.values() if "data" in run.results})) or "a file"
    )


def _conditions(variant: Variant) -> dict[str, list[str]]:
    found = collections.defaultdict(set)
    for scored in variant.scored.values():
        for name, value in scored.conditions.items():
            found[name].add(value)
    return {name: sorted(values) for name, values in found.items()}


def _tasks(variant: Variant) -> dict[Item, str]:
    return {item: wording for scored in variant.scored.values() for item, wording in scored.tasks.items()}
