"""How an answer is worded, in English and Chinese: what dresses it up, what announces it, and what takes it back."""

import re
import unicodedata

ALTERNATIVE = re.compile(
    r"\b(?:or|either|maybe|perhaps|possibly|possible|plausible|alternatively|otherwise|equally|unless|if not"
    r"|(?:might|may)(?! not)|(?:can|could) (?:also|be))\b|, else\b|/|或|还是|可能|否则",
    re.I,
)
# With words that a story is told in too, as in `It is actually in the jar`.
DOUBT = re.compile(rf"{ALTERNATIVE.pattern}|\b(?:also|too|as well|actually|could(?! not))\b|也|都", re.I)
BECAUSE = r"(?:(?i:because|since|as)\b|因为|由于)"
NO_LETTER = r"(?![A-Za-z0-9]|'[a-z])"  # after a letter that stands alone
CLAUSE_END = re.compile(r"[,;:.!?。、&()\n]")

_LATEX = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf)\s*\{([^{}]*)\}")
_BOXED = re.compile(r"\\(?:boxed|fbox)\s*\{([^{}]*)\}")
_DRESS = re.compile(
    r"\\[()\[\]]|\$(?!\d)|[*`\"“”「」《》]|(?<!\w)_+(?=[^\W_])|(?<=[^\W_])_+(?!\w)"
    r"|(?i:</?(?:strong|response|output|final[_ ]answer)>|\[/?answer\])|</?b>"
    r"|[✅✔✓]\ufe0f?(?= ?[A-Z]\b)|(?<=\b[A-Z]) ?[✅✔✓]\ufe0f?|(?<=[A-Z])[吧了](?!\w)"
)
_SIMPLIFIED = str.maketrans("’選項為確應該對錯認擇終還", "'选项为确应该对错认择终还")
_SURE = r"(?: (?:most likely|probably|likely|clearly|definitely|therefore|thus))?"
_ANNOUNCES = re.compile(
    r"(?P<final>\bfinal |最终的?)?(?:"
    r"\b(?:answers?|(?:correct|best|right|my|likely|appropriate) (?:options?|choices?)|correct one)"
    r"(?: to (?:the|this) question| here)?"
    rf"(?: (?:is|are|(?:would|should|must|(?:has|seems|appears) to) be){_SURE}\b ?:?|'? ?[:=]| ?\n)"
    r"|\bI(?:(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with|go for)|(?:'m| am) going with)\b:?"
    r"|(?m:^)(?:\{?(?:choice|correct|option|ans) ?:|answer(?: -|(?= \(?[A-Z]\b)))|\\boxed "
    r"|(?:答案|(?:正确|最佳|合适|我)的?(?:选项|选择))"
    r"(?:应该|应当|应|就)?(?:[是为选] ?:?| ?[:\]】]|(?= ?[(\[【]?[A-Z]))"
    r"|答 ?:|选择?(?: ?:|(?= ?(?:选项)? ?[(\[【]?[A-Z]))|(?:^|(?<=[我应故,]))选择?(?!项)"
    r"|(?:正确|最[^\W不没错]{1,5})的是(?= ?(?:选项)?[(\[【]?[A-Z])"
    r"|(?=\[\[))\s*",
    re.I,
)
_NOT_MEANT = re.compile(
    r"(?:\b(?:not|cannot|never|no way|some (?:would|might|may)|doubt|wrong|incorrect|or|maybe"
    r"|perhaps|possible|another|tempting)\b|n't|[不别没或错]|也许)"
    r"[^,;:.!?。\n]*$|(?:\b(?:if|unless|whether|otherwise)\b|如果|假如|若|否则)[^.!?。\n]*$",
    re.I,
)
_INTRODUCES = re.compile(
    r"(?:(?:so|therefore|thus|hence),? )?(?:I(?: think| believe|(?:'m| am) (?:sure|confident))(?: that)? )?"
    rf"(?:it(?:'s| is| must be){_SURE} )?"
    r"(?:(?:probably|most likely|definitely|clearly) )?"
    r"(?:(?:所以|因此),?)?(?:我认为|我觉得)?(?:应该是|就?是(?= ?[A-Z]))? ?",
    re.I,
)


def undressed(text: str) -> str:
    """Without Markdown, LaTeX and quotation marks. Single spaces, as patterns take quadratic time on long runs."""
    text = _BOXED.sub(r"\nFinal answer: \1\n", _LATEX.sub(r"\1", unicodedata.normalize("NFKC", text)))
    lines = (" ".join(line.split()) for line in _DRESS.sub("", text).translate(_SIMPLIFIED).splitlines())
    return "\n".join(filter(None, (re.sub(r"^(?:#+|[->•]) ", "", line) for line in lines)))


def unintroduced(text: str) -> str:
    """Without a leading `I think it is` or the like."""
    return _INTRODUCES.sub("", text, count=1)


def announced(text: str) -> list[str]:
    """All that follows each `the answer is` or the like, from the one that is called final, if there is one."""
    found = [match for match in _ANNOUNCES.finditer(text) if is_asserted(text, match.start())]
    first = next((number for number, match in enumerate(found) if match["final"]), 0)
    return [text[match.end() :] for match in found[first:][-8:]]  # a reply in a loop makes hundreds


def is_asserted(text: str, place: int) -> bool:
    """Whether the words before `place` neither deny what stands there nor make it conditional."""
    return not _NOT_MEANT.search(text[max(place - 200, 0) : place])


def phrase(text: str) -> str:
    """A pattern for the text as whole words, in any letter case."""
    words = r"[\s_]".join(map(re.escape, re.split(r"[\s_]", text)))
    return rf"(?<![A-Za-z0-9_])(?i:{words})(?![A-Za-z0-9_]|[.,]\d)" if text.strip() else "(?!)"


def bare(text: str) -> str:
    """What stays of a short answer without letter case, articles and punctuation. Numbers keep sign and point."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", undressed(text).casefold().replace("'", ""))
    text = re.sub(r"(?<=\d)\.0+\b(?!\.\d)", "", text)
    words = re.findall(r"(?:(?<!\w)-)?(?:\d+(?:[.:/]\d+)*|(?<![\w.])\.\d+)|[^\W\d_]+|[+#<>=]", text)
    # A last `a` is a name, as in `room A`.
    kept = [word for word in words[:-1] if word not in ("a", "an", "the")] + words[-1:]
    return re.sub(r"(?<=[\u3040-\u9fff]) | (?=[\u3040-\u9fff])", "", " ".join(kept)) or text


def unplaced(bare_text: str) -> str:
    """`box` for `in the box`, which answers `Where?` as well."""
    return re.sub(r"^(?:in|inside|at) (?=.)|^在(?=.)|(?<=.)(?:里面|里)$", "", bare_text)
