"""A judge's verdict on open answers that differ in wording from every accepted one."""

import math
from collections.abc import Sequence

from socialjax.data.questions import Question
from socialjax.envs.questions import open_answers
from socialjax.envs.questions.answers import Reading, is_right
from socialjax.judges import Case, Dimension, Judge, Rubric

RUBRIC = Rubric(
    "open_answer",
    "You mark the answer to a question about a story against the accepted answers. Do not solve the question yourself.",
    (
        Dimension(
            "right",
            "Give 1 if the given answer commits to one thing and means the same as an accepted answer, in whatever "
            "words. Give 0 if it differs, is vaguer, or offers several candidates, even with the right one among them.",
            0,
            1,
        ),
    ),
)


def are_right(questions: Sequence[Question], readings: Sequence[Reading], judge: Judge | None = None) -> list[float]:
    """1 or 0 for each reading, and NaN where the judge failed. It is asked only about what `needs_judge`."""
    pairs = list(zip(questions, readings, strict=True))
    right = [float(is_right(question, reading)) for question, reading in pairs]
    if judge:
        rows = [row for row, (question, reading) in enumerate(pairs) if needs_judge(question, reading.answer)]
        judged = verdicts(judge, [(questions[row], readings[row].answer) for row in rows])
        for row, verdict in zip(rows, judged, strict=True):
            right[row] = verdict
    return right


def needs_judge(question: Question, answer: str) -> bool:
    """A judge can neither fail an accepted answer nor pass an empty one or a plain list of candidates."""
    return (
        question.is_open
        and bool(answer)
        and not open_answers.matches(answer, question.gold, question.question)
        and not open_answers.lists_candidates(answer, question.gold, f"{question.story} {question.question}")
    )


def verdicts(judge: Judge, answers: Sequence[tuple[Question, str]]) -> list[float]:
    scores = judge.score(RUBRIC, [case(*answer) for answer in answers])[:, 0].tolist() if answers else []
    return [float(score > 0.5) if math.isfinite(score) else math.nan for score in scores]  # in JAX, an expected score


def case(question: Question, answer: str) -> Case:
    problem = f"{question.story}\n{question.question}".strip()
    return {"problem": problem, "accepted_answers": "\n".join(sorted(question.gold)), "given_answer": answer}
