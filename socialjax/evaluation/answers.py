"""Reading a reply: its reasoning, and which options it chose. What is ambiguous is no answer."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence

from socialjax.data.questions import LETTERS

_LEAD_IN = re.compile(r"^(?:(?:the|my)\s+)?(?:(?:correct|final|best)\s+)?(?:answer|答案)\s*(?:is\s*:?|:|是:?)\s*", re.I)
_LETTER = r"(?:options?\s+)?[(\[]*([A-Z])[)\]]*"
_SEPARATOR = r"\s*(?:,\s*and\s|,|、|;|&|\sand\s)\s*"
_LETTER_AND_TEXT = re.compile(r"(?:[Oo]ption\s+)?[(\[]?([A-Z])\s*(?:[.):\]、]|-\s)\s*(.+)", re.S)


@dataclasses.dataclass(frozen=True)
class Reading:
    well_formed: bool  # exactly one reasoning block, and then exactly one answer block
    reasoning: str
    choice: frozenset[str]  # empty for no answer


def read_reply(text: str, options: Sequence[str], tag: str) -> Reading:
    """The choice comes from the answer block or, if there is none, from whatever follows the reasoning."""
    marks = list(re.finditer(rf"<(/?)(?:({tag})|answer)>", text, re.I))
    names = [mark[1] + ("think" if mark[2] else "answer") for mark in marks]
    closed = len(names) - names[::-1].index("/think") if "/think" in names else 0
    start = marks[names.index("think")].end() if "think" in names else 0
    reasoning = text[start : marks[closed - 1].start()] if closed else text[start:] if start else ""
    if start:  # a verdict before the tag must not escape those who read the reasoning
        reasoning = f"{text[: marks[names.index('think')].start()].strip()}\n{reasoning.strip()}"

    if names[closed:] == ["answer", "/answer"]:
        answer = text[marks[-2].end() : marks[-1].start()]
    elif not names[closed:]:
        answer = text[marks[-1].end() :] if marks else text
    else:
        answer = ""
    well_formed = names == ["think", "/think", "answer", "/answer"]
    return Reading(well_formed, reasoning.strip(), read_choice(answer, options))


def read_choice(text: str, options: Sequence[str]) -> frozenset[str]:
    """Understands `B`, `(B)`, `A, C`, `B. the box` and an option's whole text. It never hunts for a letter in prose."""
    letters = LETTERS[: len(options)]
    # Single spaces, as the patterns would take quadratic time on a long run of them.
    text = _LEAD_IN.sub("", " ".join(unicodedata.normalize("NFKC", text).replace("*", "").split()))

    def spelled(words: str) -> set[str]:
        return {letter for letter, option in zip(letters, options, strict=True) if _plain(option) == _plain(words)}

    parts = [re.fullmatch(_LETTER, part, re.I) for part in re.split(_SEPARATOR, text.rstrip(".。"))]
    chosen = {part[1].upper() for part in parts if part}
    if all(parts) and chosen <= set(letters):
        return frozenset(chosen)
    if _plain(text) and len(named := spelled(text)) == 1:
        return frozenset(named)
    if (labelled := _LETTER_AND_TEXT.fullmatch(text)) and labelled[1] in letters:
        letter, rest = labelled.groups()
        others = set(re.findall(r"(?<!\w)([A-Z])(?:[.)]|$)", rest)) & set(letters) - {letter}
        if letter in spelled(rest) or not (spelled(rest) or others):
            return frozenset(letter)
    return frozenset()


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(".。!\"'")
