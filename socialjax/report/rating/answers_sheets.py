"""Ratings in a spreadsheet: a row for each rater and item, and a column for each dimension or for the choice."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from socialjax.data.cells import as_text, listed, plain, warn_once
from socialjax.data.rows import Row, faults_at
from socialjax.data.tables import read_rows
from socialjax.report.rating.answers import CHOICE, Answer, on_scale, preference
from socialjax.report.rating.study import Shown, Study
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, download, in_bucket

_ALIASES = {
    "rater": ("raterid", "annotator", "coder"),
    "item": ("itemid", "itemno", "itemnumber", "position"),
    "comment": ("comments", "note", "notes"),
    "study": ("studyid",),
    CHOICE: ("winner", "preference", "better", "fairer"),
}
_SPELLINGS = {"a": "first", "left": "first", "b": "second", "right": "second"}
_SPELLINGS |= dict.fromkeys(("equal", "same", "draw"), "tie")
_SKIPPED = re.compile(r"|[-–—]+|n/?a|nan|null|skip(ped)?", re.I)
_SCALE = re.compile(r"\s*[(\[].*[)\]]\s*$")  # as in "goal (0 to 10)"
_RANGE = re.compile(r"[(\[] *([-−–+]?\d+) *(?:to|\.{2,3}|[-–—…]) *([-−–+]?\d+) *[)\]]\s*$")
_COPY = re.compile(r"\s*\(\d+\)$")  # which a browser adds to the name of a file that it has saved before


def read_sheet(study: Study, path: AnyPath) -> Iterator[tuple[Row, str, str, Answer]]:
    """Each row that says something, with its rater, its item and its answer."""
    asked = [dimension.name for dimension in study.dimensions] if study.kind == "dimensions" else [CHOICE]
    fields = {plain(name): field for field, others in _ALIASES.items() for name in (field, *others)}
    fields |= {plain(name): name for name in asked}

    def field_of(column: str) -> str | None:
        return fields.get(plain(column)) or fields.get(plain(_SCALE.sub("", column)))

    def is_header(columns: Sequence[str]) -> bool:
        found = set(map(field_of, columns))
        return "item" in found and not found.isdisjoint(asked)

    try:
        rows = list(read_rows(download([path]) / path.name if in_bucket(path) else Path(path), is_header))
    except UserError as error:
        if "has no header row" not in str(error):
            raise
        # The reader's own remedy is for questions.
        raise UserError(
            f"{path} has no header for this study's ratings. Name the columns rater, item, {', '.join(asked)}."
        ) from None
    if not rows:
        warn_once(f"{path} has no ratings under its header.")
    for row in rows:
        with faults_at(row):
            columns = {column: field_of(column) for column in row.cells}
            cells = _cells(row, columns)
            _check_scales(study, columns)
            if lacking := [name for name in asked if name not in cells]:
                warn_once(f"{row.origin} has no column for {listed(lacking)}, which count as skipped.")
            if cells.get("study", "") not in ("", study.id):
                raise UserError(f"it is of the study {cells['study'][:40]}, and this is {study.id}. Leave it out.")
            given = {name: cells[name] for name in asked if not _SKIPPED.fullmatch(cells.get(name, ""))}
            if not (given or cells.get("comment")):
                continue
            rater = _rater(study, cells.get("rater"), row)
            shown = _shown(study.raters[rater], cells.get("item", ""), rater)
            answer = Answer(_scores(study, given, shown), cells.get("comment", ""))
        yield row, rater, shown.item, answer


def _cells(row: Row, fields: Mapping[str, str | None]) -> dict[str, str]:
    cells: dict[str, str] = {}
    for column, field in fields.items():
        if field in cells:
            raise UserError(f"two columns could be the {field}, one of them {column!r}. Rename one.")
        if field:
            cells[field] = as_text(row.cells[column])
    if unread := [column for column, field in fields.items() if not field]:
        warn_once(f"{row.origin}: these columns are not read: {listed(unread)}.")
    return cells


def _check_scales(study: Study, fields: Mapping[str, str | None]) -> None:
    """Scores from 1 to 5 would pass for scores from 0 to 10."""
    scales = {dimension.name: dimension for dimension in study.dimensions}
    for column, field in fields.items():
        scale, stated = scales.get(field or ""), _RANGE.search(column)
        if scale and stated and set(map(_number, stated.groups())) != {scale.low, scale.high}:
            raise UserError(
                f"the column {column[:60]!r} has another scale than the study's, which is {scale.low} to {scale.high}. "
                "Give the scores on that one, and name it."
            )


def _rater(study: Study, cell: str | None, row: Row) -> str:
    """Without a column for it, the rater is the one whom the sheet or the file is named after."""
    _, in_workbook, sheet = row.origin.rpartition(", sheet ")
    stem = Path(row.origin.rpartition(", sheet ")[0] if in_workbook else row.origin).stem
    titles = [*([sheet] if in_workbook else []), re.sub(r"(?i)^ratings?", "", stem)]
    names = [_COPY.sub("", title) for title in titles] if cell is None else [cell, f"rater {_whole(cell)}"]
    spellings = set(map(_parts, names))
    found = [rater for rater in study.raters if _parts(rater) in spellings]
    if len(found) > 1:
        raise UserError(f"the sheet and the file are named after {' and '.join(found)}. Name both after its rater.")
    if found:
        return found[0]
    cause = "there is no column for the rater" if cell is None else f"the rater is {cell[:40]!r}"
    raise UserError(f"{cause}. Name one of {listed(list(study.raters))} in each row.")


@functools.lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[str, ...]:
    """Its words and its unpadded numbers, kept apart, so that "rater 1-2" is not rater 12."""
    return tuple(plain(part).lstrip("0") or "0" for part in re.findall(r"\d+|[^\W\d_]+", name))


def _whole(cell: str) -> str:
    """A column of whole numbers with a gap comes back from pandas as 1.0, 2.0."""
    return as_text(_number(cell))


def _shown(page: Sequence[Shown], cell: str, rater: str) -> Shown:
    if found := [shown for shown in page if shown.item == cell]:
        return found[0]
    position = re.fullmatch(r"(?:item|#)? *(\d{1,9})", _whole(cell), re.I)
    if not (position and 1 <= int(position[1]) <= len(page)):
        raise UserError(f"the item is {cell[:40]!r}. Give its number on the page of {rater}, from 1 to {len(page)}.")
    return page[int(position[1]) - 1]


def _scores(study: Study, given: Mapping[str, str], shown: Shown) -> dict[str, float]:
    if study.kind != "dimensions":
        return {name: preference(_SPELLINGS.get(text.lower(), text.lower()), shown) for name, text in given.items()}
    scales = {dimension.name: dimension for dimension in study.dimensions}
    return {name: on_scale(_number(text), scales[name]) for name, text in given.items()}


def _number(text: str) -> float | str:
    """No scale reaches into the thousands, so a comma is a decimal one."""
    try:
        return float(re.sub("^[−–]", "-", unicodedata.normalize("NFKC", text)).replace(",", "."))
    except ValueError:
        return text
