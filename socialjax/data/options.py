"""Options and answers, in the many ways that people write them."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.questions import LETTERS
from socialjax.runtime.errors import UserError

Answer = str | tuple[str, ...]

ANSWER_STYLES = ("letter", "text", "0-based", "1-based")

# "B", "option B", "(b)", or "B." followed by the option's text.
_LETTER_ANSWER = re.compile(r"(?is)(?:option|answer|choice)?[ _]?[(\[（]?(?:([a-z])|([a-z])[.:)\]．：、）]+\s*(.*))")


def is_missing(value: Any) -> bool:
    """True of null and of the NaN that pandas writes for it; never of text such as "None" or "NA"."""
    return value is None or value != value


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise UserError(f"expected text, found {str(value)[:60]}. Write it as one string.")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if is_missing(value) else str(value).replace("\xa0", " ").strip()  # as pasted from a web page


def _label(letter: str) -> str:
    """The pattern of "A.", "a)", "(A)", "A:" and their Chinese forms."""
    return rf"(?i:[(\[（]{letter}[)\]）][.:]?|{letter}[.:)．：、）])\s*"


def parse_options(value: Any) -> tuple[str, ...]:
    """The options, without their letters, from a list, a mapping by letter or a single string."""
    value = _parse_literal(value)
    if isinstance(value, list) and value and all(isinstance(item, dict) and "text" in item for item in value):
        value = {"text": [item["text"] for item in value], "label": [item.get("label") for item in value]}
    if isinstance(value, dict):
        value = _in_label_order(value)
    options = [as_text(item) for item in (value if isinstance(value, list) else _split(as_text(value)))]
    while options and not options[-1]:
        options.pop()
    if not 2 <= len(options) <= len(LETTERS):
        raise UserError(
            f"needs 2 to {len(LETTERS)} options, found {len(options)} in {str(value)[:60]!r}. "
            "Give a list, a column each, or one string such as 'A. yes B. no' or 'yes | no'."
        )
    if "" in options:
        raise UserError(f"option {LETTERS[options.index('')]} is empty. Fill it in, or move the later ones up.")
    # Only when all have one: a lone "A. Smith" is a name.
    bare = [re.fullmatch(rf"{_label(LETTERS[i])}(.+)", option, re.DOTALL) for i, option in enumerate(options)]
    return tuple(match[1] for match in bare if match) if all(bare) else tuple(options)


def _parse_literal(value: Any) -> Any:
    """A list or a mapping that was written into a text cell, as JSON or as Python prints it."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError):
                continue
    return value


def _in_label_order(options: Mapping[str, Any]) -> list[Any]:
    if isinstance(options.get("text"), list):
        labels = options.get("label")
        if not isinstance(labels, list) or not any(labels) or len(labels) != len(options["text"]):
            return options["text"]
        pairs = list(zip(labels, options["text"], strict=True))
    else:
        pairs = list(options.items())
    by_label = {str(label).strip(" .()").upper(): text for label, text in pairs}
    for order in (LETTERS, range(len(pairs)), range(1, len(pairs) + 1)):
        expected = [str(label) for label in order[: len(pairs)]]
        if set(expected) == set(by_label):
            return [by_label[label] for label in expected]
    raise UserError(f"the options are labelled {', '.join(by_label)}. Label them A, B, C, ..., or give a list.")


def _split(text: str) -> list[str]:
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and all(re.match(rf"\s*{_label('[A-Z]')}", line) for line in lines):
        return lines
    if first := re.match(_label("A"), text):
        options, rest = [], text[first.end() :]
        for letter in LETTERS[1:]:
            # Labels are written alike, so that "Plan B." inside an option is no label among "A) ... B) ...".
            label = re.escape(first[0].strip().replace("A", letter).replace("a", letter.lower()))
            pieces = re.split(rf"[\s,;|，；]+{label}", rest)
            if len(pieces) > 2:
                raise UserError(f"the label {letter} stands twice among the options. Put each on a line of its own.")
            if len(pieces) == 1:
                break
            options.append(pieces[0])
            rest = pieces[1]
        return [*options, rest]
    # Never at commas: options hold them too often.
    return lines if len(lines) > 1 else text.split("|" if "|" in text else ";")


def answer_readings(value: Any, options: Sequence[str]) -> dict[str, Answer]:
    """The answer's letters under each of ANSWER_STYLES that fits it. One row alone may fit several."""
    value = _parse_literal(value) if value not in options else value
    if isinstance(value, list):
        parts = [answer_readings(as_text(part), options) for part in value]
        styles = [style for style in ANSWER_STYLES if parts and all(style in part for part in parts)]
        return {style: tuple(sorted({letter for part in parts for letter in part[style]})) for style in styles}

    text, letters = as_text(value), LETTERS[: len(options)]
    readings: dict[str, Answer] = {}
    if match := _LETTER_ANSWER.fullmatch(text):
        index = letters.find((match[1] or match[2]).upper())
        if index >= 0 and _loosely(match[3] or options[index]) == _loosely(options[index]):
            readings["letter"] = letters[index]
    same = [i for i, option in enumerate(options) if option == text]
    same = same or [i for i, option in enumerate(options) if _loosely(option) == _loosely(text)]
    if len(same) == 1:
        readings["text"] = letters[same[0]]
    if number := re.fullmatch(r"(\d{1,2})([.]0+)?", text):
        for base in (0, 1):
            if 0 <= int(number[1]) - base < len(options):
                readings[f"{base}-based"] = letters[int(number[1]) - base]
    if not readings:
        several = list(text) if re.fullmatch("[A-Z]+", text) else re.split(r"\s*(?:[,;|&]|\band\b)\s*", text)
        if len(several) > 1 and all(re.fullmatch("[A-Za-z]", part) for part in several):
            return answer_readings(several, options)
    return readings


def _loosely(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split()).rstrip(".。")
