"""The four stages of Social Information Processing: finding them in a reasoning, and asking a judge about them."""

import re
from typing import NamedTuple

from socialjax.data.questions import STAGES, Question
from socialjax.evaluation.prompting import describe
from socialjax.judges import Case, Dimension, Rubric

# `Cues:` where a line or a sentence begins, also as `**Step 1 - Cues:**` or `First, cues:`, or alone on its line.
_LABEL = re.compile(
    r"(?:^|(?<=[.!?] )|(?<=[.!?][\"”] ))[ \t#*>\d.)-]*"
    r"(?:(?:(?:step|stage) \d|first|second|third|next|then|finally)[ ,:.*–—-]+)?"
    rf"({'|'.join(STAGES)})\**[ \t]*(?:[:：]\**|$)",
    re.I | re.M,
)

STRUCTURE = Dimension(
    "structure",
    "How fully does the reasoning follow these stages in order, whether or not it is right? Mark it down for a stage "
    "that is skipped or out of place, for concluding early, and for weighing the options before inferring.",
    0,
    10,
)
CONTENT = tuple(
    Dimension(stage.lower(), f"{question} Give 0 if this stage is missing or contradicts the story.", 0, 10)
    for stage, question in zip(
        STAGES,
        (
            "How accurately does it report what happens in the story and who perceives it?",
            "How right are the beliefs, wishes and feelings that it ascribes to the people?",
            "How right is it about what the people are aiming at?",
            "How well does its conclusion follow from the story?",
        ),
        strict=True,
    )
)


def rubric(*dimensions: Dimension) -> Rubric:
    return Rubric(
        "sip",
        "You assess a reasoning about a social story. A sound one has four stages, labelled or not: it notes the cues "
        "in the story, interprets them as mental states, works out the people's goals, and only then responds.",
        dimensions,
    )


def case(question: Question, reasoning: str) -> Case:
    return {"problem": describe(question), "reasoning": reasoning}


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


def preamble(reasoning: str) -> str:
    label = _LABEL.search(reasoning)
    return reasoning[: label.start()].strip() if label else ""


def stage_texts(reasoning: str) -> list[str]:
    """Each stage's text, empty where it is missing. A repeated stage is joined, so that no guess of it goes unread."""
    parts = labelled_parts(reasoning)
    return [" ".join(part.text for part in parts if part.stage == stage).strip() for stage in range(len(STAGES))]
