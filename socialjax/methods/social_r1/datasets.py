"""The questions of a run, and the checks that they suit it."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from socialjax.data import sources
from socialjax.data.questions import Question
from socialjax.runtime.errors import UserError
from socialjax.training.stage import draw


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
            if sources.overlap(source, data.eval):
                raise UserError(
                    f"The run trains or validates on {data.eval}. Give data.eval questions held out of that."
                )
        train, validation = sources.split_validation(data.train, size)
        warm_start: Sequence[Question] = []
        if config.sft.steps:
            same = sources.overlap(data.train, data.warm_start)
            warm_start = train if same else sources.split_validation(data.warm_start, 0)[0]
            _require_reasoning(draw(warm_start, config.sft.steps * config.sft.batch_size, 1, config.seed, "sft"))
        test = sources.load_questions(data.eval, limit=config.eval.limit)
        return cls(warm_start, train, list(validation), list(test))


def _require_reasoning(questions: Sequence[Question]) -> None:
    for question in questions:
        if not question.reasoning:
            raise UserError(
                f"Question {question.id} of data.warm_start has no reasoning to fine-tune on. "
                "Add one, set data.warm_start=stories:train, or set sft.steps=0."
            )
