"""ToMBench-Hard, the evaluation split of the questions written for Social-R1."""

import dataclasses

from socialjax.data import hub
from socialjax.data.benchmarks import files
from socialjax.data.questions import Question
from socialjax.data.records import to_questions


def load() -> list[Question]:
    """Its columns are found by their usual names, as for a user's file."""
    name = str(files.local_folder("tombench-hard") or "Jincenzi/ToMBench_Hard")
    questions: list[Question] = []
    clusters: dict[str, str] = {}
    for question in to_questions(hub.read_rows(name), {"id": ""}):
        id = f"tombench-hard/{len(questions) + 1}"
        category = question.category.partition(":")[0].lower()  # "Belief: Second-order beliefs", as in ToMBench
        cluster = clusters.setdefault(question.story, id)
        questions.append(dataclasses.replace(question, id=id, category=category, cluster=cluster))
    return questions
