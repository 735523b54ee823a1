"""JSON files that survive a kill at any moment."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from socialjax.runtime.errors import UserError


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Restore the file.") from None


def write_json(path: Path, value: Any) -> None:
    _replace(path, _dumps(value, indent=2) + "\n")


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The records of a JSON Lines file that we wrote. A last line that a kill cut short is left out."""
    if not path.exists():
        return []
    try:
        return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line ({error}). Remove that line.") from None


def write_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    _replace(path, "".join(_dumps(record) + "\n" for record in records))


def append_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(_dumps(record) + "\n" for record in records))


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(_null_if_missing(value), ensure_ascii=False, indent=indent)


def _null_if_missing(value: Any) -> Any:
    """JSON has no NaN, and most readers refuse Python's spelling of it."""
    if isinstance(value, Mapping):
        return {key: _null_if_missing(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_null_if_missing(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
