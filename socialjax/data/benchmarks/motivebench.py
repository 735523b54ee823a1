"""MotiveBench: a motive, a behaviour, and both together, for each of 200 scenarios."""

import json
import re

from socialjax.data.benchmarks import files
from socialjax.data.options import parse_options
from socialjax.data.questions import Question

_KINDS = ("Motivation", "Behavior", "Motivation and Behavior")

# A title or an initial ends no sentence.
_SENTENCE_END = re.compile(r"(?<!\b[DM][rs])(?<!\bMrs)(?<!\bProf)(?<!\b[A-Z])[.!?][\"”’']?\s+(?=[A-Z])")


def load() -> list[Question]:
    questions = []
    for path in files.fetch("motivebench"):
        domain = path.stem.removesuffix("_questions").lower()
        for row in json.loads(path.read_bytes()):
            scenario = f"motivebench/{domain}/{row['idx']}"
            for number, kind in enumerate(_KINDS, 1):
                story, question = _split(row[f"{kind} Reasoning Question"].strip())
                questions.append(
                    Question(
                        id=f"{scenario}/{number}",
                        story=story,
                        question=question,
                        options=parse_options(row[f"Options {number}"]),
                        answer=row[f"Correct Answer {number}"],
                        category=kind.lower(),
                        cluster=scenario,
                        language="en",
                        meta={"domain": domain},
                    )
                )
    return questions


def _split(text: str) -> tuple[str, str]:
    """(story, question). The question runs from the last sentence that asks something, or else is the last one."""
    asking = text[: text.rindex("?")] if "?" in text else text
    start = max((match.end() for match in _SENTENCE_END.finditer(asking)), default=0)
    return text[:start].strip(), text[start:]
