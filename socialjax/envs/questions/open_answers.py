"""Matching the answer to a question without options against the accepted ones.

Case, punctuation, articles, a leading `in` or `at`, a beginning in the question's own words and reasons after `because`
make no difference. So `The key is in the box.` matches `box`, and `The box or the jar` does not.
"""

import re
from collections.abc import Collection

from socialjax.envs.questions import wording

_EITHER = re.compile(r"\b(?:or|maybe|perhaps|possibly|otherwise)\b|(?<!\d)/|\||或者|或|还是", re.I)
_BESIDES = re.compile(r"\band\b|[,;、&\n]|和|\b\d[.)] ", re.I)
_LINKING = "is was will would in inside at it he she they he'll she'll they'll"
_REASONS = re.compile(r"\b(?:because|since)\b|因为|(?:, | \()where\b|, not (?:in )?the\b", re.I)
_YES_OR_NO = r"(?:yes|no|true|false)\b"


def matches(answer: str, accepted: Collection[str], question: str = "") -> bool:
    """Whether the whole answer is an accepted one. To hold one is not enough, or a list of guesses would be right."""
    wanted = {wording.bare(text) for text in accepted}

    def is_wanted(text: str) -> bool:
        key = wording.bare(text)
        if key and (key in wanted or wording.unplaced(key) in wanted or key in map(wording.unplaced, wanted)):
            return True
        starts = [
            key.removesuffix(f" {answer}") for answer in map(wording.unplaced, wanted) if key.endswith(f" {answer}")
        ]
        is_list = _EITHER.search(f"{text} {question}") or _BESIDES.search(text)
        return not is_list and any(_restates(start, question) for start in starts)

    text = wording.undressed(answer)
    # `\boxed{x}` after `the answer is` announces twice, and the first announcement is then followed by no answer.
    stated = [part for part in wording.announced(text) if not re.match(r"final answer:", part, re.I)] or [text]
    return is_wanted(text) or all(is_wanted(part) or is_wanted(_without_reasons(part)) for part in stated)


def lists_candidates(answer: str, accepted: Collection[str], story: str) -> bool:
    """Whether an accepted answer stands beside a rival: anything after `or`, or something else that the story names."""
    if matches(answer, accepted):
        return False
    text = wording.undressed(answer)
    alternatives = [part for part in _EITHER.split(text) if wording.bare(part)]
    holding = [any(_holds(part, wanted) for wanted in accepted) for part in alternatives]
    if any(holding) and not all(holding):
        return True
    parts = [part for part in _BESIDES.split(text) if wording.bare(part)]
    others = [wording.bare(part) for part in parts if not matches(part, accepted)]
    # `the box, in the kitchen` is one place.
    return len(others) < len(parts) and any(
        _holds(story, other) for other in others if other == wording.unplaced(other)
    )


def _restates(start: str, question: str) -> bool:
    """Whether an answer begins with the question's own words, as `The key is in` does for `Where is the key?`."""
    known, words = ([w.removesuffix("s") for w in wording.bare(t).split()] for t in (f"{question} {_LINKING}", start))
    return bool(question) and len(words) > 1 and set(words) <= set(known)


def _holds(text: str, phrase: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(wording.bare(phrase))}(?![a-z0-9])", wording.bare(text)))


def _without_reasons(text: str) -> str:
    """The answer before its reasons, or the `no` of `No, she does not`, unless the rest has doubts."""
    text = wording.unintroduced(text)
    if begun := re.match(rf"({_YES_OR_NO})[,.] (?!.*\b{_YES_OR_NO})(.*)", text, re.I | re.S):
        head, rest = begun.groups()
    else:
        head, *reasons = _REASONS.split(text, maxsplit=1)
        rest = "".join(reasons)
    return text if wording.ALTERNATIVE.search(rest) else head
