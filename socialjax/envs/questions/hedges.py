"""Whether the words that follow a choice take it back."""

import re
from collections.abc import Collection, Mapping

from socialjax.envs.questions import wording

_DENIED = re.compile(
    r"[\s.:,()-]*(?:\?|(?:(?:is|are|would be) )?(?:wrong|incorrect)\b(?! \w)|(?:is|are) (?:not|wrong|incorrect)\b"
    r"|isn't|不对|不正确|是?错)",
    re.I,
)
_RULED_OUT = re.compile(
    r"(?:\b(?:not|nor|never|rather than|instead of)(?: in| at)?(?: options?)?"
    r"|不是|而非|不选|不在|排除)(?:选项)?[ (\[]*$",
    re.I,
)
_SENTENCE_END = re.compile(r"[.!?。\n]")
_BETWEEN_SENTENCES = re.compile(r"(?<=\w\w[.!?])\s|[。\n]|^\.\s")  # not after a label
_RECONSIDERS = re.compile(
    r"\b(?:wait|correct|right|better|best|instead|final answer|second thought|sorry)\b|^no,|^不对|正确|更", re.I
)
# What stands beside an option in a clause that only lists it, and in one that only puts it forward.
_LISTS = re.compile(r"(?:\W|\b(?:and|but|then|plus|in|the|no|wait|also|too|as well)\b|[和与及])*", re.I)
_PROPOSES = re.compile(
    r"(?:\W*+(?:\b(?:but|then|so|it's|it|that|is|be|can|could|would|must|should|also|too|as well|actually|really"
    r"|the|an?|option|answer|choice|good|fine|right|correct|works|fits|I|meant?)\b"
    r"|[但是也都对行选]|不过|应该|其实|可以|正确))++\W*+",
    re.I,
)


def takes_back(rest: str, chosen: Collection[str], texts: Mapping[str, str], announced: bool = False) -> bool:
    """To deny the choice or to offer another option does. To rule one out, or to tell the story, does not.

    `texts` are the options by letter. After an `announced` choice, the next sentences are taken to explain it.
    """
    if _DENIED.match(rest):
        return True
    rest = _unexplained(rest, texts, announced)
    own = {texts[letter] for letter in chosen}
    for letter in sorted(texts, key=lambda letter: -len(texts[letter])):
        pattern = wording.phrase(texts[letter])
        loose = wording.phrase(re.sub(r"^(?:the|an?) ", "", texts[letter]))
        for match in re.finditer(f"{pattern}|{loose}", rest) if texts[letter] not in own else ():
            before, after = rest[: match.start()], rest[match.end() :]
            clause = wording.CLAUSE_END.split(before)[-1] + wording.CLAUSE_END.split(after)[0]
            sentence = f"{_SENTENCE_END.split(before)[-1]} {_SENTENCE_END.split(after)[0]}"
            alone = _LISTS.fullmatch(clause) or _PROPOSES.fullmatch(clause)
            if (alone or wording.ALTERNATIVE.search(sentence)) and not _rules_out(before, after):
                return True
        rest = re.sub(pattern, "…", rest)
    return _offers_letter(rest, chosen, texts)


def _offers_letter(rest: str, chosen: Collection[str], texts: Mapping[str, str]) -> bool:
    for match in re.finditer(rf"(?<![A-Za-z0-9'])([A-Za-z]){wording.NO_LETTER}", rest):
        before, after = rest[: match.start()], rest[match.end() :]
        is_word = match[1] in "AIai" and re.match(r" (?!is\b|or\b|and\b|could|might|may|would|too|also)\w", after)
        if match[1] == "A" and re.search("[a-z] $", before[-2:]):
            is_word = None  # an article is a capital only where a sentence begins
        listed = not before.strip(" ,;、") and not after.strip(" .")  # even a letter that no option has
        is_other = listed or (match[1].upper() in texts and not is_word)
        if is_other and match[1].upper() not in chosen and not _rules_out(before, after):
            return True
    return False


def _unexplained(rest: str, texts: Mapping[str, str], announced: bool) -> str:
    """Without the sentences that explain a choice. They may go through the other options and offer none."""
    reasons = re.search(rf"{wording.BECAUSE}|(?i:explanation|reasons?):|解[析释]|理由", rest)
    starts = [match.start() for match in (reasons, announced and _BETWEEN_SENTENCES.search(rest)) if match]
    start = min(starts, default=len(rest))
    options = re.compile(
        "|".join([*map(wording.phrase, texts.values()), rf"(?<![A-Za-z'])[A-Za-z]{wording.NO_LETTER}"])
    )
    kept = [rest[:start]]
    for sentence in _BETWEEN_SENTENCES.split(rest[start:]):
        is_bare = len(re.findall(r"[A-Za-z]+|[^\W\d]{2}", options.sub("", sentence))) < 2
        if is_bare or wording.DOUBT.search(sentence) or _RECONSIDERS.search(sentence):
            kept.append(sentence)
        else:
            kept += [
                clause for clause in wording.CLAUSE_END.split(sentence) if _PROPOSES.fullmatch(options.sub("", clause))
            ]
    return "\n".join(kept).rstrip()


def _rules_out(before: str, after: str) -> bool:
    after = re.sub(r"^\)?(?:(?:,| and|、|和) ?(?:and )?\(?[A-Z](?![A-Za-z])\)?)*(?: ?选?项)?[都也均]?", "", after)
    before = re.sub(r"\(?\b[A-Z]\b[).]?(?:,| or| and| nor)? \(?$", "", before[-60:])
    return bool(_RULED_OUT.search(before) or (_DENIED.match(after) and not after.lstrip(" )").startswith("?")))
