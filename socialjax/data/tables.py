"""Files and folders as rows of named cells. Knows formats and encodings, not what the columns mean."""

import codecs
import collections
import csv
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from socialjax.data.cells import warn_once
from socialjax.data.rows import TOO_DEEP, IsHeader, Row
from socialjax.runtime.errors import UserError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")
MAX_FILE_BYTES = 1 << 30  # unpacked

_TITLE_LINES = 50  # how far down a header is looked for
_NOTES = re.compile(r"(?i)(readme|licen[cs]e|thumbs\.db|desktop\.ini).*|.*\.md")

Grid = Sequence[tuple[str, Sequence[Any]]]  # the place and the cells of each row


def data_files(path: Path) -> list[Path]:
    """The file itself, or the data files under a folder."""
    return [file for file in _visible_files(path) if _suffix(file) in SUFFIXES] if path.is_dir() else [path]


def read_rows(path: Path, is_header: IsHeader) -> Iterator[Row]:
    """Every row of a file, or of the data files under a folder."""
    files = data_files(path)
    if not files:
        raise UserError(f"{path} holds no data file. Files must end in {', '.join(SUFFIXES)}.")
    if others := [f.name for f in _visible_files(path) if _suffix(f) not in SUFFIXES and not _NOTES.fullmatch(f.name)]:
        listed = ", ".join(others[:5]) + ", ..." * (len(others) > 5)
        warn_once(f"{path}: left out {listed}. A folder's data files must end in {', '.join(SUFFIXES)}.")
    for file in files:
        yield from _read_file(file, is_header)


def _visible_files(folder: Path) -> list[Path]:
    """Without hidden ones and those that editors leave behind."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(folder).parts)
    )


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_file(path: Path, is_header: IsHeader) -> Iterable[Row]:
    try:
        _check_size(path.stat().st_size, str(path))
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
            _check_size(len(data), str(path))
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read ({error}). Check its permissions, or copy it again.") from error
    # The content decides where it can, since files are often saved under the wrong ending.
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(data, str(path), is_header)
    if data.startswith(b"PAR1"):
        return _read_parquet(data, str(path))
    text = _unfenced(_decode(data, str(path)))
    if not text.strip():
        raise UserError(f"{path} is empty. Fill it, or remove it.")
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or "json" in _suffix(path):
        return _read_json(text, str(path), is_header)
    return _read_delimited(text, str(path), is_header)


def _check_size(size: int, origin: str) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{origin} holds more than {MAX_FILE_BYTES:,} bytes. Split it into a folder of files.")


def _unfenced(text: str) -> str:
    """Without the code fence that a chat model puts round a file. The lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*+)```\w*(\n.*\n)```\s*", text, re.S)
    return fenced[1] + fenced[2] if fenced else text


def _decode(data: bytes, origin: str) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif 0 in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    remedy = "Save it as CSV or JSON Lines in UTF-8, or as xlsx."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = data.decode("cp1252", errors="replace")
        # Almost any bytes are valid Windows-1252, but damaged UTF-8 and other scripts come out as runs of accents.
        partly_utf8 = not data[: error.start].isascii()
        if encoding != "utf-8" or partly_utf8 or re.search("\ufffd|[\xa1-\xff]{4}|Ã[\xa0-\xbf]|â€", text):
            line = data.count(b"\n", 0, error.start) + 1
            raise UserError(f"{origin}, line {line}: not UTF-8, UTF-16 or Windows-1252 text. {remedy}") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(f"{origin}, line {line}: a NUL character, which no text holds. {remedy}")
    # Joined files have a byte-order mark at the start of each part.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").removeprefix("\ufeff")


def _read_json(text: str, origin: str, is_header: IsHeader) -> Iterator[Row]:
    """Reads a stream of JSON values, which covers JSON Lines, indented records, an array and a wrapped array."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, strict=False)
    gap = re.compile(r"(?:[\s,]++|(?://|#).*)*+")  # comments may stand between records
    start, end, line = 0, 0, 1
    while (following := gap.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, following)
        start, is_first = following, not end
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise UserError(f"{origin}, line {line}: {TOO_DEEP}") from None
        except ValueError as error:
            raise UserError(
                f"{origin}, line {line}: not valid JSON at {text[start : start + 30]!r} ({error}). "
                "Complete or mend the record: JSON has no single quotes or trailing commas."
            ) from error
        value = _unwrapped(value, is_header) if is_first and isinstance(value, dict) else value
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"item {number} of the list at line {line}" if isinstance(value, list) else f"line {line}"
            if not isinstance(record, dict):
                raise UserError(f'{origin}, {place}: not a record. Write each as {{"name": value, ...}}.')
            yield Row(origin, place, record)


def _unwrapped(value: dict[str, Any], is_header: IsHeader) -> Any:
    """The records of an object that holds them as its one list, or column by column as pandas writes by default."""
    parts = list(value.values())
    if not is_header(list(value)):
        arrays = [part for part in parts if isinstance(part, list) and part and isinstance(part[0], dict)]
        return arrays[0] if len(arrays) == 1 else value
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() and "".join(part).isdigit() for part in parts):
        return [{name: column[index] for name, column in value.items()} for index in parts[0]]
    return value


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    for key, value in pairs:
        if record[key] is not value and record[key] != value:
            raise ValueError(f"{key!r} has two values")
    return record


def _read_delimited(text: str, origin: str, is_header: IsHeader) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in ",;\t|":
        # Each line is tried alone, so that a stray quote in a title cannot swallow the header.
        above: list[list[str]] = []
        for number, line in enumerate(text.split("\n", _TITLE_LINES)[:_TITLE_LINES], 1):
            names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(names):
                _mention_titles(above, names, f"{origin}, line")
                body = text.split("\n", number - 1)[-1]
                return _name_cells(_split_lines(body, delimiter, number, origin), origin)
            above.append(names)
    raise _no_header(origin, text.strip().partition("\n")[0])


def _mention_titles(above: Sequence[Sequence[str]], header: Sequence[str], where: str) -> None:
    """Sorting a sheet can move its header below some of its rows."""
    for number, cells in enumerate(above, 1):
        if sum(map(bool, cells)) > max(2, sum(map(bool, header)) / 2):
            warn_once(f"{where} {number} stands above the header and is left out. If it is data, move it below.")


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
        # Many programs write TSV without quoting, and stories often open with direct speech.
        return [(f"line {number}", row.split("\t")) for number, row in enumerate(text.split("\n"), first)]
    return rows


def _read_workbook(data: bytes, origin: str, is_header: IsHeader) -> list[Row]:
    import openpyxl

    try:
        _check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()), origin)
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever zip, XML and its own checks raise
        raise UserError(f"{origin} is not an xlsx workbook ({error}). Unpack it, or save it again as xlsx.") from error
    rows: list[Row] = []
    first_lines = {}  # of the sheets without a header
    for sheet in book.worksheets:
        grid, where = _sheet_cells(sheet), f"{origin}, sheet {sheet.title!r}"
        texts = [[str(cell) for cell in grid.get(n, []) if cell is not None] for n in range(1, _TITLE_LINES + 1)]
        header = next((index for index, names in enumerate(texts) if is_header(names)), None)
        if header is not None:
            _mention_titles(texts[:header], texts[header], f"{where}, row")
            rows += _name_cells([(f"row {number}", cells) for number, cells in grid.items() if number > header], where)
        elif grid:
            first_lines[sheet.title] = ", ".join(str(cell) for cell in grid[min(grid)] if cell is not None)
    if first_lines and not rows:
        raise _no_header(origin, next(iter(first_lines.values())))
    for title in first_lines:
        warn_once(f"{origin}: sheet {title!r} has no header row and is left out.")
    return rows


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


def _read_parquet(data: bytes, origin: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read().to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{origin} is a damaged Parquet file ({error}). Write or copy it again.") from error
    return [Row(origin, f"row {number}", record) for number, record in enumerate(records, 1)]


def _name_cells(grid: Grid, origin: str) -> Iterator[Row]:
    """Names the cells of each row after the first row's."""
    (header_place, header), *body = (
        (place, [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]) for place, cells in grid
    )
    names = [f"column {number}" if name is None else str(name) for number, name in enumerate(header, 1)]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UserError(f"{origin}, {header_place}: two columns are called {repeated[0]!r}. Rename one.")
    for place, cells in body:
        if cells == header or all(cell is None for cell in cells):
            continue
        if any(cell is not None for cell in cells[len(names) :]):
            raise UserError(
                f"{origin}, {place}: {len(cells)} cells under {len(names)} column names. "
                "Name every column, and put a cell that holds the separator in quotes."
            )
        yield Row(origin, place, dict(zip(names, [*cells, *[None] * len(names)], strict=False)))


def _no_header(origin: str, first_line: str) -> UserError:
    return UserError(
        f"{origin}: no header row with known column names; it starts with {first_line[:120]!r}. "
        "Add a header, or say which column is which by appending ::FIELD=COLUMN,... to the source."
    )
