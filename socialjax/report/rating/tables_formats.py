"""A study's tables as text and as a page. Comments and names come from outside, so no format lets them act."""

import csv as csv_module
import io
import re
from collections.abc import Callable, Sequence

import rich.box
import rich.console
import rich.table

from socialjax.report import formats
from socialjax.report.page import _SUFFIXES, _templates
from socialjax.report.rating.tables import LABELS, Findings
from socialjax.report.tables import Cell, Table
from socialjax.runtime.outputs import write_own
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.text import encodable, printable

_COMMENT_WIDTH = 70  # characters in a terminal


def terminal(found: Sequence[Findings]) -> str:
    text = io.StringIO()
    console = rich.console.Console(
        file=text, width=10_000, color_system=None, force_jupyter=False, markup=False, emoji=False, highlight=False
    )
    for table in map(Findings.table, found):
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD)
        for name in table.header:
            grid.add_column(printable(name), max_width=_COMMENT_WIDTH if name == "comment" else None, overflow="fold")
        for row in table.rows:
            grid.add_row(*(printable(_whole(cell)) for cell in row))
        console.print(table.title, grid, *(f"  {note}" for note in table.notes), "", sep="\n")
    lines = "\n".join(line.rstrip() for line in text.getvalue().splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip() + "\n"


def markdown(found: Sequence[Findings]) -> str:
    def escape(text: str) -> str:
        return formats._MARKDOWN.sub(r"\\\g<0>", printable(text))

    def write(table: Table) -> str:
        rows = [list(map(escape, table.header)), ["---" if name in LABELS else "---:" for name in table.header]]
        rows += [
            [_whole(cell._replace(text=escape(cell.text), mark=escape(cell.mark))) for cell in row]
            for row in table.rows
        ]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"**{table.title}**", grid, "\n".join(f"- {escape(note)}" for note in table.notes)])

    return "\n\n".join(write(findings.table()) for findings in found) + "\n"


def latex(found: Sequence[Findings]) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(formats._LATEX)))

    def written(cell: Cell) -> str:
        text = f"${cell.text}$" if cell.is_number else escape(cell.text)
        text += rf"\rlap{{\textsuperscript{{{escape(cell.mark)}}}}}" if cell.mark else ""
        return rf"{text}\enspace{{\scriptsize ${cell.interval}$}}" if cell.interval else text

    def write(table: Table) -> str:
        columns = [
            r"p{.35\linewidth}" if name == "comment" else "l" if name in LABELS else "r" for name in table.header
        ]
        lines = [
            r"\begin{table}[t]",
            r"\centering\small",
            rf"\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
            rf"\begin{{tabular}}{{{''.join(columns)}}}",
            r"\toprule",
            " & ".join(map(escape, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(map(written, row)) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    return "\n\n".join([r"% Needs \usepackage{booktabs}", *(write(findings.table()) for findings in found)]) + "\n"


def csv(found: Sequence[Findings]) -> str:
    """A line for each figure and each comment. What is missing is empty."""
    text = io.StringIO()
    writer = csv_module.writer(text, lineterminator="\n")
    writer.writerow(["table", *LABELS, "measure", "value", "low", "high", "count"])
    for findings in found:
        for row in findings.rows:
            labels = [findings.name, *(formats._inert(str(row.get(label, ""))) for label in LABELS)]
            figures = [
                [formats._inert(name), *formats._figures(figure.estimate, figure.measure), figure.estimate["count"]]
                for name, figure in row.items()
                if not isinstance(figure, str)
            ]
            writer.writerows([*labels, *figure] for figure in figures or [[""] * 5])
    return text.getvalue()


def _whole(cell: Cell) -> str:
    return f"{cell.text} {cell.interval}{cell.mark}" if cell.interval else cell.text


FORMATS: dict[str, Callable[[Sequence[Findings]], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "csv": csv,
    "latex": latex,
}


def save(found: Sequence[Findings], title: str, folder: AnyPath) -> None:
    page = _templates().get_template("study.html").render(title=title, tables=map(Findings.table, found), labels=LABELS)
    texts = {"report.html": page} | {f"table.{suffix}": FORMATS[name](found) for name, suffix in _SUFFIXES.items()}
    write_own(folder, {name: encodable(text).encode() for name, text in texts.items()})
