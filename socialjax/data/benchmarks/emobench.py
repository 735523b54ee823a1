"""EmoBench: applying and understanding emotions, in English and Chinese."""

import json

from socialjax.data.benchmarks import files
from socialjax.data.questions import LETTERS, Question

# The files name only the subject, so the wording of the questions is ours.
_QUESTIONS = {
    "en": {
        "action": "What is the most effective action for {} in this situation?",
        "response": "What is the most effective response for {} in this situation?",
        "emotion": "What emotion(s) would {} ultimately feel in this situation?",
        "cause": "Why would {} feel that way in this situation?",
    },
    "zh": {
        "action": "在这种情况下，{}最有效的行动是什么？",
        "response": "在这种情况下，{}最有效的回应是什么？",
        "emotion": "在这种情况下，{}最终会有什么情绪？",
        "cause": "在这种情况下，{}为什么会有这种情绪？",
    },
}


def load(language: str) -> list[Question]:
    """An understanding item is a group of two questions: it is right only if emotion and cause both are."""
    questions = []
    clusters: dict[str, str] = {}
    for path in files.fetch("emobench"):
        category = {"EA": "application", "EU": "understanding"}[path.stem]
        for row in map(json.loads, path.read_bytes().splitlines()):
            if row["language"] != language:
                continue
            item, story = f"emobench/{category}/{row['qid']}", row["scenario"].strip()
            if category == "application":
                topic, prefixes = row["category"], {row["question type"].lower(): ""}
            else:
                topic, prefixes = row["coarse_category"], {"emotion": "emotion_", "cause": "cause_"}
            for part, prefix in prefixes.items():
                options = tuple(option.strip() for option in row[f"{prefix}choices"])
                questions.append(
                    Question(
                        id=f"{item}/{part}",
                        story=story,
                        question=_QUESTIONS[language][part].format(row["subject"]),
                        options=options,
                        answer=LETTERS[options.index(row[f"{prefix}label"].strip())],
                        category=category,
                        group=item if len(prefixes) > 1 else None,
                        cluster=clusters.setdefault(story, item),
                        language=language,
                        meta={"part": part, "topic": topic},
                    )
                )
    return questions
