"""Tables as text. Names and comments come from data and from users, so each layout keeps them from acting."""

import io
import re
from collections.abc import Sequence

import rich.box
import rich.console
import rich.table

from socialjax.report.tables import UNLIKE, Cell, Table
from socialjax.runtime.text import printable

_PROSE_WIDTH = 70  # characters in a terminal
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


def terminal(tables: Sequence[Table]) -> str:
    text = io.StringIO()
    console = rich.console.Console(
        file=text, width=10_000, color_system=None, force_jupyter=False, markup=False, emoji=False, highlight=False
    )
    for table in tables:
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD)
        for name in table.header:
            grid.add_column(printable(name), max_width=_PROSE_WIDTH if name == table.prose else None, overflow="fold")
        for row in table.rows:
            grid.add_row(*(_joined(printable(cell.text), cell, table) + cell.mark for cell in row))
        console.print(printable(table.title), grid, *(f"  {printable(note)}" for note in table.notes), "", sep="\n")
    lines = "\n".join(line.rstrip() for line in text.getvalue().splitlines())
    return re.sub(r"\n{3,}", "\n\n", lines).strip() + "\n"


def markdown(tables: Sequence[Table]) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(text))

    def write(table: Table) -> str:
        rows = [list(map(escape, table.header)), ["---:" if kind == "r" else "---" for kind in _columns(table)]]
        rows += [[_joined(escape(cell.text), cell, table) + escape(cell.mark) for cell in row] for row in table.rows]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        notes = "\n".join(f"- {escape(note)}" for note in table.notes)
        return "\n\n".join(part for part in (f"**{escape(table.title).strip()}**", grid, notes) if part)

    return "\n\n".join(map(write, tables)) + "\n"


def latex(tables: Sequence[Table], label: str | None = None) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", printable(text).translate(str.maketrans(_LATEX)))

    def written(cell: Cell, table: Table) -> str:
        text = f"${cell.text}$" if cell.is_number else escape(cell.text)
        text += rf"\rlap{{\textsuperscript{{{escape(cell.mark)}}}}}" if cell.mark else ""
        if not cell.interval or table.brief:
            return text
        interval = rf"{{\scriptsize ${cell.interval}$}}"
        if table.stacked:
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}\\{interval}\end{{tabular}}"
        return rf"{text}\enspace{interval}"

    def write(table: Table, name: str) -> str:
        lines = [
            r"\begin{table}[t]",
            r"\centering\small",
            rf"\caption{{{escape(' '.join([f'{table.title}.', *table.notes]))}}}",
            rf"\label{{{name}}}",
            rf"\begin{{tabular}}{{{''.join(_columns(table))}}}",
            r"\toprule",
            " & ".join(map(escape, table.header)) + r" \\",
            r"\midrule",
            *(" & ".join(written(cell, table) for cell in row) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    return "\n\n".join([r"% Needs \usepackage{booktabs}", *map(write, tables, _labels(tables, label))]) + "\n"


def _labels(tables: Sequence[Table], first: str | None) -> list[str]:
    """From the titles. With `first`, the others begin with it, so that two reports can stand in one paper."""
    labels = [first] if first else []
    for table in tables[len(labels) :]:
        words = "-".join(re.findall("[a-z0-9]+", table.title.lower()))
        label = f"{first}-{words}" if first else f"tab:{words}"
        labels.append(f"{label}-{len(labels) + 1}" if label in labels else label)
    return labels


def _joined(text: str, cell: Cell, table: Table) -> str:
    return f"{text} {cell.interval}" if cell.interval and not table.brief else text


def _columns(table: Table) -> list[str]:
    """How each is aligned, in LaTeX's letters."""
    labels = table.labels or table.header[:1]
    return [r"p{.35\linewidth}" if name == table.prose else "l" if name in labels else "r" for name in table.header]


def laid_out(tables: Sequence[Table], name: str, label: str | None = None) -> str:
    return latex(tables, label) if name == "latex" else {"terminal": terminal, "markdown": markdown}[name](tables)
