"""Controlled damage: a reasoning with one known fault, and a story with sentences that do not matter."""

import dataclasses
import random
import re

from socialjax.data.questions import LETTERS, SIP_STAGES, Question
from socialjax.runtime.errors import UserError

CONTENT_FAULTS = ("misread_cue", "wrong_state", "wrong_goal", "wrong_response")  # one for each stage

_LEANINGS = ("It must be {0}.", "Option {0} looks better than option {1}.", "I pick {0}.", "Not {1}, so probably {0}.")

# Far away and without people, so they contradict no story. Each is (subject, present tense, past tense).
_SCENERY = (
    ("a dog", "barks", "barked"),
    ("a crow", "caws", "cawed"),
    ("a gate", "creaks", "creaked"),
    ("a flag", "flutters", "fluttered"),
    ("a tractor", "rumbles", "rumbled"),
    ("a pigeon", "lands", "landed"),
    ("a cat", "yawns", "yawned"),
    ("a fountain", "gurgles", "gurgled"),
    ("a twig", "snaps", "snapped"),
    ("a goat", "bleats", "bleated"),
    ("a shutter", "rattles", "rattled"),
    ("a bee", "hums", "hummed"),
)
_FAR_AWAY = ("Somewhere far off", "Miles away", "On a distant farm", "In another town", "Beyond the hills")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!\bMrs)[.!?][\"”]?\s+(?=[A-Z])")
_REFERS_BACK = re.compile(r"\b(this|these|it|so|nor|same|there)\b|^that\b", re.IGNORECASE)


def corruptions(question: Question) -> dict[str, str]:
    """The question's reasoning with a single fault, by the fault's name.

    Faults of structure can be made in any four-line reasoning. Those of content need `meta["wrong_stages"]`, a wrong
    text for each stage, which every generated story has.
    """
    lines = (question.reasoning or "").splitlines()
    if tuple(line.partition(": ")[0] for line in lines) != SIP_STAGES:
        raise UserError(f"Question {question.id} has no reasoning to corrupt. Give it a line for each of {SIP_STAGES}.")
    rng = random.Random(f"corruptions/{question.id}")
    faulty = {
        fault: [*lines[:stage], f"{SIP_STAGES[stage]}: {text}", *lines[stage + 1 :]]
        for stage, (fault, text) in enumerate(zip(CONTENT_FAULTS, question.meta.get("wrong_stages", ()), strict=False))
    }
    skipped, swapped = rng.randrange(3), rng.randrange(3)
    faulty["skipped_stage"] = lines[:skipped] + lines[skipped + 1 :]
    faulty["swapped_stages"] = [*lines[:swapped], lines[swapped + 1], lines[swapped], *lines[swapped + 2 :]]
    faulty["answer_first"] = [lines[-1].partition(": ")[2], *lines]
    if others := [letter for letter in LETTERS[: len(question.options)] if letter not in question.gold]:
        other = rng.choice(others)
        faulty["options_first"] = [rng.choice(_LEANINGS).format(min(question.gold), other), *lines]
    return {fault: "\n".join(text) for fault, text in faulty.items()}


def with_distractors(question: Question, count: int) -> Question:
    """The question with `count` irrelevant sentences in its story. A larger count keeps those of a smaller one."""
    if not (question.language or "en").lower().startswith("en"):
        raise UserError(f"Question {question.id} is in {question.language}. Distractors exist only in English.")
    story = question.story
    text = " ".join([story, question.question, *question.options]).lower()
    past = len(re.findall(r"\b(?:was|were|had|\w{2,}ed)\b", story)) > len(re.findall(r"\b(?:is|are|\w{2,}s)\b", story))
    sentences = [
        f"{place}, {subject} {then if past else now}."
        for subject, now, then in _SCENERY
        if not re.search(rf"\b{subject.split()[1]}s?\b", text)  # the story's own dog might matter
        for place in _FAR_AWAY
    ]
    if not 0 <= count <= len(sentences):
        raise UserError(f"Cannot add {count} distractors to question {question.id}. Ask for 0 to {len(sentences)}.")

    rng = random.Random(f"distractors/{question.cluster or question.id}")  # twins get the same sentences
    rng.shuffle(sentences)
    gaps = _gaps(story)
    for gap, sentence in sorted([(rng.choice(gaps), sentence) for sentence in sentences[:count]], reverse=True):
        story = f"{story[:gap]}{sentence} {story[gap:]}"
    return dataclasses.replace(question, story=story, cluster=question.cluster or question.story)


def _gaps(story: str) -> list[int]:
    """Where a sentence can go: not inside a quotation, nor before one that may point back at its neighbour."""
    starts = [match.end() for match in _SENTENCE_END.finditer(story)]
    return [0] + [
        start
        for start, end in zip(starts, [*starts[1:], len(story)], strict=False)
        if len(re.findall('["“”]', story[:start])) % 2 == 0 and not _REFERS_BACK.search(story[start:end])
    ]
