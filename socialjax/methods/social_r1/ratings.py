"""The paper's source of preference pairs: the policy's own samples, rated by a judge."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from socialjax.data.questions import Question
from socialjax.evaluation import sip
from socialjax.judges import Judge
from socialjax.methods.social_r1 import pairs
from socialjax.methods.social_r1.rewards import Sample
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import append_lines, read_lines, write_lines
from socialjax.runtime.metrics import Progress
from socialjax.training.heads import Preferences
from socialjax.training.stage import require_at_least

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
    path: Path,
    questions: Sequence[Question],
    sample: Callable[[Sequence[Question]], Sequence[Sample]],
    judge: Callable[[], Judge],
    batch_size: int,
) -> list[dict]:
    """A record per question with its distinct well-formed reasonings and their ratings, saved as they come."""
    records = {record["id"]: record for record in read_lines(path)}
    write_lines(path, records.values())  # without a line that a kill cut short
    pending = [question for question in questions if question.id not in records]
    progress = Progress("rating samples", len(questions), len(questions) - len(pending))
    for start in range(0, len(pending), batch_size):
        batch = pending[start : start + batch_size]
        reasonings: dict[str, dict[str, None]] = {question.id: {} for question in batch}
        for one in sample(batch):
            if one.well_formed:
                reasonings[one.question.id][one.reasoning] = None
        cases = [sip.case(question, text) for question in batch for text in reasonings[question.id]]
        scores = iter(judge().score(RUBRIC, cases).tolist())
        new = [{"id": id_, "ratings": {text: next(scores) for text in texts}} for id_, texts in reasonings.items()]
        append_lines(path, new)
        records |= {record["id"]: record for record in new}
        progress.advance(len(batch))
    return [records[question.id] for question in questions]


def pools(rated: Sequence[tuple[Question, dict]], margin: float) -> list[list[Preferences]]:
    """The pairs for content and those for structure, from questions with their records."""
    both = [
        pairs.rated(question, list(record["ratings"]), np.array(list(record["ratings"].values()), float), margin)
        for question, record in rated
    ]
    return [[one[side] for one in both if one[side].pairs] for side in range(2)]


def describe_ratings(records: Sequence[dict]) -> str:
    scores = [np.array(scores, float) for record in records for scores in record["ratings"].values()]
    failed = sum(np.isnan(row).any() for row in scores)
    return f"{len(scores)} distinct well-formed samples of {len(records)} questions, {failed} of them not rated"
