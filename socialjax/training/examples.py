"""The wording of test questions, for the report. Records hold no story, and a report never loads a source."""

from collections.abc import Sequence
from typing import TypeVar

from socialjax.data.questions import Question
from socialjax.envs.questions.prompting import describe
from socialjax.runtime.files import read_lines, write_lines
from socialjax.runtime.paths import AnyPath

_FILE = "examples.jsonl"
_SAVED = 2000  # at most, since a story may be long

_Item = TypeVar("_Item")


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[index * (len(items) - 1) // max(count - 1, 1)] for index in range(count)]


def save_questions(questions: Sequence[Question], folder: AnyPath) -> None:
    saved = spread(sorted(questions, key=lambda question: question.id), _SAVED)
    write_lines(folder / _FILE, ({"id": question.id, "text": describe(question)} for question in saved))


def read_questions(folder: AnyPath) -> dict[str, str]:
    return {line["id"]: line["text"] for line in read_lines(folder / _FILE)}
