"""The numbers of a report: each row's means, and its paired differences from its start and from the reference."""

import dataclasses
from collections.abc import Mapping, Sequence

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import Estimate
from socialjax.evaluation.pooling import Scores
from socialjax.report import caveats
from socialjax.report.alarms import alarms
from socialjax.report.measures import Item, Measure, Scored
from socialjax.report.runs import RunRecord
from socialjax.report.selection import EVERYTHING, Selection
from socialjax.report.variants import Seed, Variant, evaluations_of, read_variants, short_names
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, as_path

Values = Mapping[Seed, Mapping[Item, float]]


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
    columns: Sequence[str] = ()  # the names of the measures to show, if not all

    def measures(self, part: str) -> list[Measure]:
        """Other than the headline."""
        found = dict.fromkeys(
            measure for row in self.rows for measure in row.means if measure.part == part and measure != self.headline
        )
        if self.columns:
            return [measure for name in self.columns for measure in found if measure.name == name]
        if part in ("category", "position"):
            return sorted(found) if len(found) > 1 else []
        return list(found)


def compare(names: Sequence[str | AnyPath], selection: Selection = EVERYTHING) -> Comparison:
    if not names:
        raise UserError("There is nothing to report on. Name a run folder or a sweep's.")
    folders = [as_path(name) for name in names]
    variants = read_variants(folders)
    run, reference = variants[0].runs.get(None) if len(variants) == 1 else None, 0
    if run and len(run.evaluations) > 1:
        variants, reference = evaluations_of(run), len(run.evaluations) - 2
    known, usual = [variant.name for variant in variants], variants[reference].name
    shown = selection.pick_rows(known)
    selection.check_names(known)
    if selection.rows or selection.reference is not None:
        usual = shown[0] if selection.reference is None else selection.reference
        if not run:  # the page's colours and samples take the first of several runs for the reference
            shown.sort(key=lambda name: name != usual)
        variants, reference = [variants[known.index(name)] for name in shown], shown.index(usual)
    renamed = [dataclasses.replace(variant, name=selection.name(variant.name)) for variant in variants]
    comparison = compare_variants(", ".join(short_names(folders)), renamed, reference, run)
    measured = selection.pick_columns([measure.name for row in comparison.rows for measure in row.means])
    return dataclasses.replace(comparison, columns=measured) if selection.columns else comparison


def compare_variants(
    title: str, variants: Sequence[Variant], reference: int, run: RunRecord | None = None
) -> Comparison:
    headline = next((scored.headline for variant in variants for scored in variant.scored.values()), Measure("score"))
    rows = [_row(variant, variants[reference], headline, with_gain=not run) for variant in variants]
    return Comparison(title, rows, rows[reference], headline, run)


def _row(variant: Variant, reference: Variant, headline: Measure, with_gain: bool) -> Row:
    scored, means, differences = variant.scored, {}, {}
    for measure in dict.fromkeys(measure for found in scored.values() for measure in found.values):
        values = {seed: found.values.get(measure, {}) for seed, found in scored.items()}
        if mean := _estimate(values, estimators(measure)[0]):
            means[measure] = mean
        if variant is not reference and (difference := _difference(scored, reference.scored, measure)):
            differences[measure] = difference
    gain, notes = (
        _difference(scored, variant.started, headline),
        (caveats.missing(variant), caveats.unlike(variant, reference)),
    )
    return Row(variant, means, differences, gain if with_gain else None, *notes, alarms(variant, headline, gain))


def _difference(ours: Mapping[Seed, Scored], theirs: Mapping[Seed, Scored], measure: Measure) -> Estimate | None:
    return _estimate(changes(ours, theirs, measure), estimators(measure)[1])


def changes(ours: Mapping[Seed, Scored], theirs: Mapping[Seed, Scored], measure: Measure) -> Values:
    """Over the seeds and items that both have, and that mean the same in both."""
    found = {}
    for seed in theirs if None in ours else ours:
        new, old = ours.get(seed, ours.get(None)), theirs.get(seed, theirs.get(None))
        if new and old and caveats.means_the_same(measure, new, old):
            after, before = new.values.get(measure, {}), old.values.get(measure, {})
            apart = caveats.namesakes(new, old)
            found[seed] = {
                item: value - before[item] for item, value in after.items() if item in before and item not in apart
            }
    # One seed's interval is over items alone, and would pass for one over the several seeds that both sides show.
    return {} if len(found) == 1 < min(len(ours), len(theirs)) else found


def estimators(measure: Measure) -> tuple[intervals.Estimator, intervals.Estimator]:
    """For its values, and for their changes."""
    return (intervals.rate, intervals.paired) if measure.is_rate else (intervals.mean, intervals.mean)


def as_scores(values: Values) -> Scores:
    found = [(value, seed, item.cluster) for seed, own in values.items() for item, value in own.items()]
    return Scores(*zip(*found, strict=True))


def _estimate(values: Values, of_items: intervals.Estimator) -> Estimate | None:
    return intervals.across_seeds(*as_scores(values), of_items) if any(values.values()) else None
