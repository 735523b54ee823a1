"""The questions of a run, and the checks that they suit it."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from socialjax.data import sources
from socialjax.data.questions import Question
from socialjax.data.stories.perturb import CONTENT_FAULTS, corruptions
from socialjax.runtime.errors import UserError
from socialjax.training.stage import draw


@dataclasses.dataclass(frozen=True)
class Datasets:
    warm_start: Sequence[Question]
    corrupted: Sequence[Question]  # whose reasoning is corrupted into pairs for the heads
    corrupted_held_out: Sequence[Question]
    rated: Sequence[Question]  # on which a judge rates the policy's samples
    train: Sequence[Question]
    validation: Sequence[Question]
    test: Sequence[Question]

    @classmethod
    def from_config(cls, config: ConfigDict, trains_heads: bool) -> "Datasets":
        data, heads, size = config.data, config.heads, config.eval.validation_size
        corrupts = trains_heads and heads.corruptions
        needs_reasoning = config.sft.steps or corrupts
        for source in [data.train, *([data.warm_start] if needs_reasoning else [])]:
            sources.check_trainable(source)
            if sources.overlap(source, data.eval):
                raise UserError(
                    f"The run trains or validates on {data.eval}. Give data.eval questions held out of that."
                )
        train, validation = sources.split_validation(data.train, size)
        same = needs_reasoning and sources.overlap(data.train, data.warm_start)
        warm_start: Sequence[Question] = []
        if config.sft.steps:
            warm_start = train if same else sources.split_validation(data.warm_start, 0)[0]
            _require_reasoning(draw(warm_start, config.sft.steps * config.sft.batch_size, 1, config.seed, "sft"))
        corrupted, held_out = _corruptible(config, size if same else 0) if corrupts else ([], [])
        rated = draw(train, min(heads.rated.questions, len(train)), 1, config.seed, "rated") if trains_heads else []
        test = sources.load_questions(data.eval, limit=config.eval.limit)
        return cls(warm_start, corrupted, held_out, rated, train, list(validation), list(test))


def _corruptible(config: ConfigDict, validation_size: int) -> tuple[Sequence[Question], Sequence[Question]]:
    """Questions to train the heads on, without the policy's validation questions, and questions held out."""
    heads = config.heads
    questions, held_out = sources.split_validation(config.data.warm_start, max(heads.validation_size, validation_size))
    held_out = held_out[: heads.validation_size]
    for question in [*(questions if isinstance(questions, list) else []), *held_out]:  # generated ones always fit
        if not corruptions(question).keys() >= set(CONTENT_FAULTS) and not heads.rated.questions:
            raise UserError(
                f"Question {question.id} of data.warm_start has no meta.wrong_stages, so the content heads would have "
                "nothing to learn from. Add a wrong text for each stage, or let a judge rate heads.rated.questions."
            )
    return questions, held_out


def _require_reasoning(questions: Sequence[Question]) -> None:
    for question in questions:
        if not question.reasoning:
            raise UserError(
                f"Question {question.id} of data.warm_start has no reasoning to fine-tune on. "
                "Add one, set data.warm_start=stories:train, or set sft.steps=0."
            )
