"""Whether a turn accepts an offer. Only a plain, unconditional acceptance does, so what is in doubt closes no deal."""

import re
import unicodedata

# A line break after a comma, or before a word in lower case, continues its sentence.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=[ \n])|(?<![,;:])\n(?![a-z])")
_PAUSE = re.compile(r"\.{2,}|…|[—–]| - ")
_DECORATION = re.compile(r"[\"“”*_`\[\]]|:-?\)|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]")

_ACCEPTANCE = re.compile(
    r"(?:(?:so|then|but|ok|okay|yes|fine|sure|alright) )?"
    r"(?:(?:I|we)(?:'ll| will| can|(?:'m| am|'d be) (?:happy|glad) to)? "
    r"(?:do |gladly |happily |hereby |gratefully |reluctantly )?accept(?: it| that| this|(?: your| the| this| that) "
    r"(?:(?!next|other|previous|first|earlier|old|original)\w+ )?(?:offer|deal|proposal|split|terms))?"
    r"|accept|(?:offer |deal )?accepted)(?: then| unconditionally)?|我?接受(?:你的|这个)?(?:提议|报价|方案)?",
    re.I,
)
# Of these words a clause can be built that agrees or thanks, and none that refuses or sets a price.
_ASSENT = re.compile(
    r"(?:(?:ok|okay|yes|yeah|yep|sure|fine|good|great|perfect|excellent|wonderful|nice|cool|deal|agreed|done|alright"
    r"|all right|well|oh|ah|hm+|very|then|so|that|that's|this|it|it's|is|a|the|your|offer|sounds?|seems|looks|works"
    r"|will do|fair|enough|reasonable|generous|acceptable|(?:to|for|by|with) (?:me|us both|both of us)"
    r"|(?:I|we) agree|we have a deal|in that case|of course|no problem|why not|no conditions|if you insist"
    r"|let's do (?:it|that)|(?:have a (?:good|great|nice)|enjoy (?:the|your)) \w+"
    r"|was|(?:talking|dealing|negotiating|working) (?:to|with) you"
    r"|(?:thank you|thanks)(?: so much| very much| a lot)?(?: for(?: \w+){1,4}| (?-i:[A-Z][a-z]+))?|my friend|cheers"
    r"|好[的吧]?|行|可以|成交|谢谢你?"
    r"|I understand|I appreciate (?:it|that)|goodbye|bye|(?:a )?pleasure(?: doing business(?: with you)?)?)(?: |\Z))++",
    re.I,
)
_REASON = re.compile(
    r"(?:since|because|(?:although|though|given that)"
    r"(?!.*\b(?:only|I (?:keep|get|take|want)|you (?:give|leave|add)))) ",
    re.I,
)
_DOUBTS = (
    "No|Nope|Nah|Not|Never|Reject|Decline|Maybe|Perhaps|Otherwise|Else|Later|Soon|Tomorrow|Please|Say|Pending|Almost"
    "|[A-Z][a-z]{3,}(?:al|ive|ab|ib)ly"
)
_NAME = re.compile(rf"(?!(?:{_DOUBTS})\b)[A-Z][a-z]+(?: [A-Z][a-z]+)?")
_CONDITION = re.compile(
    r"(?<!know )(?<!even )(?<!sorry )\bif\b(?! you insist)"
    r"|(?:\A|\b(?:only|but|and|deal|accept|agree|yes|fine|okay|ok),? )(?:assuming|supposing|suppose)\b"
    r"|\b(?:unless|provid(?:ed|ing),? (?:that|you|I|we)|(?:on|one|a|my|the|these|two) conditions?|(?:as|so) long as"
    r"|subject to|only (?:when|once|after))\b|\A(?:provided|conditions?)\b|如果|只要|除非|前提|条件是",
    re.I,
)
_DEMAND = re.compile(  # "Give me the tea. I accept."
    r"\A(?:(?:but|just|please|first),? )*(?:(?:give|leave|hand) me|add|make it|throw in|let me (?:have|keep)"
    r"|only (?:with|for))\b|\binstead\W*\Z",
    re.I,
)
_REFUSAL = re.compile(
    r"\b(?:I|we) (?:\w+ )?(?:reject|refuse|decline)\b|\bno (?:deal|way)\b|\A(?:no|never)(?:,? thanks?(?: you)?)?\W*\Z"
    r"|(?:\bnot|n't|\bcannot|\bnever),? (?:(?!but )\w+,? ){0,3}(?:accept|agree(?! more)|(?:take|do) th(?:is|at)\b)"
    r"|不能?接受|拒绝",
    re.I,
)
_CONSEQUENCE = re.compile(r"then\b", re.I)  # "Leave me the tea. Then I accept."


def accepts(text: str, truncated: bool = False) -> bool:
    """The turn ends in an acceptance or in thanks after one, and nothing in it refuses or sets a condition."""
    if "accept" not in text.lower() and "接受" not in text:
        return False
    sentences = _sentences(text)
    if truncated and not sentences[-1].endswith((".", "!")):  # "if" may have been its next word
        return False
    while len(sentences) > 1 and _is_courtesy(sentences[-1]):
        sentences.pop()
    *before, last = sentences
    if any(pattern.search(sentence) for pattern in (_CONDITION, _DEMAND, _REFUSAL) for sentence in sentences):
        return False
    if before and _CONSEQUENCE.match(last) and not _is_courtesy(before[-1]):
        return False
    clauses = _clauses(last)
    if clauses and clauses[-1].lower().startswith("but ") and _ACCEPTANCE.fullmatch(clauses[-1]):
        return True  # "It is not much, but I accept."
    others = [clause for clause in clauses if not _ACCEPTANCE.fullmatch(clause)]
    return len(others) < len(clauses) and all(
        _ASSENT.fullmatch(clause) or _REASON.match(clause) or _NAME.fullmatch(clause) for clause in others
    )


def _sentences(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).replace("。", ". ")
    plain = _PAUSE.sub(", ", _DECORATION.sub("", text).replace("’", "'"))
    lines = "\n".join(filter(None, (" ".join(line.split()) for line in plain.splitlines())))
    return [sentence for part in _SENTENCE_END.split(lines) if (sentence := " ".join(part.split()))]


def _clauses(sentence: str) -> list[str]:
    return [clause for part in re.split(r"[,;]| and (?=I\b|thank)", sentence.rstrip(".! ")) if (clause := part.strip())]


def _is_courtesy(sentence: str) -> bool:
    """Assent or thanks, and perhaps the other's name after it."""
    first, *others = _clauses(sentence) or ["ok"]
    return bool(_ASSENT.fullmatch(first)) and all(
        _ASSENT.fullmatch(other) or _NAME.fullmatch(other) for other in others
    )
