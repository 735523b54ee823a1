"""CSV and TSV as rows."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from socialjax.data.cells import warn_once
from socialjax.data.rows import IsHeader, Row
from socialjax.data.tables.grid import TITLE_LINES, Grid, mention_titles, name_cells, no_header
from socialjax.runtime.errors import UserError


def read_delimited(text: str, origin: str, is_header: IsHeader) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in ",;\t|":
        # Each line is tried alone, so that a stray quote in a title cannot swallow the header.
        above: list[list[str]] = []
        for number, line in enumerate(text.split("\n", TITLE_LINES)[:TITLE_LINES], 1):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names):
                mention_titles(above, names, f"{origin}, line")
                body = text.split("\n", number - 1)[-1]
                grid = _split_lines(body, delimiter, number, origin)
                _mention_short_row(grid, origin)
                return name_cells(grid, origin)
            above.append(names)
    raise no_header(origin, text.strip().partition("\n")[0])


def _split_lines(text: str, delimiter: str, first: int, origin: str) -> Grid:
    text = re.sub(r'" +$', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[tuple[str, Sequence[Any]]] = []
    line = first
    try:
        for cells in reader:
            rows.append((f"line {line}", cells))
            line = first + reader.line_num
    except csv.Error as error:
        if delimiter != "\t":
            raise UserError(
                f"{origin}, line {line}: unbalanced quotes. Put the whole cell in quotes and double those inside it."
            ) from error
        return _split_unquoted(text, first)
    if delimiter == "\t":
        # Where every line is a whole row, quotes that seem to join lines are part of the text.
        whole = [row for row in text.split("\n") if row]
        if len(whole) > sum(bool(cells) for _, cells in rows) and len({row.count("\t") for row in whole}) == 1:
            return _split_unquoted(text, first)
    return rows


def _split_unquoted(text: str, first: int) -> Grid:
    """Many programs write TSV without quoting, and stories often open with direct speech."""
    return [(f"line {number}", row.split("\t")) for number, row in enumerate(text.split("\n"), first)]


def _mention_short_row(grid: Grid, origin: str) -> None:
    """Its cells are taken from the left, which is wrong if the one left out stood in the middle."""
    width = max(number for number, name in enumerate(grid[0][1], 1) if name.strip())
    for place, cells in grid:
        if len(cells) < width and any(map(str.strip, cells)):
            warn_once(f"{origin}, {place}: {len(cells)} cells under {width} column names, so the last count as empty.")
            return
