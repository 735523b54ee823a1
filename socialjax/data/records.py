"""Rows as questions: which column is which, and how a file writes its answers."""

import difflib
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from socialjax.data.cells import Aliases, Hints, as_text, find_columns, is_missing, parse_literal, plain, warn_once
from socialjax.data.options import ANSWER_STYLES, Answer, answer_readings, labelled_options
from socialjax.data.questions import Question
from socialjax.data.rows import Row
from socialjax.runtime.errors import UserError, suggest

ALIASES: Aliases = {
    "id": ("qid", "uid", "questionid", "itemid"),
    "story": ("context", "scenario", "passage", "narrative", "situation", "storytext"),
    "question": ("query", "questiontext", "prompt"),
    "options": ("choices", "answerchoices", "answeroptions", "candidates", "endings"),
    "answer": (
        *("label", "gold", "goldlabel", "goldanswer", "answerkey", "answerindex", "answeridx", "target"),
        *("correct", "correctanswer", "correctoption", "correctchoice"),
    ),
    "category": ("dimension", "ability"),
    "group": (),
    "cluster": ("storyid",),
    "language": ("lang",),
    "reasoning": ("rationale",),
    "meta": (),
}
HINTS = (*ALIASES, "answer_as")
_OPTION_COLUMN = re.compile(r"(?:answer|option|choice|opt|ans|ending)(?:s(?=.))?([a-z]|\d+)|([a-z])")


def is_header(names: Sequence[str], hints: Hints) -> bool:
    """Whether two of the main fields are among the names, which is enough to tell a header from a title."""
    given = {plain(name) for name in names} - {""}
    main = ("story", "question", "options", "answer")
    return sum(bool(given & {field, *ALIASES[field], plain(hints.get(field, ""))}) for field in main) >= 2


def to_questions(rows: Iterable[Row], hints: Hints) -> list[Question]:
    """One question for every row, or a UserError that names the first row at fault."""
    if (style := hints.get("answer_as")) not in (None, *ANSWER_STYLES):
        raise UserError(f"answer_as cannot be {style!r}. {suggest(str(style), ANSWER_STYLES)}")
    questions: list[Question] = []
    places: dict[str, str] = {}
    for _, same_origin in itertools.groupby(rows, lambda row: row.origin):
        table = list(same_origin)
        records = _read_table(table, hints)
        answers = _settle_answers(table, records, style)
        for row, record, answer in zip(table, records, answers, strict=True):
            settled = {"options": tuple(record["options"].values()), "answer": answer}
            question = Question(**{"id": f"item-{len(questions) + 1}", **record, **settled})
            if question.id in places:
                raise UserError(
                    f"{row.where}: the id {question.id!r} is already used at {places[question.id]}. "
                    "Make the ids unique, or append ::id= to the source to number the rows."
                )
            places[question.id] = row.where
            questions.append(question)
    return questions


def _read_table(table: Sequence[Row], hints: Hints) -> list[dict[str, Any]]:
    layouts: dict[tuple[str, ...], tuple[dict[str, str], list[str]]] = {}  # JSON rows need not share their keys
    records = []
    for row in table:
        names = tuple(row.cells)
        try:
            if names not in layouts:
                layouts[names] = _find_columns(names, hints, row.origin)
            records.append(_read_row(row.cells, *layouts[names]))
        except UserError as error:
            raise UserError(f"{row.where}: {error}") from None
    # An empty cell under a story may mean "as above" or "none"; only the user knows.
    if any(record["story"] for record in records):
        for row, record in zip(table, records, strict=True):
            if record["story"] is None:
                raise UserError(f"{row.where}: there is no story, while other rows have one. Write it in every row.")
    elif "story" not in hints:
        warn_once(f"{table[0].origin} has no stories, so its questions are asked alone.")
    return [record | {"story": record["story"] or ""} for record in records]


def _find_columns(names: Sequence[str], hints: Hints, origin: str) -> tuple[dict[str, str], list[str]]:
    """The column of each field that has one, and the columns that hold an option each."""
    columns = find_columns(names, ALIASES, hints)
    others = [name for name in names if name not in columns.values()]
    option_columns = [] if "options" in columns else _option_columns(others)
    others = [name for name in others if name not in option_columns]
    if option_columns and (stray := _next_option(option_columns[-1], others)):
        warn_once(f"{origin}: column {stray!r} is not read as an option. If it is one, name it like the others.")

    required = ["question", "answer"] if option_columns else ["question", "options", "answer"]
    if others and "story" not in hints:  # one of them may be the story, under a name not known here
        required.append("story")
    for field in required:
        if field not in columns:
            raise UserError(
                f"no column holds the {field}; there are {', '.join(names)}. Call it {field!r}, "
                f"or append ::{field}=COLUMN to the source{' (::story= if there is none)' * (field == 'story')}."
            )
    return columns, option_columns


def _option_columns(names: Sequence[str]) -> list[str]:
    ranked = []
    for name in names:
        if name.lower() not in ("answers", "options", "choices") and (match := _OPTION_COLUMN.fullmatch(plain(name))):
            label = match[1] or match[2]
            ranked.append((int(label) if label.isdigit() else ord(label) - ord("a"), not match[1], name))
    # A bare letter is an option only where no column says so in words, and only as part of A, B, C, ...
    ranked = sorted([item for item in ranked if not item[1]] or [item for item in ranked if item[0] <= len(ranked)])
    ranks = [rank for rank, _, _ in ranked]
    if ranks and ranks not in (list(range(len(ranks))), list(range(1, len(ranks) + 1)) * ranked[0][2].endswith("1")):
        listed = ", ".join(name for _, _, name in ranked)
        raise UserError(f"the option columns {listed} skip or repeat one. Call them option_a, option_b, ...")
    return [name for _, _, name in ranked]


def _next_option(last: str, others: Sequence[str]) -> str | None:
    """A column that may be meant to follow the `last` option: one that is misspelt, or that begins with its label."""
    label = chr(ord(plain(last)[-1]) + 1)
    for name in others:
        words = re.findall(r"[^\W_]+", name.lower())
        if words[:1] == [label] or (
            label in words and difflib.get_close_matches(plain(name), [plain(last)[:-1] + label], cutoff=0.5)
        ):
            return name
    return None


def _read_row(cells: Mapping[str, Any], columns: Mapping[str, str], option_columns: Sequence[str]) -> dict[str, Any]:
    """The fields of a Question, with the options still by label and the answer as it was written."""
    given = {field: cells[name] for field, name in columns.items() if not is_missing(cells[name])}
    for field in ("question", "answer"):
        if not str(given.get(field, "")).strip():
            raise UserError(f"the {field} is empty. Fill it in, or remove the row.")
    story, answer, options = given.pop("story", None), given.pop("answer"), given.pop("options", None)
    if isinstance(story, list):  # a sentence or a turn each
        story = "\n".join(map(as_text, story))
    used = {*columns.values(), *option_columns}
    meta = {name: value for name, value in cells.items() if name not in used and not is_missing(value) and value != ""}
    meta |= _read_meta(given.pop("meta", None) or {})
    return {field: text for field, value in given.items() if (text := as_text(value))} | {
        "story": None if story is None else as_text(story),
        "options": labelled_options([cells[name] for name in option_columns] or options),
        "answer": answer,
        "meta": json.loads(json.dumps(meta, default=str)),  # dates become text, so that any record can be written out
    }


def _read_meta(value: Any) -> dict[str, Any]:
    try:
        parsed = parse_literal(value)
    except UserError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"meta": value}


def _settle_answers(table: Sequence[Row], records: Sequence[Mapping[str, Any]], style: str | None) -> list[Answer]:
    """Reads a file's answers together, since "1" alone does not say whether counting starts at 0."""
    readings = []
    for row, record in zip(table, records, strict=True):
        try:
            fits = answer_readings(record["answer"], record["options"])
        except UserError as error:
            raise UserError(f"{row.where}: {error}") from None
        readings.append({name: answer for name, answer in fits.items() if style in (None, name)})
        if not readings[-1]:
            raise UserError(
                f"{row.where}: the answer {record['answer']!r} does not name one of the {len(record['options'])} "
                f"options{f' (answer_as={style})' if style else ''}. Write the option's letter."
            )

    styles = set(ANSWER_STYLES).intersection(*readings)
    if "letter" in styles:  # the record format itself, even where an option reads "A"
        styles = {"letter"}
    elif not styles:  # written in several ways; the numbers must still all count from the same start
        numbered = [(row, set(fits)) for row, fits in zip(table, readings, strict=True) if _only_numbers(fits)]
        bases = {"0-based", "1-based"}.intersection(*(fits for _, fits in numbered)) if numbered else set()
        if numbered and not bases:
            zero, one = (next(row for row, fits in numbered if fits == {base}) for base in ("0-based", "1-based"))
            raise UserError(f"{zero.where} counts its answer from 0, but {one.place} from 1. Mend one, or use letters.")
        styles = {"letter", "text", *bases}

    answers = []
    for row, record, fits in zip(table, records, readings, strict=True):
        fits = {name: answer for name, answer in fits.items() if name in styles}
        if len(set(fits.values())) > 1:
            meanings = " or ".join(f"{''.join(answer)} (::answer_as={name})" for name, answer in fits.items())
            raise UserError(
                f"{row.where}: the answer {record['answer']!r} could mean {meanings}. "
                "Append the right one to the source, or write letters."
            )
        answers.append(next(iter(fits.values())))
    return answers


def _only_numbers(readings: Mapping[str, Answer]) -> bool:
    return "letter" not in readings and "text" not in readings
