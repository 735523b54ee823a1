"""The sheets of an xlsx workbook as rows."""

import io
import re
import zipfile
from typing import Any

from socialjax.data.cells import NoValue, warn_once
from socialjax.data.rows import IsHeader, Row, check_size
from socialjax.data.tables.grid import TITLE_LINES, mention_titles, name_cells, no_header
from socialjax.runtime.errors import UserError


def read_workbook(data: bytes, origin: str, is_header: IsHeader) -> list[Row]:
    try:
        check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), origin)
        book = _open(data)
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, XML and its own checks raise
        raise UserError(f"{origin} is not an xlsx workbook ({error}). Unpack it, or save it again as xlsx.") from error
    rows: list[Row] = []
    first_lines = {}  # of the sheets without a header
    for sheet in book.worksheets:
        grid, where = _sheet_cells(sheet), f"{origin}, sheet {sheet.title!r}"
        texts = [[str(cell) for cell in grid.get(n, []) if cell is not None] for n in range(1, TITLE_LINES + 1)]
        header = next((index for index, names in enumerate(texts) if is_header(names)), None)
        if header is not None:
            mention_titles(texts[:header], texts[header], f"{where}, row")
            rows += name_cells([(f"row {number}", cells) for number, cells in grid.items() if number > header], where)
        elif grid:
            first_lines[sheet.title] = ", ".join(str(cell) for cell in grid[min(grid)] if cell is not None)
    if first_lines and not rows:
        raise no_header(origin, next(iter(first_lines.values())))
    for title in first_lines:
        warn_once(f"{origin}: sheet {title!r} has no header row and is left out.")
    return rows


def _open(data: bytes) -> Any:
    """With the saved result in place of each formula. A workbook that a script wrote has none."""
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data))
    formulas = [cell for sheet in book.worksheets for cell in sheet._cells.values() if cell.data_type == "f"]
    if formulas:
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    for formula in formulas:
        cell = book[formula.parent.title][formula.coordinate]
        if cell.value is None and cell.data_type == "n":  # a result of "" is typed as text
            cell.value, cell.data_type = "a formula without a saved result", "e"
    return book


def _sheet_cells(sheet: Any) -> dict[int, list[Any]]:
    """The rows that hold something, by number. `iter_rows` would fill a million rows to reach one formatted cell."""
    values = {place: _as_shown(cell) for place, cell in sheet._cells.items() if cell.value is not None}
    for merged in sheet.merged_cells.ranges:  # a story merged down the rows of its questions belongs to each
        if (value := values.get((merged.min_row, merged.min_col))) is not None:
            values |= dict.fromkeys(merged.left, value)
    grid: dict[int, list[Any]] = {}
    for row, column in sorted(values):
        cells = grid.setdefault(row, [])
        cells += [*[None] * (column - 1 - len(cells)), values[row, column]]
    return grid


def _as_shown(cell: Any) -> Any:
    """A spreadsheet keeps a typed "50%" or "$5" as a bare number, and the sign in the cell's format."""
    if cell.data_type == "e":
        return NoValue(f"cell {cell.coordinate} holds {cell.value}")
    if isinstance(cell.value, str):
        return re.sub("(?:_x000D_|\r)\n?", "\n", cell.value)  # openpyxl leaves Excel's escape of CR
    if type(cell.value) not in (int, float):
        return cell.value
    # Without the locale, as in [$-409] or [$€-407], and the padding, as in _€.
    style = re.sub(r"\[\$([^-\]]*)[^\]]*\]|_.", r"\1", cell.number_format.partition(";")[0])
    if "%" in style:
        scale = 1 if re.search(r'[\\"] ?%', style) else 100  # a quoted sign is only a suffix
        return f"{cell.value * scale:.12g}%"
    if sign := re.search("[$€£¥]", style):
        amount = f"{cell.value:.{style.partition('.')[2].count('0')}f}"
        return f"{amount} {sign[0]}" if "0" in style[: sign.start()] else f"{sign[0]}{amount}"
    return cell.value
