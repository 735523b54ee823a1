"""ToMBench: 2,860 questions on six dimensions of theory of mind, in English and Chinese."""

import json

from socialjax.data.benchmarks import files
from socialjax.data.options import parse_options
from socialjax.data.questions import Question

_COLUMNS = {"en": ("STORY", "QUESTION", "OPTION-"), "zh": ("故事", "问题", "选项")}


def load(language: str) -> list[Question]:
    story, question, option = _COLUMNS[language]
    questions = []
    clusters: dict[str, str] = {}
    for path in files.fetch("tombench"):
        # The files' own INDEX counts the questions of one story, so the line is the id.
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            row = json.loads(line)
            id = f"tombench/{path.stem.lower().replace(' ', '-')}/{number}"
            dimension, _, ability = row["能力\nABILITY"].partition(":")
            questions.append(
                Question(
                    id=id,
                    story=row[story].strip(),
                    question=row[question].strip(),
                    options=parse_options([row[option + letter] for letter in "ABCD"]),
                    answer=row["答案\nANSWER"].strip(". "),
                    category=dimension.lower(),
                    cluster=clusters.setdefault(row[story], id),
                    language=language,
                    meta={"task": path.stem, "ability": ability.strip()},
                )
            )
    return questions
