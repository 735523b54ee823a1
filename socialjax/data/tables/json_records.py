"""JSON and JSON Lines as rows."""

import json
import re
from collections.abc import Iterator
from typing import Any

from socialjax.data.rows import TOO_DEEP, IsHeader, Row
from socialjax.runtime.errors import UserError

_TRAILING_COMMA = r",(?=\s*+[\]}])"
_KEPT = r'"(?:[^"\\]|\\.)*+"?|(?://|#).*'  # strings and comments


def read_json(text: str, origin: str, is_header: IsHeader) -> Iterator[Row]:
    """Reads a stream of JSON values, which covers JSON Lines, indented records, an array and a wrapped array."""
    if re.search(_TRAILING_COMMA, text):
        text = re.sub(f"({_KEPT})|{_TRAILING_COMMA}", lambda found: found[1] or " ", text)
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
                "Complete or mend the record: JSON has no single quotes."
            ) from error
        value = _unwrapped(value, is_header) if is_first and isinstance(value, dict) else value
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"item {number} of the list at line {line}" if isinstance(value, list) else f"line {line}"
            if not isinstance(record, dict):
                raise UserError(f'{origin}, {place}: not a record. Write each as {{"name": value, ...}}.')
            if not (inner := _under_one_story(record, is_header)):
                yield Row(origin, place, record, line if isinstance(value, list) else 0)
            yield from (Row(origin, f"{place}, question {index}", entry) for index, entry in enumerate(inner, 1))


def _under_one_story(record: dict[str, Any], is_header: IsHeader) -> list[dict[str, Any]]:
    """The questions of {"story": ..., "questions": [...]}, each with the story. Empty for any other record."""
    lists = [part for part in record.values() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(lists) != 1 or is_header(list(record)) or not all(isinstance(entry, dict) for entry in lists[0]):
        return []
    # What makes a header together with a question is a story, or its options.
    shared = {name: part for name, part in record.items() if part is not lists[0] and is_header([name, "question"])}
    return [shared | entry for entry in lists[0]] if shared else []


def _unwrapped(value: dict[str, Any], is_header: IsHeader) -> Any:
    """The records of an object that holds them by id, as its one list, or by column as pandas does by default."""
    parts = list(value.values())
    if _under_one_story(value, is_header):
        return value
    if not is_header(list(value)):
        if len(parts) > 1 and all(isinstance(part, dict) and is_header(list(part)) for part in parts):
            return [{"id": key} | part for key, part in value.items()]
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
