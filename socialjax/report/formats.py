"""A comparison as text. Names come from data and from users, so each format keeps them from acting."""

import csv as csv_module
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence

import rich.box
import rich.console
import rich.table

from socialjax.evaluation.intervals import Estimate
from socialjax.report import partners
from socialjax.report.comparison import Comparison
from socialjax.report.measures import Measure
from socialjax.report.tables import UNLIKE, Cell, Table, scaled, tables
from socialjax.runtime.text import printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")  # within a word, _ is plain
_LATEX = {character: f"\\{character}" for character in "_%&#${}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ or a rule, these two would be arguments
    "*": "{*}",
    UNLIKE: r"\dag{}",
}


def terminal(comparison: Comparison) -> str:
    text = io.StringIO()
    console = rich.console.Console(
        file=text, width=10_000, color_system=None, force_jupyter=False, markup=False, emoji=False, highlight=False
    )
    for table in tables(comparison):
        grid = rich.table.Table(*map(printable, table.header), box=rich.box.SIMPLE_HEAD)
        for row in table.rows:
            grid.add_row(*(_joined(printable(cell.text), cell, table) + cell.mark for cell in row))
        console.print(printable(table.title), grid, *(f"  {printable(note)}" for note in table.notes), "", sep="\n")
    lines = "\n".join(line.rstrip() for line in text.getvalue().splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip() + "\n"


def markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(text))

    def write(table: Table) -> str:
        rows = [list(map(escape, table.header)), ["---", *["---:"] * (len(table.header) - 1)]]
        rows += [[_joined(escape(cell.text), cell, table) + escape(cell.mark) for cell in row] for row in table.rows]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        notes = "\n".join(f"- {escape(note)}" for note in table.notes)
        return "\n\n".join(part for part in (f"**{escape(table.title).strip()}**", grid, notes) if part)

    return "\n\n".join(map(write, tables(comparison))) + "\n"


def latex(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX)))

    def written(cell: Cell, table: Table) -> str:
        text = f"${cell.text}$" if cell.is_number else escape(cell.text)
        text += rf"\rlap{{\textsuperscript{{{escape(cell.mark)}}}}}" if cell.mark else ""
        return rf"{text}\enspace{{\scriptsize ${cell.interval}$}}" if cell.interval and not table.brief else text

    def write(table: Table) -> str:
        lines = [
            r"\begin{table}[t]",
            r"\centering\small",
            rf"\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            " & ".join(map(escape, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(written(cell, table) for cell in row) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    return "\n\n".join([r"% Needs \usepackage{booktabs}", *map(write, tables(comparison))]) + "\n"


def csv(comparison: Comparison) -> str:
    """A line for each row and measure, with every interval. What is missing is empty."""
    text, headline = io.StringIO(), comparison.headline
    writer = csv_module.writer(text, lineterminator="\n")
    figures = [f"{kind}{end}" for kind in ("mean", "difference", "gain") for end in ("", "_low", "_high")]
    writer.writerow(["variant", "part", "measure", "runs", "values", *figures, "notes"])
    parts = ("test", "training", "position", "category")
    measures = [headline, *(measure for part in parts for measure in comparison.measures(part))]
    for row in comparison.rows:
        name, notes = _inert(row.variant.name), _inert("; ".join([*row.alarms, *row.unlike, *row.missing]))
        for measure in measures:
            mean, gain = row.means.get(measure), row.gain if measure == headline else None
            runs = sum(bool(scored.values.get(measure)) for scored in row.variant.scored.values())
            numbers = [
                x for estimate in (mean, row.differences.get(measure), gain) for x in _figures(estimate, measure)
            ]
            writer.writerow(
                [name, measure.part, _inert(measure.label), runs, mean["count"] if mean else 0, *numbers, notes]
            )
    writer.writerows(_against_partners(grid, headline) if (grid := partners.grid(comparison)) else ())
    return text.getvalue()


def _against_partners(grid: partners.Grid, headline: Measure) -> Iterator[list[object]]:
    for model, own in grid.pairings.items():
        means = [(partner, 1, pairing.mean, pairing.unlike) for partner, pairing in own.items()]
        means += [("all partners", len(own), grid.overall[model], ())] if model in grid.overall else []
        for partner, runs, mean, notes in means:
            numbers = [runs, mean["count"] if mean else 0, *_figures(mean, headline), *[""] * 6]
            yield [_inert(model), "partner", _inert(partner), *numbers, _inert("; ".join(notes))]


def _figures(estimate: Estimate | None, measure: Measure) -> Sequence[str]:
    return ["" if math.isnan(x) else f"{x:z.6g}" for x in scaled(estimate, measure)] if estimate else [""] * 3


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, also where it splits the line at semicolons."""
    return re.sub(r"""(^|;)(?=[\s"]*[=+\-@])""", r"\1'", printable(text))


def _joined(text: str, cell: Cell, table: Table) -> str:
    return f"{text} {cell.interval}" if cell.interval and not table.brief else text


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "csv": csv,
    "latex": latex,
}
