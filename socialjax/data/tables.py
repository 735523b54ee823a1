"""Files and folders as rows of named cells. Knows formats and encodings, not what the columns mean."""

import codecs
import csv
import dataclasses
import gzip
import io
import json
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from socialjax.runtime.errors import UserError

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet")

# Whether these names are a record's columns. It tells a header from a title, and a record from its wrapper.
IsHeader = Callable[[Sequence[str]], bool]


@dataclasses.dataclass(frozen=True)
class Row:
    origin: str  # the file, sheet or data set
    place: str  # "line 3", counted as the user's editor or spreadsheet does
    cells: dict[str, Any]  # an empty cell is None

    @property
    def where(self) -> str:
        return f"{self.origin}, {self.place}"


def data_files(path: Path) -> list[Path]:
    """The file itself, or the data files under a folder, without hidden ones and those that editors leave behind."""
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file()
        and _suffix(file) in SUFFIXES
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in file.relative_to(path).parts)
    )


def read_rows(path: Path, is_header: IsHeader) -> list[Row]:
    """Every row of a file, or of the data files under a folder."""
    files = data_files(path)
    if not files:
        raise UserError(f"{path} holds no data file. Files must end in {', '.join(SUFFIXES)}.")
    return [row for file in files for row in _read_file(file, is_header)]


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_file(path: Path, is_header: IsHeader) -> list[Row]:
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError) as error:
        raise UserError(f"{path} cannot be read ({error}). Check its permissions, or copy it again.") from error
    # The content decides where it can, since files are often saved under the wrong ending.
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(data, str(path), is_header)
    if data.startswith(b"PAR1"):
        return _read_parquet(data, str(path))
    text = _decode(data, str(path))
    if not text.strip():
        raise UserError(f"{path} is empty. Fill it, or remove it.")
    if _suffix(path) not in (".csv", ".tsv") and ("json" in _suffix(path) or text.lstrip().startswith(("{", "["))):
        return list(_read_json(text, str(path), is_header))
    return _read_delimited(text, str(path), is_header)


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
        raise UserError(f"{origin} is not a text file. {remedy}")
    # Joined files have a byte-order mark at the start of each part.
    return re.sub(r"\r\n?", "\n", text).replace("\n\ufeff", "\n").removeprefix("\ufeff")


def _read_json(text: str, origin: str, is_header: IsHeader) -> Iterator[Row]:
    """Reads a stream of JSON values, which covers JSON Lines, indented records, an array and a wrapped array."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, strict=False)
    next_value = re.compile(r"[^\s,]")
    start, end, line = 0, 0, 1
    while found := next_value.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{origin}, line {line}: not valid JSON at {text[start : start + 30]!r} ({error}). "
                "Mend it: JSON has no comments, code fences, single quotes or trailing commas."
            ) from error
        if isinstance(value, dict) and not is_header(list(value)) and start == len(text) - len(text.lstrip()):
            arrays = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
            value = arrays[0] if len(arrays) == 1 else value
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"item {number} of the list at line {line}" if isinstance(value, list) else f"line {line}"
            if not isinstance(record, dict):
                raise UserError(f'{origin}, {place}: not a record. Write each as {{"name": value, ...}}.')
            yield Row(origin, place, record)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    for key, value in pairs:
        if record[key] is not value and record[key] != value:
            raise ValueError(f"{key!r} has two values")
    return record


def _read_delimited(text: str, origin: str, is_header: IsHeader) -> list[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in ",;\t|":
        # Each line is tried alone, so that a stray quote in a title cannot swallow the header.
        for number, line in enumerate(text.split("\n", 50)[:50], 1):
            if is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])):
                body = text.split("\n", number - 1)[-1]
                return list(_name_cells(_split_lines(body, delimiter, number, origin), origin))
    raise _no_header(origin, text.strip().partition("\n")[0])


def _split_lines(text: str, delimiter: str, first: int, origin: str) -> list[tuple[str, Sequence[Any]]]:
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
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{origin} is not an xlsx workbook ({error}). Unpack it, or save it again as xlsx.") from error
    rows: list[Row] = []
    first_lines = {}  # of the sheets without a header
    for sheet in book.worksheets:
        grid = [list(cells) for cells in sheet.iter_rows(values_only=True)]
        for merged in sheet.merged_cells.ranges:  # a story merged down the rows of its questions belongs to each
            for cells in grid[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        texts = [[str(cell) for cell in cells if cell is not None] for cells in grid[:50]]
        header = next((index for index, names in enumerate(texts) if is_header(names)), None)
        if header is not None:
            numbered = [(f"row {number}", cells) for number, cells in enumerate(grid[header:], header + 1)]
            rows += _name_cells(numbered, f"{origin}, sheet {sheet.title!r}")
        elif any(texts):
            first_lines[sheet.title] = ", ".join(next(filter(None, texts)))
    if first_lines and not rows:
        raise _no_header(origin, next(iter(first_lines.values())))
    for title in first_lines:
        logging.getLogger(__name__).warning("%s: sheet %r has no header row and is left out.", origin, title)
    return rows


def _read_parquet(data: bytes, origin: str) -> list[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        records = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read().to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{origin} is a damaged Parquet file ({error}). Write or copy it again.") from error
    return [Row(origin, f"row {number}", record) for number, record in enumerate(records, 1)]


def _name_cells(grid: Iterable[tuple[str, Sequence[Any]]], origin: str) -> Iterator[Row]:
    """Names the cells of each row after the first row's."""
    (header_place, header), *body = (
        (place, [(cell.strip() or None) if isinstance(cell, str) else cell for cell in cells]) for place, cells in grid
    )
    names = [f"column {number}" if name is None else str(name) for number, name in enumerate(header, 1)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{origin}, {header_place}: two columns are called {repeated[0]!r}. Rename one.")
    for place, cells in body:
        if cells == header or all(cell is None for cell in cells):
            continue
        if any(cell is not None for cell in cells[len(names) :]):
            raise UserError(
                f"{origin}, {place}: {len(cells)} cells under {len(names)} column names. "
                "Put a cell that holds the separator in quotes."
            )
        yield Row(origin, place, dict(zip(names, [*cells, *[None] * len(names)], strict=False)))


def _no_header(origin: str, first_line: str) -> UserError:
    return UserError(
        f"{origin}: no header row with known column names; it starts with {first_line[:120]!r}. "
        "Add a header, or say which column is which by appending ::FIELD=COLUMN,... to the source."
    )
