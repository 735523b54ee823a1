"""Preference pairs for the SIP heads: from known corruptions of a right reasoning, and from a judge's ratings."""

import dataclasses
import itertools
import random
import re
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.questions import LETTERS, SIP_STAGES, Question
from socialjax.data.stories.perturb import CONTENT_FAULTS, corruptions
from socialjax.envs.questions.prompting import describe
from socialjax.evaluation import sip
from socialjax.methods.social_r1.names import names, renamed
from socialjax.training.heads import Pair, Preferences, Text

STRUCTURE_HEAD = len(SIP_STAGES)  # the heads before it score the content of each stage
HEAD_COUNT = len(SIP_STAGES) + 1


def stages(reasoning: str) -> list[Text | None]:
    """What each content head reads: its stage alone, so that it is held against the story and not its neighbours."""
    texts = sip.find_stages(reasoning)
    return [Text(head, f"{SIP_STAGES[head]}: {text}") if text else None for head, text in enumerate(texts)]


def whole(reasoning: str) -> Text:
    return Text(STRUCTURE_HEAD, reasoning.strip())


def with_four_lines(question: Question) -> Question | None:
    """The question with its reasoning as the corruptions need it, or None if that lacks a stage."""
    texts = sip.find_stages(question.reasoning or "")
    return dataclasses.replace(question, reasoning=sip.labelled(texts)) if all(texts) else None


def corrupted_content(question: Question, other: Question) -> Preferences:
    """Each stage against a wrong version, and one stage against filler. `other` is a question on another story."""
    rng, right = random.Random(f"content/{question.id}"), stages(question.reasoning or "")
    filled = rng.randrange(len(SIP_STAGES))
    filler = (right[filled], stages(_filler(question, rng))[filled], "filler_stage")
    pairs = []
    for head, faults in enumerate(wrong_stages(question, other)):
        if faults:
            kind, text = rng.choice(list(faults.items()))
            pairs.append((right[head], Text(head, f"{SIP_STAGES[head]}: {text}"), kind))
    return _preferences(question, [*pairs, filler])


def wrong_stages(question: Question, other: Question) -> list[dict[str, str]]:
    """Each stage's wrong versions by kind: the one that the question brings, or else those that can be made of any."""
    own, foreign = names(question), names(other)
    # With this story's names in it, so that a head cannot tell another question's stage by the names alone.
    moved = sip.stage_texts(renamed(other.reasoning or "", dict(zip(foreign, itertools.cycle(own)))))
    people = list(dict.fromkeys([*own, *foreign]))[:2]
    known, faults = question.meta.get("wrong_stages", ()), []
    for head, text in enumerate(sip.stage_texts(question.reasoning or "")):
        made = {"swapped_names": renamed(text, dict(zip(people, reversed(people), strict=True)))}
        if other.story != question.story or not question.story:
            made["another_question"] = moved[head]
        if head == len(SIP_STAGES) - 1:
            made["wrong_option"] = _with_wrong_option(text, question)
        chosen = {CONTENT_FAULTS[head]: known[head]} if head < len(known) else made
        faults.append({kind: wrong for kind, wrong in chosen.items() if wrong.casefold() != text.casefold()})
    return faults


def _with_wrong_option(text: str, question: Question) -> str:
    options = dict(zip(LETTERS, question.options, strict=False))
    right = [option for letter, option in options.items() if letter in question.gold]
    wrong = [option for option in options.values() if option not in right]
    if not wrong:
        return text
    instead = random.Random(f"option/{question.id}").choice(wrong)
    return re.sub(rf"(?<!\w){re.escape(right[0])}(?!\w)", lambda _: instead, text, flags=re.I | re.ASCII)


def corrupted_structure(question: Question) -> Preferences:
    """The reasoning against one fault of structure. Half the pairs lose their labels, so the head must read meaning."""
    rng = random.Random(f"structure/{question.id}")
    faulty = {fault: text for fault, text in corruptions(question).items() if fault not in CONTENT_FAULTS}
    kind, wrong = rng.choice([*faulty.items(), ("filler", _filler(question, rng))])
    right = question.reasoning or ""
    if rng.random() < 0.5:
        right, wrong, kind = unlabelled(right), unlabelled(wrong), f"{kind}, unlabelled"
    return _preferences(question, [(whole(right), whole(wrong), kind)])


def rated(
    question: Question, reasonings: Sequence[str], ratings: Float[np.ndarray, "reasonings heads"], margin: float
) -> tuple[list[Preferences], list[Preferences]]:
    """Pairs for content and for structure, where a head's ratings differ by `margin`. A failed rating is in none.

    Each stage stands apart, since the texts of one `Preferences` are all padded to the longest.
    """
    texts = [[*stages(reasoning), whole(reasoning)] for reasoning in reasonings]

    def ranked(head: int, kind: str) -> Iterator[tuple[Text | None, Text | None, str]]:
        for better, worse in itertools.permutations(range(len(texts)), 2):
            if ratings[better][head] - ratings[worse][head] >= margin:
                yield texts[better][head], texts[worse][head], f"rated {kind}"

    content = [_preferences(question, list(ranked(head, stage.lower()))) for head, stage in enumerate(SIP_STAGES)]
    return content, [_preferences(question, list(ranked(STRUCTURE_HEAD, "structure")))]


def _preferences(question: Question, pairs: Sequence[tuple[Text | None, Text | None, str]]) -> Preferences:
    sound = [Pair(better, worse, kind) for better, worse, kind in pairs if better and worse and better != worse]
    return Preferences(describe(question), list(dict.fromkeys(sound)))


def _filler(question: Question, rng: random.Random) -> str:
    """Stage labels without reasoning, which a policy would otherwise find: story sentences, or words at random."""
    sentences = sip.sentences(question.story or question.question)
    texts = sip.stage_texts(question.reasoning or "")
    if rng.random() < 0.5:
        start = rng.randrange(len(sentences))
        texts = [sentences[(start + stage) % len(sentences)] for stage in range(len(SIP_STAGES))]
    else:
        words = re.findall(r"\w+", " ".join([*sentences, *texts]))
        texts = [" ".join(rng.choices(words, k=len(text.split()))) + "." for text in texts]
    return sip.labelled(texts)


def unlabelled(reasoning: str) -> str:
    return " ".join(re.sub(rf"^(?:{'|'.join(SIP_STAGES)}): ", "", line) for line in reasoning.splitlines())
