"""SimpleToM: what someone knows, what they will do, and whether that is reasonable."""

import dataclasses

from socialjax.data import hub
from socialjax.data.benchmarks import files
from socialjax.data.questions import Question
from socialjax.data.records import to_questions


def load() -> list[Question]:
    name = str(files.local_folder("simpletom") or "allenai/SimpleToM")
    questions = []
    clusters: dict[str, str] = {}
    for kind in ("mental-state", "behavior", "judgment"):
        for question in to_questions(hub.read_rows(name, [f"{kind}-qa", "test"]), {}):
            id = f"simpletom/{kind}/{question.id}"
            cluster = clusters.setdefault(question.story, id)
            questions.append(dataclasses.replace(question, id=id, category=kind, cluster=cluster, language="en"))
    return questions
