"""The numbers of a report: each row's means, and its paired differences from its start and from the reference."""

import dataclasses
from collections.abc import Mapping, Sequence

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import Estimate
from socialjax.report import caveats
from socialjax.report.alarms import alarms
from socialjax.report.measures import Item, Measure, Scored
from socialjax.report.runs import RunRecord
from socialjax.report.variants import Seed, Variant, evaluations_of, read_variants, short_names
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, as_path


@dataclasses.dataclass(frozen=True)
class Row:
    """What was not measured has no entry."""

    variant: Variant
    means: Mapping[Measure, Estimate]
    differences: Mapping[Measure, Estimate]  # this row less the reference
    gain: Estimate | None  # in the headline measure, over the model that GRPO started from
    missing: Sequence[str]
    unlike: Sequence[str]
    alarms: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Comparison:
    title: str
    rows: Sequence[Row]
    reference: Row
    headline: Measure
    run: RunRecord | None  # if the report is on one plain folder

    def measures(self, part: str) -> list[Measure]:
        """Other than the headline."""
        found = dict.fromkeys(
            measure for row in self.rows for measure in row.means if measure.part == part and measure != self.headline
        )
        if part in ("category", "position"):
            return sorted(found) if len(found) > 1 else []
        return list(found)


def compare(names: Sequence[str | AnyPath]) -> Comparison:
    if not names:
        raise UserError("There is nothing to report on. Name a run folder or a sweep's.")
    folders = [as_path(name) for name in names]
    variants = read_variants(folders)
    run, reference = variants[0].runs.get(None) if len(variants) == 1 else None, 0
    if run and len(run.evaluations) > 1:
        variants, reference = evaluations_of(run), len(run.evaluations) - 2
    headline = next((scored.headline for variant in variants for scored in variant.scored.values()), Measure("score"))
    rows = [_row(variant, variants[reference], headline, with_gain=not run) for variant in variants]
    return Comparison(", ".join(short_names(folders)), rows, rows[reference], headline, run)


def _row(variant: Variant, reference: Variant, headline: Measure, with_gain: bool) -> Row:
    scored, means, differences = variant.scored, {}, {}
    for measure in dict.fromkeys(measure for found in scored.values() for measure in found.values):
        values = {seed: found.values.get(measure, {}) for seed, found in scored.items()}
        if mean := _estimate(values, intervals.rate if measure.is_rate else intervals.mean):
            means[measure] = mean
        if variant is not reference and (difference := _difference(scored, reference.scored, measure)):
            differences[measure] = difference
    gain, notes = (
        _difference(scored, variant.started, headline),
        (caveats.missing(variant), caveats.unlike(variant, reference)),
    )
    return Row(variant, means, differences, gain if with_gain else None, *notes, alarms(variant, headline, gain))


def _difference(ours: Mapping[Seed, Scored], theirs: Mapping[Seed, Scored], measure: Measure) -> Estimate | None:
    """Over the seeds and items that both have, and that mean the same in both."""
    changes = {}
    for seed in theirs if None in ours else ours:
        new, old = ours.get(seed, ours.get(None)), theirs.get(seed, theirs.get(None))
        if new and old and caveats.means_the_same(measure, new, old):
            after, before = new.values.get(measure, {}), old.values.get(measure, {})
            apart = caveats.namesakes(new, old)
            changes[seed] = {
                item: value - before[item] for item, value in after.items() if item in before and item not in apart
            }
    return _estimate(changes, intervals.paired if measure.is_rate else intervals.mean)


def _estimate(values: Mapping[Seed, Mapping[Item, float]], of_items: intervals.Estimator) -> Estimate | None:
    found = [(value, seed, item.cluster) for seed, own in values.items() for item, value in own.items()]
    if not found:
        return None
    numbers, seeds, clusters = zip(*found, strict=True)
    return intervals.across_seeds(numbers, seeds, clusters, of_items)
