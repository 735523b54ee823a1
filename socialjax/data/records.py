"""Rows as questions, and how a file writes its answers."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from socialjax.data import inline_options, open_answers, question_columns, shapes
from socialjax.data.cells import Hints, as_text, is_blank, is_missing, parse_literal, warn_once
from socialjax.data.options import ANSWER_STYLES, Answer, answer_readings, labelled_options
from socialjax.data.question_columns import Columns
from socialjax.data.questions import LETTERS, Question
from socialjax.data.rows import Row, faults_at
from socialjax.runtime.errors import UserError, suggest

HINTS = (*question_columns.ALIASES, "answer_as")


def is_header(names: Sequence[str], hints: Hints) -> bool:
    """Whether two of the main fields are among the names, which is enough to tell a header from a title."""
    return question_columns.main_fields_among(names, hints) >= 2


def to_questions(rows: Iterable[Row], hints: Hints) -> list[Question]:
    """One question for every row, or a UserError that names the first row at fault."""
    if (style := hints.get("answer_as")) not in (None, *ANSWER_STYLES):
        raise UserError(f"answer_as cannot be {style!r}. {suggest(str(style), ANSWER_STYLES)}")
    questions: list[Question] = []
    places: dict[str, str] = {}
    for _, same_origin in itertools.groupby(rows, lambda row: row.origin):
        table = shapes.flattened(list(same_origin), hints)
        for row, record in zip(table, _read_table(table, hints), strict=True):
            question = Question(**{"id": f"item-{len(questions) + 1}", **record})
            if question.id in places:
                raise UserError(
                    f"{row.where}: the id {question.id!r} is already used at {places[question.id]}. "
                    "Make the ids unique, or append ::id= to the source to number the rows."
                )
            places[question.id] = row.where
            questions.append(question)
    return questions


def _read_table(table: Sequence[Row], hints: Hints) -> list[dict[str, Any]]:
    """The fields of each row's Question."""
    layouts: dict[tuple[str, ...], Columns] = {}  # JSON rows need not share their keys
    records, closed, opened = [], [], []
    for row in table:
        with faults_at(row):
            if (names := tuple(row.cells)) not in layouts:
                layouts[names] = question_columns.find(names, hints, row.origin)
            record = _read_row(row.cells, layouts[names], hints)
        records.append(record)
        if record["options"]:
            closed.append((row, record))
        else:
            opened.append((row, layouts[names]))
    _check_stories(table, records, hints)
    if hints.get("options") != "":
        open_answers.refuse_lost_options(opened, mixed=bool(closed), style=hints.get("answer_as"))
    answers = _settle_answers([row for row, _ in closed], [record for _, record in closed], hints.get("answer_as"))
    for (_, record), answer in zip(closed, answers, strict=True):
        record["answer"] = answer
    return [record | {"story": record["story"] or "", "options": (*record["options"].values(),)} for record in records]


def _check_stories(table: Sequence[Row], records: Sequence[Mapping[str, Any]], hints: Hints) -> None:
    # An empty cell under a story may mean "as above" or "none"; only the user knows.
    if any(record["story"] for record in records):
        for row, record in zip(table, records, strict=True):
            if record["story"] is None:
                raise UserError(f"{row.where}: there is no story, while other rows have one. Write it in every row.")
    elif "story" not in hints:
        warn_once(f"{table[0].origin} has no stories, so its questions are asked alone.")


def _read_row(cells: Mapping[str, Any], columns: Columns, hints: Hints) -> dict[str, Any]:
    """The fields of a Question. If it has options, they are still by label and the answer is as it was written."""
    given = {field: cells[name] for field, name in columns.fields.items() if not is_missing(cells[name])}
    for field in ("question", "answer"):
        if not str(given.get(field, "")).strip():
            raise UserError(f"the {field} is empty. Fill it in, or remove the row.")
    story, answer = given.pop("story", None), given.pop("answer")
    if isinstance(story, list):  # a sentence or a turn each
        story = "\n".join(map(as_text, story))
    given.pop("options", None)
    given["question"], options = _question_and_options(cells, columns, hints)
    meta = {name: value for name in columns.others if not is_missing(value := cells[name]) and value != ""}
    meta |= _read_meta(given.pop("meta", None) or {})
    return {field: text for field, value in given.items() if (text := as_text(value))} | {
        "story": None if story is None else as_text(story),
        "options": options,
        "answer": answer if options else open_answers.accepted(answer),
        "meta": json.loads(json.dumps(meta, default=str)),  # dates become text, so that any record can be written out
    }


def _question_and_options(cells: Mapping[str, Any], columns: Columns, hints: Hints) -> tuple[str, dict[str, str]]:
    fields = columns.fields
    question, answer = as_text(cells[fields["question"]]), cells[fields["answer"]]
    if not all(is_blank(cells[name]) for name in columns.options):
        options = labelled_options(dict(zip(LETTERS, (cells[name] for name in columns.options), strict=False)))
        if len(columns.options) > len(LETTERS):
            raise UserError(f"needs 2 to {len(LETTERS)} options, found {len(columns.options)} columns. Remove some.")
        return inline_options.beside(question, options)
    column = fields.get("options", "")
    if column == fields["question"] or (column and question_columns.columns_for("question", [column], {})):
        if not (found := inline_options.take(as_text(cells[column]), answer)):
            raise UserError("the question holds no options. Label them (A), (B), ..., or name another column.")
        return found if column == fields["question"] else (f"{question}\n{found[0]}", found[1])
    if "options" in fields and not is_blank(cells[fields["options"]]):
        return inline_options.beside(question, labelled_options(cells[fields["options"]]))
    if hints.get("options") == "" or open_answers.is_marked_open(cells, columns):
        return question, {}
    return inline_options.take(question, answer) or (question, {})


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
        with faults_at(row):
            fits = answer_readings(record["answer"], record["options"])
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
            from_0, from_1 = (next(row for row, fits in numbered if fits == {base}) for base in ("0-based", "1-based"))
            raise UserError(
                f"{from_0.where} counts its answer from 0, but {from_1.place} from 1. Mend one, or use letters."
            )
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
