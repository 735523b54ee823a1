"""A study's tables as text and as a page. Comments and names come from outside, so no format lets them act."""

import csv as csv_module
import io
from collections.abc import Sequence

from socialjax.report import formats
from socialjax.report.layouts import laid_out
from socialjax.report.page import templates
from socialjax.report.rating.tables import LABELS, Findings
from socialjax.runtime.outputs import write_own
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.text import encodable


def written(found: Sequence[Findings], name: str, label: str | None = None) -> str:
    return csv(found) if name == "csv" else laid_out([findings.table() for findings in found], name, label)


def csv(found: Sequence[Findings]) -> str:
    """A line for each figure and each comment. What is missing is empty."""
    text = io.StringIO()
    writer = csv_module.writer(text, lineterminator="\n")
    writer.writerow(["table", *LABELS, "measure", "value", "low", "high", "count"])
    for findings in found:
        for row in findings.rows:
            labels = [findings.name, *(formats.inert(str(row.get(label, ""))) for label in LABELS)]
            figures = [
                [formats.inert(name), *formats.csv_figures(figure.estimate, figure.measure), figure.estimate["count"]]
                for name, figure in row.items()
                if not isinstance(figure, str)
            ]
            writer.writerows([*labels, *figure] for figure in figures or [[""] * 5])
    return text.getvalue()


def save(found: Sequence[Findings], title: str, folder: AnyPath, label: str | None = None) -> None:
    page = templates().get_template("study.html").render(title=title, tables=map(Findings.table, found), labels=LABELS)
    texts = {"report.html": page} | {
        f"table.{suffix}": written(found, name, label) for name, suffix in formats.SUFFIXES.items()
    }
    write_own(folder, {name: encodable(text).encode() for name, text in texts.items()})
