"""Options in a new order, so that a model learns nothing from their letters."""

import re

from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions import mentions
from socialjax.runtime.seeds import seed_of

_PLACE = r"(?i:\b(?:first|second|third|fourth|last) (?:option|choice|answer|one)\b|\b(?:option|choice) \d)"


def reordered(question: Question, *identity: int | str) -> Question:
    keeps_order = str(question.meta.get("keep_order", "")).lower() not in ("", "none", "false", "no", "0")
    return question if keeps_order else question.shuffled(seed_of(*identity))


def reordered_with_reasoning(question: Question, *identity: int | str) -> Question:
    """A reasoning that names an option by its letter or its place is right in one order only."""
    if question.is_open:
        return question
    reasoning, letters = question.reasoning or "", LETTERS[: len(question.options)]
    bare_letter = rf"\b(?!A [a-z])[{letters}]\b"  # "A friend" is none
    refers = mentions.by_letter(reasoning, question.options) or re.search(f"{bare_letter}|{_PLACE}", reasoning)
    return question if refers else reordered(question, *identity)
