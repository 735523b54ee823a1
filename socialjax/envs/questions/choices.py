"""Which options an answer chooses, read as a person would. A hedge between options chooses none.

With the options A `the jar`, B `the box` and C `the bag`:

- `(b)`, `**B**`, `{"answer": "B"}`, `In the box.`, `B, not A` and `选B` all choose B.
- `B or A`, `The answer is B. No, it is A.` and `B. the jar` choose nothing.
- `She looks in the box first.` chooses nothing, since prose must announce its choice or give its letter.
- `A, C` chooses both if the question asks for several options, and is otherwise a hedge.

Options with the same text are one answer.
"""

import re
from collections.abc import Sequence

from socialjax.data.questions import LETTERS
from socialjax.envs.questions import hedges, wording

_LABEL = re.compile(
    rf"(?:(?i:options?|choices?|letter) |选项 ?)?([(\[【{{<']* ?)([A-Za-z]){wording.NO_LETTER}( ?[)\]】}}>']+| ?选?项)?"
)
_SEPARATOR = re.compile(r"\.?\s*(?:,\s*and\s|[,、;&和与及\n]|\sand\s)\s*")
_AFTER_LABEL = re.compile(r" ?(?:\.(?![A-Za-z]\.)|[:=、,;。!(\n–—]|- |$)\s*")
_AFTER_TEXT = re.compile(rf"[.。!]? ?(?:[,;:.。!()}}\n–—]|- |$|{wording.BECAUSE})")
_AFFIRMED = re.compile(
    r" ?(?:is (?:the )?(?:correct|right|best|most|answer)\b|for sure\b|it is(?=[.!]|$)"
    rf"|是?正确|是对的|是答案|最合适|{wording.BECAUSE})",
    re.I,
)
_CONCLUDES = re.compile(
    r"(?:, ?|(?<=\w[.。]) ?)(?:so |hence |therefore |所以)?(?:[Oo]ption |选项)?"
    r"\(?([A-Z])\)?(?: is (?:correct|right|the answer)[.!]?|正确。?|[.。!])$"
)
_HEADING = re.compile(r"^(?:\w\w[\w ]{0,12}:|\d[.)]) ?")  # of one part of an answer, as in `Emotion: B`
_LONGEST = 4000  # characters that are read at either end of a long reply


def read_choice(text: str, options: Sequence[str], several: bool | None = None) -> frozenset[str]:
    """Understands a letter, an option's text or both, alone or after `the answer is`, and reasons that follow.

    `several` says whether the question asks for more than one option. Where that is unknown, only a bare list of
    letters counts as several. Of options with one text, that text chooses the first.
    """
    text = wording.undressed(text)
    reader = _Reader(options, several)
    if whole := reader.whole(text):
        return whole
    stated = [reader.opening(part, announced=True) for part in wording.announced(text[-_LONGEST:])]
    if named := [choice for choice in stated if choice is not None]:
        first = reader.opening(text[:_LONGEST])
        return named[0] if len({*named, *([first] if first else [])}) == 1 else frozenset()
    if (first := reader.opening(text[:_LONGEST])) is not None:
        return first
    *earlier, last = text[-_LONGEST:].split("\n")
    # A last line of its own concludes, unless it ends a list of the options.
    if any(reader.opening(line) is not None for line in earlier) or wording.DOUBT.search("".join(earlier[-1:])[-12:]):
        return frozenset()
    return reader.whole(wording.unintroduced(last)) or reader.cited(last) or reader.concluded(last)


def same_text(option: str) -> str:
    """A key that is equal for options that say the same."""
    return " ".join(wording.undressed(option).casefold().split()).rstrip(".。!").strip("'") or option


class _Reader:
    def __init__(self, options: Sequence[str], several: bool | None) -> None:
        self.several = several
        self.written = dict(zip(LETTERS, options, strict=False))
        self.texts = {letter: same_text(option) for letter, option in self.written.items()}
        # The longest first, so that `sad and proud` is not taken for `sad`.
        self.longest_first = sorted(self.texts, key=lambda letter: -len(self.texts[letter]))

    def whole(self, text: str) -> frozenset[str]:
        """The choice, if the text is nothing else."""
        if len(text) > _LONGEST + max(map(len, self.texts.values()), default=0):
            return frozenset()
        if letter := self._alone(text):
            return frozenset(letter)
        parts = _SEPARATOR.split(text.rstrip(".。"))
        if self.several is False or len(parts) == 1:
            return frozenset()
        if not self.several:
            letters = [self._label(part) for part in parts]
            return frozenset(letters if all(letters) else "")
        return self._listed(text)

    def opening(self, text: str, announced: bool = False) -> frozenset[str] | None:
        """The choice that the text begins with: empty if the rest takes it back, and None if it begins with none."""
        for reading in dict.fromkeys([text, wording.unintroduced(text)]):
            if whole := self.whole(reading):
                return whole
            head, *_ = re.split(rf"(?<=[.。])\s|\n|,? ?(?={wording.BECAUSE})", reading, maxsplit=1)
            if self.several and len(chosen := self.whole(head)) > 1:
                after = reading[len(head) :]
            elif begun := self._begins(reading):
                chosen, after = frozenset(begun[0]), begun[1]
            else:
                continue
            return frozenset() if hedges.takes_back(after, chosen, self.texts, announced) else chosen
        return None

    def cited(self, text: str) -> frozenset[str]:
        """The one option that prose names by both its letter and its text, as in `She looks in the box (B)`."""
        for letter, option in self.texts.items():
            phrase = wording.phrase(option)
            if match := re.search(rf"{phrase} \((?:option )?{letter}\)|(?<!\w)\(?{letter}[.)] {phrase}", text):
                before, after = text[: match.start()], text[match.end() :]
                plain = wording.is_asserted(text, match.start()) and _AFTER_TEXT.match(after)
                hedged = any(hedges.takes_back(words, letter, self.texts) for words in (before, after))
                return frozenset(letter if plain and not hedged else "")
        return frozenset()

    def concluded(self, text: str) -> frozenset[str]:
        """The letter that is the last clause of prose which offers no other, as in `Ann moved it, so B.`"""
        if not (match := _CONCLUDES.search(text)) or match[1] not in self.texts:
            return frozenset()
        before = text[: match.start()]
        plain = wording.is_asserted(text, match.start(1)) and not wording.ALTERNATIVE.search(before[-40:])
        return frozenset(match[1] if plain and not hedges.takes_back(before, match[1], self.texts) else "")

    def _alone(self, text: str) -> str:
        if text in self.texts:  # the prompt asks for a letter, so that wins over an option whose text is a letter
            return text
        if letter := self._spelled(text, loosely=False) or self._label(text):
            return letter
        if (begun := self._begins(text)) and not begun[1].strip(" .。!)]}"):
            return begun[0]
        return self._spelled(text, loosely=True)

    def _listed(self, text: str) -> frozenset[str]:
        """Cut at separators, though an option's text may hold one too."""
        chosen, start = set(), 0
        cuts = [*(match.span() for match in _SEPARATOR.finditer(text)), (len(text), len(text))]
        if len(cuts) > sum(len(_SEPARATOR.findall(option)) + 2 for option in self.texts.values()):
            return frozenset()  # more than all the options have, as in a reply that loops
        while start < len(text):
            pieces = [(text[start:end], after) for end, after in reversed(cuts) if end > start]
            found = ((self._alone(piece) or self._alone(_HEADING.sub("", piece)), after) for piece, after in pieces)
            letter, start = next((pair for pair in found if pair[0]), ("", 0))
            if not letter:
                return frozenset()
            chosen.add(letter)
        return frozenset(chosen)

    def _label(self, text: str) -> str:
        label = _LABEL.fullmatch(text.rstrip(".。!"))
        return label[2].upper() if label and label[2].upper() in self.texts else ""

    def _spelled(self, text: str, loosely: bool) -> str:
        if not text or "?" in text and loosely:
            return ""
        if not loosely:
            exact, key = [letter for letter, option in self.written.items() if option == text], same_text(text)
            return next(iter(exact + [letter for letter, option in self.texts.items() if option == key]), "")
        for key in (wording.bare(text), wording.unplaced(wording.bare(text))):
            named = [letter for letter, option in self.texts.items() if wording.bare(option) == key]
            if len({self.texts[letter] for letter in named}) == 1:
                return named[0]
        return ""

    def _begins(self, text: str) -> tuple[str, str] | None:
        """The letter and what follows. The letter is empty where a label and the text beside it disagree."""
        spelled, after_text = self._text_at_start(text)
        label = _LABEL.match(text)
        if label and (letter := label[2].upper()) in self.texts and len(after_text) >= len(text) - label.end():
            after = text[label.end() :]
            gap = _AFTER_LABEL.match(after)
            rest = after[gap.end() :] if gap else after.lstrip()
            named, after_text = self._text_at_start(rest)
            if not named and (named := self._spelled(wording.CLAUSE_END.split(rest)[0], loosely=True)):
                after_text = rest[len(wording.CLAUSE_END.split(rest)[0]) :]
            if named and self.texts[named] == self.texts[letter]:
                return letter, after_text
            if re.match(f"(?i:not) {wording.phrase(self.texts[letter])}", rest):
                return "", ""
            if gap or label[3] or (label[2].isupper() and _AFFIRMED.match(after)):
                return ("", "") if named else (letter, after)
            # `B or C` begins with a choice and takes it back. `A friend` begins with none.
            return ("", "") if label[2].isupper() and wording.DOUBT.match(rest) else None
        if not spelled:
            head = wording.CLAUSE_END.split(text)[0]
            spelled, after_text = self._spelled(head, loosely=True), text[len(head) :]
        if spelled and (beside := re.match(r" ?[(\[](?:(?i:option) )?([A-Za-z])[)\]]", after_text)):
            agree = self.texts.get(beside[1].upper()) == self.texts[spelled]
            return beside[1].upper() if agree else "", after_text[beside.end() :]
        return (spelled, after_text) if spelled and _AFTER_TEXT.match(after_text) else None

    def _text_at_start(self, text: str) -> tuple[str, str]:
        for letter in self.longest_first:
            if match := re.match(wording.phrase(self.texts[letter]), text):
                return letter, text[match.end() :]
        return "", text
