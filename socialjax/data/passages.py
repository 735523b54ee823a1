"""Finding known passages in a text by their digests, whatever the case, spacing, punctuation and surrounding words."""

import hashlib
import itertools
import re
import unicodedata
import zlib
from collections.abc import Iterable

# A shorter passage may stand in another text by chance, so it counts only if it is all of that text.
DISTINCTIVE = 60
_OPENING = 24  # characters by which a place is first compared
_HEADINGS = ("story", "context", "scenario", "passage", "question", "故事", "问题")


def clauses(text: str) -> list[str]:
    """The letters and digits between each two marks, without headings and the numbers of lines."""
    parts = re.split(r"[^\w ]+", unicodedata.normalize("NFKC", text))
    bare = (re.sub(r"^ *\d+ (?=[A-Za-z])|[ _]", "", part).casefold() for part in parts)
    return [part for part in bare if part and part not in _HEADINGS]


def mark(text: str) -> str:
    """A digest of the passage's opening, then one of all of it. The text cannot be had back from it."""
    letters = "".join(clauses(text))
    return _opening(letters) + _whole(letters)


class Passages:
    def __init__(self, marks: Iterable[str]) -> None:
        self._marks = set(marks)
        self._openings = {mark[:6] for mark in self._marks}

    def within(self, text: str) -> set[str]:
        """The marks of those that the text holds, from the start of one clause to the end of another."""
        parts = clauses(text)
        letters, edges = "".join(parts), [0, *itertools.accumulate(map(len, parts))]
        found = {_opening(letters) + _whole(letters)}
        for start in edges:
            if (opening := _opening(letters[start : start + _OPENING])) in self._openings:
                found.update(opening + _whole(letters[start:end]) for end in edges if end - start >= DISTINCTIVE)
        return found & self._marks


def _opening(letters: str) -> str:
    return f"{zlib.crc32(letters[:_OPENING].encode()):08x}"[:6]


def _whole(letters: str) -> str:
    return hashlib.blake2b(letters.encode(), digest_size=6).hexdigest()
