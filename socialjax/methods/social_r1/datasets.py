"""The questions of a run, and the checks that they suit it."""

import dataclasses
import itertools
from collections.abc import Sequence

from ml_collections import ConfigDict

from socialjax.data import sources
from socialjax.data.questions import Question
from socialjax.runtime.errors import UserError


@dataclasses.dataclass(frozen=True)
class Datasets:
    warm_start: Sequence[Question]
    train: Sequence[Question]
    validation: Sequence[Question]
    test: Sequence[Question]

    @classmethod
    def from_config(cls, config: ConfigDict) -> "Datasets":
        data, size = config.data, config.eval.validation_size
        trained_on = [data.train, *([data.warm_start] if config.sft.steps else [])]
        for source in trained_on:
            sources.check_trainable(source)
        if data.eval in trained_on:
            raise UserError(f"data.eval is {data.eval}, which the run trains on. Evaluate on questions held out of it.")
        train, validation = sources.split_validation(data.train, size)
        warm_start: Sequence[Question] = []
        if config.sft.steps:
            warm_start = train if data.warm_start == data.train else sources.load_questions(data.warm_start)
            for question in itertools.islice(warm_start, config.sft.steps * config.sft.batch_size):
                require_reasoning(question)
        test = sources.load_questions(data.eval, limit=config.eval.limit)
        return cls(warm_start, train, list(validation), list(test))


def require_reasoning(question: Question) -> None:
    if not question.reasoning:
        raise UserError(
            f"Question {question.id} of data.warm_start has no reasoning to fine-tune on. "
            "Add one, set data.warm_start=stories:train, or set sft.steps=0."
        )
