"""The fields of a dialogue's records, from objects whose names and types went through a person or a spreadsheet."""

import dataclasses
import difflib
import functools
import json
import re
import sys
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from socialjax.data.cells import Aliases, as_text, find_columns, is_missing, parse_literal, plain, warn_once
from socialjax.data.episodes import Scenario
from socialjax.runtime.errors import UserError, suggest

OTHER_COLUMNS = "(other columns)"  # of a row, on their way into its scenario's meta
OTHER_NAMES: Aliases = {
    "situation": ("context", "setting"),
    "characters": ("agents", "participants"),
    "turns": ("dialogue", "conversation", "conversations", "messages", "transcript"),
    "seat": ("speaker",),
    "kind": ("actiontype",),
    "text": ("utterance", "content", "message", "argument", "value"),
    "private": ("reasoning", "reasoningcontent", "thinking"),
}

# Every other field is text.
_TYPES: Mapping[str, type] = {
    **dict.fromkeys(("characters", "turns", "players", "seats", "scores", "dimensions", "invalid_turns"), list),
    **dict.fromkeys(("scenario", "items", "values", "meta"), dict),
    **dict.fromkeys(("malformed", "truncated", "relationship_told"), bool),
    **dict.fromkeys(("max_turns", "dropped", "low", "high"), int),
    "walk_away": float,
}
_UNGUARDED = {"category", "meta", "dimensions", "ending", "invalid_turns", "env_class", "env_task"}  # near common words
_IN_WORDS = {list: "a list", dict: "a JSON object", bool: "true or false", int: "a whole number", float: "a number"}
_NUMBER = re.compile(r"[-+]?(\d{1,15}|(?=\.))(\.\d+|,\d\d?)?([eE][-+]?\d\d?)?")
_SCORE_NAMES = {"financialandmaterialbenefits": "financial", "socialrules": "social_rules", "overallscore": "overall"}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_fields(cells: Any, record: type, **defaults: Any) -> dict[str, Any]:
    """The fields of the dataclass `record` that are given, each as its type."""
    what = record.__name__.lower()
    if not isinstance(cells, dict):
        raise UserError(f"Each {what} must be a JSON object, and one is {str(cells)[:40]!r}.")
    given = {name: value for name, value in cells.items() if not is_missing(value)}
    fields, others = dict(defaults), given.pop(OTHER_COLUMNS, {})
    columns = _columns(tuple(given), record)
    for field in dataclasses.fields(record):
        required = field.default is field.default_factory is dataclasses.MISSING and field.name not in defaults
        if field.name in columns and (required or given[columns[field.name]] != ""):
            fields[field.name] = _as_type(given[columns[field.name]], field.name, what)
        elif required:
            raise UserError(f"The {what} has no {field.name}. Add it.")
    if record is Scenario:
        meta = others | {name: given[name] for name in given if name not in columns.values()} | fields.get("meta", {})
        fields["meta"] = json.loads(json.dumps(meta, default=str))  # dates become text, so that it can be written out
    return fields


@functools.lru_cache(maxsize=256)
def _columns(names: tuple[str, ...], record: Any) -> dict[str, str]:
    known = {field.name: OTHER_NAMES.get(field.name, ()) for field in dataclasses.fields(record)}
    columns = find_columns(names, known, {})
    absent = [field for field in known if field not in columns]
    leave_out([name for name in names if name not in columns.values()], absent, record.__name__.lower())
    return columns


def leave_out(unknown: Sequence[str], absent: Collection[str], what: str) -> None:
    """Warns of unknown names. One that looks misspelt is refused: a secret must not get lost unnoticed."""
    for name in unknown:
        if close := difflib.get_close_matches(name.lower(), set(absent) - _UNGUARDED, n=1, cutoff=0.8):
            raise UserError(f"No {what} has a field {name!r}. Did you mean {close[0]!r}? If not, rename it.")
        fate = "goes into meta, which no prompt holds" if what.startswith("scenario") else "is left out"
        warn_once(f"No {what} has a field {name!r}, so it {fate}.")


def read_keyword(text: str, known: Sequence[str], lead: str) -> str:
    for word in known:
        if plain(word) == plain(text):
            return word
    raise UserError(f"{lead} {text!r}. {suggest(text, known)}")


def read_numbers(table: Mapping[str, Any], what: str) -> dict[str, float | None]:
    numbers = {name: as_number(value) for name, value in table.items()}
    for name, value in table.items():
        if numbers[name] is None and as_text(value).lower() not in ("", "na", "n/a", "nan", "none", "null"):
            raise UserError(f"{what} has {name!r}: {value!r}. Give a finite number.")
    return numbers


def read_scores(table: Mapping[str, Any]) -> dict[str, float | None]:
    """By their names in lower case, with underscores between words."""
    scores: dict[str, float | None] = {}
    for given, score in read_numbers(table, "scores").items():
        name = "_".join(re.split(r"[\s_-]+", as_text(given).casefold()))
        name = _SCORE_NAMES.get(plain(name), name)
        if score is not None and scores.get(name) not in (None, score):
            raise UserError(f"scores has two values for {name[:40]!r}, whose letter case is ignored. Remove one.")
        scores[name] = scores.get(name) if score is None else score
    return scores


def _as_type(value: Any, field: str, what: str) -> Any:
    wanted = _TYPES.get(field, str)
    if field == "to":  # one name or seat, or a list of them
        return value if isinstance(value, list) else [name for name in as_text(value).split(",") if name.strip()]
    if wanted is str:
        return value if isinstance(value, str) else as_text(value)
    if wanted is bool:
        found: Any = _TRUTH.get(as_text(value).lower())
    elif wanted in (int, float):
        found = as_number(value)
    else:
        found = parse_literal(value)
        if wanted is list and isinstance(found, dict):
            found = as_list(found)
        if wanted is dict and found == []:  # an empty Parquet map
            found = {}
        if field == "meta" and not isinstance(found, dict):
            found = {"meta": value}
    if type(found) is wanted or (type(found), wanted) == (int, float) or (field == "turns" and type(found) is str):
        return found
    raise UserError(f"The {what}'s {field} is {str(value)[:40]!r}. It must be {_IN_WORDS[wanted]}.")


def as_number(value: Any) -> Any:
    """None unless it is finite. Data frames save 3 as 3.0, and "1,000" could be either of two numbers."""
    if isinstance(value, str) and _NUMBER.fullmatch(text := unicodedata.normalize("NFKC", value).strip()):
        value = float(text.replace(",", "."))
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        return None
    return int(value) if value == int(value) else value


def as_list(columns: Any) -> list[Any] | None:
    """TFDS and `datasets` keep a list of objects as an object of lists."""
    if not isinstance(columns, dict):
        return columns if isinstance(columns, list) else None
    lists = [values for column in columns.values() if (values := as_list(column)) is not None]
    if len(lists) != len(columns) or len(set(map(len, lists))) != 1:
        return None
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
