"""The questions of a run, and the checks that they suit it."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from socialjax.data import copies, sources, subsets
from socialjax.data.questions import Question
from socialjax.methods.social_r1 import pairs
from socialjax.methods.social_r1.reordering import reordered, reordered_with_reasoning
from socialjax.methods.social_r1.settings import Settings
from socialjax.runtime.errors import UserError
from socialjax.training.stage import draw


@dataclasses.dataclass(frozen=True)
class Datasets:
    reasoning_source: str
    reasoned: Sequence[Question]  # for the warm start and the heads
    unreasoned: Sequence[Question]  # for them too, once a reasoning is written
    choices: Sequence[Question]  # on which the warm start practises the answer alone
    practice: Sequence[Question]  # on which it does so before the warm start
    rated: Sequence[Question]  # on which a judge rates the policy's samples
    train: Sequence[Question]
    validation: Sequence[Question]
    test: Sequence[Question]

    @classmethod
    def from_config(cls, config: ConfigDict, settings: Settings) -> "Datasets":
        data, seed, source = config.data, config.seed, config.data.warm_start or config.data.train
        train, validation = sources.training_split(data.train, config.eval.validation_size, data.eval)
        reasoned: Sequence[Question] = []
        lacking: list[Question] = []
        if settings.needs_reasoning:
            reasoned = train if source == data.train else _apart_from(validation, source, data.eval)
            if isinstance(reasoned, list):  # generated stories all have one
                lacking = [question for question in reasoned if not question.reasoning]
                reasoned = [question for question in reasoned if question.reasoning]
            if settings.teacher and not lacking:
                raise UserError("A teacher is named, but no question needs its reasoning. Leave teacher.model empty.")
        unreasoned = _sample(lacking, settings.demonstrations.questions, seed, "demonstrations")
        choices = [] if settings.teacher else _sample(lacking, settings.demonstrations.choices, seed, "choices")
        practice = lacking if settings.sft.steps and settings.practice.steps and not settings.teacher else []
        rated = _sample(train, settings.rated.questions, seed, "rated") if settings.trains_heads else []
        rated = [reordered(question, seed, "rated") for question in rated]
        test = sources.load_questions(data.eval, limit=config.eval.limit)
        if settings.corrupts and isinstance(reasoned, list) and not rated:
            _require_stages(reasoned, len(unreasoned))
        return cls(source, reasoned, unreasoned, choices, practice, rated, train, list(validation), list(test))

    @property
    def examples(self) -> Sequence[Question]:
        """Of the warm start. Generated stories bring no choices, and are too many to copy."""
        return [*self.reasoned, *self.choices] if self.choices else self.reasoned

    def with_written(self, written: Sequence[Question]) -> "Datasets":
        return dataclasses.replace(self, reasoned=[*self.reasoned, *written], unreasoned=[])

    def corruptible(self, settings: Settings) -> tuple[Sequence[Question], Sequence[Question]]:
        """Questions whose reasoning is corrupted into pairs to train the heads on, and questions held out."""
        size = settings.heads.validation_size if settings.heads else 0
        if not isinstance(self.reasoned, list):
            return sources.split_validation(self.reasoning_source, size)
        questions = [reordered_with_reasoning(question, "heads") for question in _with_four_stages(self.reasoned)]
        return subsets.hold_out(questions, size)


def lacks_reasoning(config: ConfigDict) -> bool:
    questions = sources.load_questions(config.data.warm_start or config.data.train)
    return isinstance(questions, list) and not all(question.reasoning for question in questions)


def _with_four_stages(questions: Sequence[Question]) -> list[Question]:
    return list(filter(None, map(pairs.with_four_lines, questions)))


def _apart_from(validation: Sequence[Question], source: str, evaluated_on: str) -> Sequence[Question]:
    questions = sources.training_split(source, 0, evaluated_on)[0]
    if not isinstance(questions, list):
        return questions
    shared = copies.also_in(questions, validation)
    return [question for index, question in enumerate(questions) if index not in shared]


def _require_stages(questions: Sequence[Question], to_be_written: int) -> None:
    count = len(_with_four_stages(questions))
    if count + to_be_written < len(questions) - count:
        raise UserError(
            f"Only {count} of the {len(questions)} reasonings have the four stages that the heads learn from. Label "
            "the stages, append ::reasoning= to the source to have them written, or set heads.rated.questions."
        )


def _sample(questions: Sequence[Question], count: int, *identity: int | str) -> list[Question]:
    return draw(questions, min(count, len(questions)), 1, *identity) if questions else []
