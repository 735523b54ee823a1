"""Options and answers, in the many ways that people write them."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from socialjax.data.cells import as_text, is_missing, parse_literal
from socialjax.data.questions import LETTERS
from socialjax.runtime.errors import UserError

Answer = str | tuple[str, ...]

ANSWER_STYLES = ("letter", "text", "0-based", "1-based")

# "B", "option B", "(b)", or "B." followed by the option's text.
_LETTER_ANSWER = re.compile(r"(?is)(?:option|answer|choice)?[ _]?[(\[（]?(?:([a-z])|([a-z])[.:)\]．：、）]+\s*(.*))")
_NUMBER_ANSWER = re.compile(r"(?i)(?:option|answer|choice)?[ _]?\(?(\d{1,2})(?:[.]0*|\))?(?:e\+0+)?")


def _label(name: str) -> str:
    """Matches "A.", "a)", "(A)", "A:", "A -" and Chinese forms. A number needs a space, or 1.5 would have one."""
    return rf"(?i:[(\[（]({name})[)\]）][.:]?|({name})(?:[.:)．：、）](?<!\d.(?=\S))|(?<!\d) [-–](?= )))\s*"


_ANY_LABEL = re.compile(_label(r"[A-Z]|\d\d?"))
_FIRST_LABEL = re.compile(_label("A|1"))
_LATER_FIRST_LABEL = re.compile(rf"(?:(?<=[\s?？：。）])|(?<=\S)(?=（)|(?<=[.:!])(?=\()){_label('A|1')}")
# Where something else keeps the options apart, such a number may belong to the text: "1. April", "2: 0".
_OWN_NUMBER = re.compile(r"\d\d?[.:．：]")
_DATE = re.compile(
    r"(?i)\d\d?\. *(?:januar|februar|m[aä]r(?:ch|z)|april|ma[iy]|ju(?:ne|ni|ly|li)|august|september|o[ck]tober"
    r"|november|de[cz]ember)y?\b"
)


def parse_options(value: Any) -> tuple[str, ...]:
    return tuple(labelled_options(value).values())


def labelled_options(value: Any) -> dict[str, str]:
    """The options in order, by their own letters or numbers if they have them and else by letter.

    `value` is a list, a mapping by label or a single string.
    """
    labels, texts = _labels_and_texts(parse_literal(value))
    options = [as_text(text) for text in texts]
    while options and not options[-1]:
        options.pop()
    if not 2 <= len(options) <= len(LETTERS):
        raise UserError(
            f"needs 2 to {len(LETTERS)} options, found {len(options)} in {str(value)[:60]!r}. "
            "Give a list, a column each, or one string such as 'A. yes B. no' or 'yes | no'."
        )
    if "" in options:
        raise UserError(f"option {LETTERS[options.index('')]} is empty. Fill it in, or move the later ones up.")
    # Only when all have one, and they make a series: a lone "A. Smith" is a name.
    found = [label for option in options if (label := _ANY_LABEL.match(option)) and option[label.end() :]]
    written = {(label[1] or label[2]).upper(): label.string[label.end() :] for label in found}
    order = _series(written) if len(written) == len(options) and not all(map(_OWN_NUMBER.match, options)) else None
    # Where the options have labels already, others in another order are text: A is "B. Jones".
    if order and (labels is LETTERS or order == list(written)):
        return {label: written[label] for label in order}
    if len(found) > 1 and not _ANY_LABEL.match(options[0]) and [*written] == [*LETTERS[: len(options) - 1]]:
        raise UserError(f"{options[0][:60]!r} stands among the options, but has no label. Remove it.")
    return dict(zip(labels, options, strict=False))


def _labels_and_texts(value: Any) -> tuple[Sequence[str], Sequence[Any]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) and "text" in item for item in value):
        # An `id` or a `key` is a label only if it makes a series.
        series = [name for name in ("letter", "key", "id") if _series([_bare(item.get(name)) for item in value])]
        name = series[0] if series and "label" not in value[0] else "label"
        value = {"text": [item["text"] for item in value], "label": [item.get(name) for item in value]}
    if isinstance(value, list):
        return LETTERS, value
    if not isinstance(value, dict):
        return _split(as_text(value))
    labels, texts = list(value), list(value.values())
    if isinstance(value.get("text"), list):
        labels, texts = value.get("label") or [], value["text"]
        if not isinstance(labels, list) or all(map(is_missing, labels)) or len(labels) != len(texts):
            return LETTERS, texts
    labels = list(map(_bare, labels))
    if not (order := _series(labels)):
        raise UserError(f"the options are labelled {', '.join(labels)}. Label them A, B, C, ..., or give a list.")
    return order, [texts[labels.index(label)] for label in order]


def _bare(label: Any) -> str:
    return as_text(label).strip(" .()").upper()


def _series(labels: Collection[str]) -> list[str] | None:
    """The labels in order, if they are A, B, C, ... or count from 0 or 1."""
    orders = ([str(label) for label in all_[: len(labels)]] for all_ in (LETTERS, range(99), range(1, 99)))
    return next((order for order in orders if sorted(order) == sorted(labels)), None)


def _split(text: str) -> tuple[Sequence[str], Sequence[str]]:
    """The labels and the texts of options that stand in one string."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    # Never at commas: options hold them too often.
    parts = lines if len(lines) > 1 else [part.strip() for part in text.split("|" if "|" in text else ";")]
    if len(parts) > 1 and all(map(_ANY_LABEL.match if len(lines) > 1 else _OWN_NUMBER.match, filter(None, parts))):
        return LETTERS, parts
    if not _FIRST_LABEL.match(text):
        # After a heading or the question, which must not count as the first option.
        later = next(series_within(text, separated=parts), None)
        return (list(later[1]), list(later[1].values())) if later else (LETTERS, parts)
    options = _split_at_labels(text)
    if not all(map(_OWN_NUMBER.match, options)) or all(map(_DATE.match, options)):
        return LETTERS, options
    return [str(n) for n in range(1, len(options) + 1)], [_ANY_LABEL.sub("", option, count=1) for option in options]


def series_within(text: str, separated: Sequence[str] = ()) -> Iterator[tuple[str, dict[str, str]]]:
    """Each way to read the text as a lead and labelled options, the likeliest first.

    If the text is also `separated` into parts, a label inside one of them ("Plan A. | Plan B.") begins no series.
    """
    starts = [match.start() for match in itertools.islice(_LATER_FIRST_LABEL.finditer(text), 20)]
    after_sentence = [start for start in starts if re.search(r"[\n?:.!？：。！][ \t*]*\Z", text[:start])]
    for start in [
        *after_sentence[::-1],
        *(start for start in starts if start not in after_sentence and len(separated) < 2),
    ]:
        with contextlib.suppress(UserError):
            parts = _split_at_labels(text[start:])
            labels = [_ANY_LABEL.match(part) for part in parts]
            options = {(label[1] or label[2]).upper(): label.string[label.end() :] for label in labels if label}
            if len(options) == len(parts) > 1 and all(options.values()):
                yield text[:start].strip(), options


def _split_at_labels(text: str) -> list[str]:
    first = _FIRST_LABEL.match(text)
    assert first
    start = first[1] or first[2]
    names = {"A": LETTERS, "a": LETTERS.lower(), "1": [str(number) for number in range(1, 27)]}[start]
    # Labels are written alike, so that "Plan B." inside an option is no label among "A) ... B) ...".
    labels = [first[0].strip().replace(start, name) for name in names]
    before = [re.compile(rf"{_gap(label)}(?={re.escape(label)}{'(?![0-9])' * (start == '1')})") for label in labels]
    options, rest = [], text
    for label, boundary in zip(labels[1:], before[1:], strict=True):
        option, *later = boundary.split(rest)
        if len(later) > 1:
            raise UserError(f"the label {label} stands twice among the options. Put each on a line of its own.")
        if not later:
            break
        options.append(option.rstrip(" \t\n,;|，；"))
        rest = later[0]
    if any(boundary.search(rest) for boundary in before[len(options) + 2 : len(options) + 3]):
        raise UserError(f"the options skip the label {labels[len(options) + 1]} Add it, or put each on a line.")
    if empty := [label for label, option in zip(labels, [*options, rest], strict=False) if option == label]:
        raise UserError(f"option {empty[0]} is empty. Fill it in, or move the later ones up.")
    return [*options, rest]


def _gap(label: str) -> str:
    """What must stand before a label. Chinese has no spaces."""
    return "" if label[0] == "（" or re.fullmatch(r"\([A-Z]\)", label) else r"(?<=[\s,;|，；。\u4e00-\u9fff])"


def answer_readings(value: Any, options: Mapping[str, str]) -> dict[str, Answer]:
    """The answer's letters under each of ANSWER_STYLES that fits it. One row alone may fit several."""
    texts, letters = list(options.values()), LETTERS[: len(options)]
    value = parse_literal(value) if value not in texts else value
    if isinstance(value, list):
        return _list_readings(value, options)

    text = as_text(value)
    readings: dict[str, Answer] = {}
    if match := _LETTER_ANSWER.fullmatch(text):
        index = letters.find((match[1] or match[2]).upper())
        if index >= 0 and _loosely(match[3] or texts[index]) == _loosely(texts[index]):
            readings["letter"] = letters[index]
    same = [i for i, option in enumerate(texts) if option == text]
    same = same or [i for i, option in enumerate(texts) if _loosely(option) == _loosely(text)]
    if not same and (label := _ANY_LABEL.match(text)):  # with its number, as it stood among the options
        wanted = label[1] or label[2], _loosely(text[label.end() :])
        same = [i for i, (own, option) in enumerate(options.items()) if (own, _loosely(option)) == wanted]
    if not same:  # by either half of an option such as "2. April"
        halves = [(label[2], _loosely(entry[label.end() :])) if (label := _numbered(entry)) else () for entry in texts]
        same = [i for i, both in enumerate(halves) if _loosely(text) in both]
    if len(same) == 1:
        readings["text"] = letters[same[0]]
    if number := _NUMBER_ANSWER.fullmatch(text):
        first = next(iter(options))  # options that are numbered say where counting starts
        for base in [int(first)] if first.isdigit() else [0, 1]:
            if 0 <= int(number[1]) - base < len(options):
                readings[f"{base}-based"] = letters[int(number[1]) - base]
    if not readings:
        several = list(text) if re.fullmatch("[A-Z]+", text) else re.split(r"[,;|&]|\band\b", text)
        if len(several) > 1 and all(re.fullmatch("[A-Za-z]", part.strip()) for part in several):
            return _list_readings(several, options)
    return readings


def _numbered(option: str) -> re.Match[str] | None:
    return _ANY_LABEL.match(option) if _OWN_NUMBER.match(option) else None


def _list_readings(value: Sequence[Any], options: Mapping[str, str]) -> dict[str, Answer]:
    if len(value) == len(options) and all(mark in (0, 1) for mark in value):  # a mark for each option
        marked = tuple(letter for letter, mark in zip(LETTERS, value, strict=False) if mark)
        could_be_numbers = len(value) == len(set(value)) and not isinstance(value[0], bool)
        return {"letter": marked[0] if len(marked) == 1 else marked} if marked and not could_be_numbers else {}
    parts = [answer_readings(as_text(part), options) for part in value]
    styles = [style for style in ANSWER_STYLES if parts and all(style in part for part in parts)]
    chosen = {style: [letter for part in parts for letter in part[style]] for style in styles}
    return {style: tuple(sorted(letters)) for style, letters in chosen.items() if len(set(letters)) == len(letters)}


def _loosely(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").split()).rstrip(".。")
