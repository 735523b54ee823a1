"""The numbers of a paper's main table: variants by benchmarks, their macro average, and p-values.

The average weighs the benchmarks equally, and its interval allows for the seeds and stories that they share. Scores of
different kinds get none. A p-value is the two-sided level at which the paired difference's interval touches 0, so it
errs on the large side as the intervals do. Choosing rows or columns changes the correction.

The table's folder has an ordinary folder of `eval` for each cell, in `evals/BENCHMARK/ROW/`. `--limit` and
`--max_calls` count for each cell by itself.
"""

import dataclasses
import math
from collections.abc import Sequence

from scipy import stats

from socialjax.evaluation import pooling
from socialjax.evaluation.intervals import Estimate
from socialjax.report import caveats
from socialjax.report.comparison import Comparison, Values, as_scores, changes, compare_variants, estimators
from socialjax.report.measures import Measure
from socialjax.report.runs import RunRecord
from socialjax.report.selection import EVERYTHING, Selection
from socialjax.report.variants import Seed, Variant, read_member, short_names
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.table_folder import is_table, read_table

AVERAGE = "average"


@dataclasses.dataclass
class Entry:
    """One row on one benchmark, or on their average. What was not measured is None or NaN."""

    mean: Estimate | None = None
    runs: int = 0  # behind the mean
    difference: Estimate | None = None
    p: float = math.nan
    p_adjusted: float = math.nan  # by Benjamini and Hochberg, over the whole table
    unlike: Sequence[str] = ()  # whole notes, which name what the row is unlike
    missing: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    measure: Measure
    entries: Sequence[Entry]  # one for each row
    comparison: Comparison | None = None  # None for the average


@dataclasses.dataclass(frozen=True)
class MainTable:
    title: str
    rows: Sequence[str]
    reference: int
    columns: Sequence[Column]  # the average comes last, if there is one
    about_average: str


def main_table(folders: Sequence[AnyPath], selection: Selection = EVERYTHING) -> MainTable:
    runs = _read(folders)
    all_rows, all_columns = (list(dict.fromkeys(names)) for names in zip(*runs, strict=True))
    rows, benchmarks = selection.pick_rows(all_rows), selection.pick_columns(all_columns)
    selection.check_names(all_rows, [*all_columns, AVERAGE])
    shown = {
        selection.name(benchmark): [Variant(selection.name(row), runs.get((row, benchmark), {})) for row in rows]
        for benchmark in benchmarks
    }
    scored = (row for row in range(len(rows)) if any(own[row].scored for own in shown.values()))
    reference = next(scored, 0) if selection.reference is None else rows.index(selection.reference)
    comparisons = [compare_variants(name, variants, reference) for name, variants in shown.items()]
    columns = [Column(own.title, own.headline, _entries([own]), own) for own in comparisons]
    average, about = _average(columns, selection.name(AVERAGE))
    columns += [average] if average else []
    tested = [entry for column in columns for entry in column.entries if not math.isnan(entry.p)]
    for entry, adjusted in zip(tested, stats.false_discovery_control([entry.p for entry in tested]), strict=True):
        entry.p_adjusted = float(adjusted)
    return MainTable(", ".join(short_names(folders)), list(map(selection.name, rows)), reference, columns, about)


def _read(folders: Sequence[AnyPath]) -> dict[tuple[str, str], dict[Seed, RunRecord]]:
    """By row and benchmark."""
    runs = {}
    for folder, short in zip(folders, short_names(folders), strict=True):
        if not is_table(folder):
            raise UserError(
                f"{folder} is no table of benchmarks, and cannot be reported with one. "
                "To add its model, run eval with the table's --workdir."
            )
        table, prefix = read_table(folder), f"{short}/" if len(folders) > 1 else ""
        for name, row in table.rows.items():
            for benchmark in table.benchmarks:
                cells = {seed: table.cell(name, benchmark, seed) for seed in row.seeds}
                runs[prefix + name, benchmark] = {seed: read_member(cell) for seed, cell in cells.items()}
    return runs


def _average(columns: Sequence[Column], name: str) -> tuple[Column | None, str]:
    """A row that has no score at all is left out, or it would take the average from the others."""
    if len(columns) < 2:
        return None, ""
    started = [row for row in range(len(columns[0].entries)) if any(column.entries[row].mean for column in columns)]
    shared = [column for column in columns if started and all(column.entries[row].mean for row in started)]
    if len(shared) < 2:
        return None, "There is no average, since the rows share fewer than two benchmarks."
    if len({column.measure for column in shared}) > 1:
        return None, "There is no average, since the benchmarks' scores are of different kinds. Pick some by --columns."
    lacking = ", ".join(column.name for column in columns if all(column is not other for other in shared))
    about = f"The average weighs {', '.join(column.name for column in shared)} equally."
    about += f" It leaves out {lacking}, which not every row has." if lacking else ""
    comparisons = [column.comparison for column in shared if column.comparison]
    return Column(name, shared[0].measure, _entries(comparisons)), about


def _entries(comparisons: Sequence[Comparison]) -> list[Entry]:
    """Of one benchmark, or of the average of several."""
    measure, entries = comparisons[0].headline, []
    of_means, of_changes = estimators(measure)
    for rows in zip(*(comparison.rows for comparison in comparisons), strict=True):
        pairs, entry = list(zip(rows, comparisons, strict=True)), Entry()
        values = [{seed: own.values.get(measure, {}) for seed, own in row.variant.scored.items()} for row in rows]
        if scores := _on_shared_seeds(values):
            entry.mean, entry.runs = pooling.macro_average(scores, of_means), len(set(scores[0].seeds))
        paired = [changes(row.variant.scored, own.reference.variant.scored, measure) for row, own in pairs]
        is_compared = rows[0] is not comparisons[0].reference
        if is_compared and (scores := _on_shared_seeds(paired)):
            entry.difference, entry.p = pooling.macro_average(scores, of_changes), pooling.p_value(scores, of_changes)
        entry.unlike = list(dict.fromkeys(note for row, own in pairs for note in _unlike(row.variant, own)))
        if len(rows) == 1:
            entry.missing = rows[0].missing
        elif entry.runs < max(map(len, values)):
            entry.missing = [f"seeds that have every benchmark, and so count: {entry.runs}"]
        if is_compared and entry.runs > 1 and (count := len(set(scores[0].seeds)) if scores else 0) < entry.runs:
            entry.missing = [*entry.missing, f"seeds that are paired with the reference's: {count} of {entry.runs}"]
        entries.append(entry)
    return entries


def _on_shared_seeds(benchmarks: Sequence[Values]) -> list[pooling.Scores]:
    seeds = [seed for seed in benchmarks[0] if all(values.get(seed) for values in benchmarks)]
    return [as_scores({seed: values[seed] for seed in seeds}) for values in benchmarks] if seeds else []


def _unlike(variant: Variant, comparison: Comparison) -> list[str]:
    """Where the reference has no score, the other rows still stand side by side."""
    others = (row.variant for row in (comparison.reference, *comparison.rows))
    other = next((other for other in others if other.scored), variant)
    notes = [] if other is variant else caveats.unlike(variant, other)
    return [f"unlike {other.name}, has {'; '.join(notes)}"] if notes else []
