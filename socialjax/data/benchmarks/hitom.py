"""Hi-ToM: where an object is, and beliefs about it up to the fourth order."""

import json

from socialjax.data.benchmarks import files
from socialjax.data.options import parse_options
from socialjax.data.questions import LETTERS, Question


def load(copy: str) -> list[Question]:
    """Each question stands twice in the file, as `cotp` and `vp`, and 138 pairs disagree on the answer."""
    (path,) = files.fetch("hitom")
    questions = []
    clusters: dict[str, str] = {}
    for row in json.loads(path.read_bytes())["data"]:
        if row["prompting_type"].lower() != copy:
            continue
        id = f"hitom/{row['sample_id']}"
        story = "\n".join(line for line in row["story"].splitlines() if line[:1].isdigit())  # the rest is a prompt
        options = parse_options(row["choices"])
        questions.append(
            Question(
                id=id,
                story=story,
                question=row["question"],
                options=options,
                answer=LETTERS[options.index(row["answer"])],
                category=f"order {row['question_order']}",
                cluster=clusters.setdefault(story, id),
                language="en",
                meta={"deception": row["deception"], "story_length": row["story_length"]},
            )
        )
    return questions
