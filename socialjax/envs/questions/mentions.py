"""Where a reasoning mentions an option. Social-R1's sign of a model that picks first and justifies afterwards."""

import re
import unicodedata
from collections.abc import Sequence

from socialjax.data.questions import LETTERS

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters, between which there is no word boundary

_IN_WORD = rf"[^\W{UNSPACED}]"
_START, _END = rf"(?<!{_IN_WORD})", rf"(?!{_IN_WORD})"
_NAMED = (
    r"(?i:options?|choices?|(?:answer|it)(?:'s|\s+is|\s+(?:would|must|should)\s+be)(?:\s+(?:probably|likely|clearly))?"
)
_NAMED += r"|answer|choose|pick|select)"
_NAMED_IN_CHINESE = r"(?:选项|选择|选|答案(?:应该|应)?[是为]?)"


def by_letter(reasoning: str, options: Sequence[str]) -> list[float]:
    """Positions in [0, 1) of `option B`, `(B)`, `B. the box`, `选B` and the like. A bare capital may be a word."""
    letter = f"[{LETTERS[: len(options)]}]"
    forms = [
        rf"(?:{_START}{_NAMED}[\s:*\"']+|{_NAMED_IN_CHINESE}[\s:*]*)({letter}){_END}",
        rf"{_START}({letter})(?:\)|\s*选?项(?!目))",
        rf"\[({letter})\]",
        rf"{_START}({letter}) (?:is|seems) (?:right|correct|wrong|incorrect|the answer){_END}",
        rf"(?m:^[ \t*-]*({letter})\**[.:、](?![A-Z]\.))",  # a list that goes through the options
        *(rf"{_START}({own})[.:、]\s*{_phrase(text)}" for own, text in zip(LETTERS, options, strict=False)),
    ]
    return _positions(forms, reasoning)


def by_text(reasoning: str, options: Sequence[str]) -> list[float]:
    """Positions in [0, 1) where an option's whole text begins."""
    return _positions([f"({_phrase(option)})" for option in options], reasoning)


def _phrase(option: str) -> str:
    """A pattern for the option as whole words, whatever their case and spacing, less its closing punctuation."""
    text = _normal(option).strip().strip('.。!?"“”')
    if not text.strip() or re.fullmatch("[A-Za-z]", text):  # an option "A" would be found in every article
        return "(?!)"
    words = r"\s+".join(map(re.escape, text.split()))
    start = _START if re.match(_IN_WORD, text[0]) else ""
    end = _END if re.match(_IN_WORD, text[-1]) else ""
    return f"{start}(?i:{words}){end}"


def _positions(patterns: Sequence[str], reasoning: str) -> list[float]:
    text = _normal(reasoning)
    return sorted({match.start(1) / len(text) for pattern in patterns for match in re.finditer(pattern, text)})


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("’", "'")
