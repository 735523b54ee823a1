"""A paper's main table in each format, and as a page."""

import collections
import csv as csv_module
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from socialjax.report import formats, tables
from socialjax.report.benchmarks import Column, Entry, MainTable
from socialjax.report.layouts import laid_out
from socialjax.report.page import templates
from socialjax.report.tables import ABSENT, CLEAR, UNLIKE, Cell, Table
from socialjax.runtime.outputs import write_own
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.text import encodable

_LEVEL = 0.05
_MANY_CUT_OFF = 0.05  # a share of replies from which a score says as much of the token limit as of the model


def written(table: MainTable, name: str, label: str | None = None) -> str:
    return _csv(table) if name == "csv" else laid_out(_tables(table), name, label)


def render(table: MainTable, standalone: bool = True) -> str:
    """Each benchmark's own tables follow the main ones."""
    details = [(column.name, tables.tables(column.comparison)) for column in table.columns if column.comparison]
    template = templates().get_template("page.html" if standalone else "benchmarks.html")
    return encodable(template.render(comparison=table, body="benchmarks.html", tables=_tables(table), details=details))


def save(table: MainTable, folder: AnyPath, label: str | None = None) -> None:
    texts = {f"table.{suffix}": written(table, name, label) for name, suffix in formats.SUFFIXES.items()}
    write_own(
        folder, {name: encodable(text).encode() for name, text in (texts | {"report.html": render(table)}).items()}
    )


def records(table: MainTable) -> Iterator[dict[str, Any]]:
    """One for each row and column, with NaN for what is missing."""
    for row, name in enumerate(table.rows):
        for column in table.columns:
            entry, measure = column.entries[row], column.measure
            record: dict[str, Any] = {"variant": name, "benchmark": column.name, "measure": measure.label}
            record |= {"runs": entry.runs, "values": entry.mean["count"] if entry.mean else 0}
            for kind, estimate in (("mean", entry.mean), ("difference", entry.difference)):
                figures = tables.scaled(estimate, measure) if estimate else [math.nan] * 3
                record |= zip((kind, f"{kind}_low", f"{kind}_high"), figures, strict=True)
            notes = [*entry.unlike, *_troubles(column, row), *([] if column.comparison else [table.about_average])]
            record |= {"reference": table.rows[table.reference], "p": entry.p, "p_adjusted": entry.p_adjusted}
            yield record | {"notes": "; ".join(notes)}


def _csv(table: MainTable) -> str:
    def field(value: object) -> object:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:z.6g}"
        return formats.inert(value) if isinstance(value, str) else value

    text, lines = io.StringIO(), list(records(table))
    csv_module.writer(text, lineterminator="\n").writerows([lines[0], *(map(field, line.values()) for line in lines)])
    return text.getvalue()


def _tables(table: MainTable) -> list[Table]:
    tested = any(entry.difference for column in table.columns for entry in column.entries)
    return [_scores(table, tested), *([_differences(table)] if tested else [])]


def _scores(table: MainTable, tested: bool) -> Table:
    columns, last = table.columns, table.columns[-1]
    scored = [column for column in columns if any(entry.mean for entry in column.entries)] or columns
    one_kind = len({column.measure for column in scored}) == 1
    header = ["", *(column.name if one_kind else f"{column.name}: {column.measure.label}" for column in columns)]
    rows = [
        [Cell(name), *(_marked(tables.cell(c.entries[row].mean, c.measure), c.entries[row]) for c in columns)]
        for row, name in enumerate(table.rows)
    ]
    seeds = [_seeds(table, row) for row in range(len(rows))]
    notes = ["Means with 95% intervals over clustered items. They say nothing of other seeds."]
    if set(seeds) - {"0", "1"}:
        header.insert(1, "seeds")
        rows = [[cells[0], Cell(count), *cells[1:]] for cells, count in zip(rows, seeds, strict=True)]
        notes = ["Means with 95% intervals over seeds and clustered items. Those of a single run are over items only."]
    if tested and not last.comparison:
        header.append(f"p of the {last.name}")
        rows = [
            [*cells, Cell("") if row == table.reference else _p(last.entries[row])] for row, cells in enumerate(rows)
        ]
    notes += [table.about_average] * bool(table.about_average) + [_about_p(table)] * tested + _caveats(table)
    title = f"{scored[0].measure.label.capitalize() if one_kind else 'Scores'} by benchmark"
    return Table(title, header, rows, notes, stacked=True)


def _differences(table: MainTable) -> Table:
    def shown(column: Column, row: int) -> tuple[Cell, Cell]:
        entry = column.entries[row]
        return _marked(tables.cell(entry.difference, column.measure, "+"), entry), _p(entry)

    header = ["", *(name for column in table.columns for name in (column.name, "p"))]
    rows = [
        [Cell(name), *(cell for column in table.columns for cell in shown(column, row))]
        for row, name in enumerate(table.rows)
        if row != table.reference
    ]
    notes = [
        "Differences are paired on the seeds and items that both rows have. Their 95% intervals are not corrected."
    ]
    notes.append(_about_p(table))
    if any(entry.unlike for column in table.columns for entry in column.entries):
        notes.append(f"{UNLIKE} marks a row that was measured otherwise, as the table of scores says.")
    return Table(f"Differences from {table.rows[table.reference]}", header, rows, notes, stacked=True)


def _about_p(table: MainTable) -> str:
    count = sum(not math.isnan(entry.p) for column in table.columns for entry in column.entries)
    corrected = f"corrected by Benjamini-Hochberg for all {count} comparisons" if count > 1 else "not corrected"
    return (
        f"p is two-sided, paired against {table.rows[table.reference]}, and {corrected}. "
        f"{CLEAR} marks a p below {_LEVEL}."
    )


def _caveats(table: MainTable) -> list[str]:
    """What holds for a row on several benchmarks is said once."""
    found = collections.defaultdict(list)
    for row, name in enumerate(table.rows):
        for column in table.columns:
            for note in column.entries[row].unlike if column.comparison else ():
                found[f"{UNLIKE} {name}, {note}"].append(column.name)
            for note in _troubles(column, row):
                found[f"{name}: {note}"].append(column.name)
    return [f"{note} (on {', '.join(names)})." for note, names in found.items()]


def _troubles(column: Column, row: int) -> Sequence[str]:
    notes = list(column.entries[row].missing)
    if column.comparison:
        own = column.comparison.rows[row]
        cut_off = next((mean["mean"] for measure, mean in own.means.items() if measure[:2] == ("truncated", "test")), 0)
        notes += [*own.alarms, *[f"{cut_off:.0%} of its replies reached the token limit"] * (cut_off >= _MANY_CUT_OFF)]
    return notes


def _seeds(table: MainTable, row: int) -> str:
    """Of the benchmarks that the row has, the one with the fewest."""
    done = min((column.entries[row].runs for column in table.columns if column.entries[row].runs), default=0)
    planned = max(len(column.comparison.rows[row].variant.runs) for column in table.columns if column.comparison)
    return str(done) if done == planned or planned < 2 else f"{done} of {planned}"


def _marked(cell: Cell, entry: Entry) -> Cell:
    return cell._replace(mark=CLEAR * (entry.p_adjusted < _LEVEL) + UNLIKE * bool(entry.unlike))


def _p(entry: Entry) -> Cell:
    if math.isnan(p := entry.p_adjusted):
        return Cell(ABSENT)
    return Cell("<0.001" if p < 0.001 else f"{p:.3f}", is_number=True)
