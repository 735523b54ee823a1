"""A comparison in each format."""

import csv as csv_module
import io
import math
import re
from collections.abc import Iterator, Sequence

from socialjax.evaluation.intervals import Estimate
from socialjax.report import partners
from socialjax.report.comparison import Comparison
from socialjax.report.layouts import laid_out
from socialjax.report.measures import Measure
from socialjax.report.tables import scaled, tables
from socialjax.runtime.text import printable

SUFFIXES = {"terminal": "txt", "markdown": "md", "csv": "csv", "latex": "tex"}  # of each format's file


def written(comparison: Comparison, name: str, label: str | None = None) -> str:
    return csv(comparison) if name == "csv" else laid_out(tables(comparison), name, label)


def csv(comparison: Comparison) -> str:
    """A line for each row and measure, with every interval. What is missing is empty."""
    text, headline = io.StringIO(), comparison.headline
    writer = csv_module.writer(text, lineterminator="\n")
    figures = [f"{kind}{end}" for kind in ("mean", "difference", "gain") for end in ("", "_low", "_high")]
    writer.writerow(["variant", "part", "measure", "runs", "values", *figures, "notes"])
    parts = ("test", "training", "position", "category")
    measures = [headline, *(measure for part in parts for measure in comparison.measures(part))]
    for row in comparison.rows:
        name, notes = inert(row.variant.name), inert("; ".join([*row.alarms, *row.unlike, *row.missing]))
        for measure in measures:
            mean, gain = row.means.get(measure), row.gain if measure == headline else None
            runs = sum(bool(scored.values.get(measure)) for scored in row.variant.scored.values())
            numbers = [
                x for estimate in (mean, row.differences.get(measure), gain) for x in csv_figures(estimate, measure)
            ]
            writer.writerow(
                [name, measure.part, inert(measure.label), runs, mean["count"] if mean else 0, *numbers, notes]
            )
    writer.writerows(_against_partners(grid, headline) if (grid := partners.grid(comparison)) else ())
    return text.getvalue()


def _against_partners(grid: partners.Grid, headline: Measure) -> Iterator[list[object]]:
    for model, own in grid.pairings.items():
        means = [(partner, 1, pairing.mean, pairing.unlike) for partner, pairing in own.items()]
        means += [("all partners", len(own), grid.overall[model], ())] if model in grid.overall else []
        for partner, runs, mean, notes in means:
            numbers = [runs, mean["count"] if mean else 0, *csv_figures(mean, headline), *[""] * 6]
            yield [inert(model), "partner", inert(partner), *numbers, inert("; ".join(notes))]


def csv_figures(estimate: Estimate | None, measure: Measure) -> Sequence[str]:
    return ["" if math.isnan(x) else f"{x:z.6g}" for x in scaled(estimate, measure)] if estimate else [""] * 3


def inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, also where it splits the line at semicolons."""
    return re.sub(r"""(^|;)(?=[\s"]*[=+\-@])""", r"\1'", printable(text))
