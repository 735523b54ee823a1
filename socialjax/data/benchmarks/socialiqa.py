"""SocialIQA: crowd-written questions on motives, feelings and consequences in everyday life."""

import json
import zipfile

from socialjax.data.benchmarks import files
from socialjax.data.questions import LETTERS, Question


def load(split: str) -> list[Question]:
    (path,) = files.fetch("socialiqa")
    with zipfile.ZipFile(path) as archive:
        rows = map(json.loads, archive.read(f"socialiqa-train-dev/{split}.jsonl").splitlines())
        labels = archive.read(f"socialiqa-train-dev/{split}-labels.lst").split()
    questions = []
    clusters: dict[str, str] = {}
    for number, (row, label) in enumerate(zip(rows, labels, strict=True), 1):
        id, story = f"socialiqa/{split}/{number}", row["context"].strip()
        questions.append(
            Question(
                id=id,
                story=story,
                question=row["question"].strip(),
                options=tuple(row[f"answer{letter}"].strip() for letter in "ABC"),
                answer=LETTERS[int(label) - 1],
                category="social commonsense",
                cluster=clusters.setdefault(story, id),
                language="en",
            )
        )
    return questions
