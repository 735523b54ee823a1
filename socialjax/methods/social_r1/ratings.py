"""The paper's source of preference pairs: the policy's own samples, rated by a judge."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from socialjax.data.questions import Question
from socialjax.evaluation import sip
from socialjax.judges import Judge
from socialjax.methods.social_r1 import pairs
from socialjax.methods.social_r1.rewards import Sample
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.files import read_lines
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.training.heads import Preferences

RUBRIC = sip.rubric(*sip.CONTENT, sip.STRUCTURE)  # in the order of the heads


@dataclasses.dataclass(frozen=True)
class RatingSettings:
    questions: int
    margin: float  # the least difference in points, out of 10, that makes a pair

    def __post_init__(self) -> None:
        require_at_least(0, "heads.rated.", questions=self.questions)
        if not self.margin > 0:
            raise UserError(f"heads.rated.margin is {self.margin}. It must be above 0, or a tie would make a pair.")


def rate_samples(
    path: AnyPath,
    questions: Sequence[Question],
    sample: Callable[[Sequence[Question]], Sequence[Sample]],
    judge: Callable[[], Judge],
    batch_size: int,
    retry: bool,
) -> list[dict]:
    """A record per question with its distinct well-formed reasonings and their ratings, saved as they come.

    With `retry`, ratings that failed in an earlier run are asked for again.
    """
    saved = {record["id"]: record for record in read_lines(path)}

    def rate(batch: Sequence[Question]) -> list[dict]:
        records = {question.id: saved.get(question.id, {"id": question.id, "ratings": {}}) for question in batch}
        new = [question for question in batch if question.id not in saved]
        for reply in sample(new) if new else []:
            if reply.well_formed:
                records[reply.question.id]["ratings"][reply.reasoning] = [None]
        asked = [(question, text) for question in batch for text in _failures(records[question.id])]
        scores = judge().score(RUBRIC, [sip.case(question, text) for question, text in asked])
        for (question, text), row in zip(asked, scores.tolist(), strict=True):
            records[question.id]["ratings"][text] = row
        return list(records.values())

    items = {question.id: question for question in questions}
    done = {id_: record for id_, record in saved.items() if not (retry and _failures(record))}
    records = work_through(items, done, rate, batch_size, path, lambda _, record: record, label="rating samples")
    return [records[question.id] for question in questions]


def _failures(record: dict) -> list[str]:
    return [text for text, row in record["ratings"].items() if np.isnan(np.array(row, float)).any()]


def pools(rated: Sequence[tuple[Question, dict]], margin: float) -> list[list[Preferences]]:
    """The pairs for content and those for structure, from questions with their records."""
    both = [
        pairs.rated(question, list(record["ratings"]), np.array(list(record["ratings"].values()), float), margin)
        for question, record in rated
    ]
    return [[item for pair in both for item in pair[side] if item.pairs] for side in range(2)]


def describe_ratings(records: Sequence[dict]) -> str:
    count, failed = sum(len(record["ratings"]) for record in records), sum(len(_failures(record)) for record in records)
    return f"{count} distinct well-formed samples of {len(records)} questions, {failed} of them not rated"
