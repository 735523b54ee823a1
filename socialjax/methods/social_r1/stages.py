"""The four stages of Social Information Processing in a reasoning, and the rule that scores their order."""

import re
from typing import NamedTuple

from socialjax.data.questions import STAGES

_LABEL = re.compile(rf"(?:^|(?<=[.!?] ))[ \t#*>\d.)-]*({'|'.join(STAGES)})\**[ \t]*:\**", re.I | re.M)
# Naming an option or an answer. Letters are matched as capitals only: "a" is a word.
_VERDICT = re.compile(r"(?i:\b(?:option|choice|answer)s?\s*:?)\s*\(?[A-Z]\b|\([A-Z]\)|(?i:\banswer\s+(?:is|must be)\b)")
_MIN_WORDS = 2


class Part(NamedTuple):
    stage: int  # an index into STAGES
    start: int  # of its label in the reasoning
    text: str


def labelled_parts(reasoning: str) -> list[Part]:
    labels = list(_LABEL.finditer(reasoning))
    ends = [label.start() for label in labels[1:]] + [len(reasoning)]
    return [
        Part(STAGES.index(label[1].capitalize()), label.start(), reasoning[label.end() : end].strip())
        for label, end in zip(labels, ends, strict=False)
    ]


def structure_by_rule(reasoning: str) -> float:
    """The share of the stages that stand in order, halved for a verdict before the last stage.

    This reads labels only, not meaning. A stage counts if it has words of its own; a label used twice costs.
    """
    parts = labelled_parts(reasoning)
    texts = [part.text.casefold() for part in parts]
    stages = [p.stage for p, text in zip(parts, texts, strict=True) if _is_substantial(text) and texts.count(text) == 1]
    longest = [0] * len(STAGES)  # the longest increasing run that ends in each stage
    for stage in stages:
        longest[stage] = max(longest[:stage], default=0) + 1
    conclusion = parts[-1].start if parts and parts[-1].stage == len(STAGES) - 1 else len(reasoning)
    early = _VERDICT.search(reasoning[:conclusion]) is not None
    return max(longest) / max(len(STAGES), len(parts)) * (0.5 if early else 1)


def _is_substantial(text: str) -> bool:
    return len(re.findall(r"[\u4e00-\u9fff]|[^\W\d_]+", text)) >= _MIN_WORDS
