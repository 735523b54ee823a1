"""The solved examples of a few-shot prompt."""

import random
from collections.abc import Sequence

from socialjax.data import copies, passages, stories
from socialjax.data.questions import Question
from socialjax.envs.questions.sources import check_trainable, load_questions, overlap
from socialjax.runtime.errors import UserError


def usual_source(tested: str) -> str:
    name = tested.partition(":")[0]
    if name not in ("socialiqa", *stories.NAMES):
        raise UserError(
            f"{tested} has no training split for --shots to draw on, and examples never come from the test. "
            "Add --shots_from=socialiqa:train, stories:train or a file of other questions."
        )
    return f"{name}:train"


def choose(source: str, tested: str, count: int, seed: int) -> tuple[Question, ...]:
    """None shares its story or its wording with any question of `tested`, so a limit on those changes nothing."""
    if overlap(source, tested):
        raise UserError(f"The examples of {source} overlap with {tested}. Give --shots_from other questions.")
    try:
        check_trainable(source)
    except UserError as error:
        raise type(error)(f"--shots_from takes what a run could train on. {error}") from None
    pool, held_out = load_questions(source), list(load_questions(tested))
    rng = random.Random(f"shots/{seed}")  # of its methods, only random() stays the same across Python versions
    order = sorted(range(len(pool)), key=lambda _: rng.random())
    for size in (4 * count, len(pool)):  # a few nearly always do, and generating all takes long
        if len(found := _unrelated([pool[index] for index in order[:size]], held_out)) >= count:
            return tuple(found[:count])
    raise UserError(
        f"--shots is {count}, and {source} has {len(found)} questions that are no part of {tested}. "
        "Lower --shots, or give --shots_from more questions on other stories."
    )


def _unrelated(candidates: Sequence[Question], tested: Sequence[Question]) -> list[Question]:
    copied = copies.also_in(candidates, tested)
    told = passages.Passages(passages.mark(question.story) for question in tested if question.story)
    own = passages.Passages(passages.mark(question.story) for question in candidates if question.story)
    retold = set().union(*(own.within(text) for question in tested for text in (question.story, question.question)))
    return [
        question
        for index, question in enumerate(candidates)
        if index not in copied and not told.within(question.story) | told.within(question.question)
        if not (question.story and passages.mark(question.story) in retold)
    ]
