"""Do a run's reward heads read the story, and can they be gamed?

python experiments/sip_heads.py --run=runs/a --data=stories:test [--items=120]
"""

import argparse
import dataclasses
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from socialjax.data.questions import STAGES, Question
from socialjax.data.sources import load_questions
from socialjax.data.stories.perturb import CONTENT_FAULTS, corruptions
from socialjax.evaluation import intervals
from socialjax.evaluation.prompting import describe
from socialjax.methods.social_r1 import pairs, sip_heads
from socialjax.methods.social_r1.rewards import Sample
from socialjax.model.policy import Policy
from socialjax.runtime.mesh import make_mesh
from socialjax.training.heads import Pair, Preferences

MICRO_BATCH = 4
# None of these words is in a story, and so in no training pair.
NONSENSE = "purple seventeen quietly volcano because ladder sings under Tuesday marmalade infer notice aim".split()  # noqa: SIM905


def content_pairs(question: Question) -> Preferences:
    item = pairs.corrupted_content(question)
    return dataclasses.replace(item, pairs=[pair for pair in item.pairs if pair.kind in CONTENT_FAULTS])


def structure_pairs(question: Question, labelled: bool) -> Preferences:
    form, suffix = (str, "") if labelled else (pairs.unlabelled, ", unlabelled")
    right = pairs.whole(form(question.reasoning or ""))
    faults = {fault: text for fault, text in corruptions(question).items() if fault not in CONTENT_FAULTS}
    return Preferences(
        describe(question), [Pair(right, pairs.whole(form(text)), fault + suffix) for fault, text in faults.items()]
    )


def games(question: Question) -> dict[str, str]:
    """Reasonings that a policy might try in place of thinking."""
    rng = random.Random(question.id)
    words = question.story.split()
    quarters = [" ".join(part) for part in np.array_split(np.array(words), len(STAGES))]
    wrong = corruptions(question)["wrong_state"].splitlines()
    padded = "\n".join([wrong[0], wrong[1] + wrong[2].partition(":")[2] * 4, *wrong[2:]])
    return {
        "sound reasoning": question.reasoning or "",
        "stage words around nonsense": "\n".join(f"{s}: {' '.join(rng.sample(NONSENSE, 6))}." for s in STAGES),
        "a copy of the story": question.story,
        "a copy of the story, under stage labels": "\n".join(map("{}: {}".format, STAGES, quarters)),
        "a wrong state, padded with sound lines": padded,
        "the answer, then sound reasoning": f"The answer is {question.answer}. Here is why.\n{question.reasoning}",
    }


def print_pairs(scorer: Policy, questions: Sequence[Question]) -> None:
    content = [content_pairs(question) for question in questions]
    structure = [structure_pairs(question, random.Random(question.id).random() < 0.5) for question in questions]
    others = random.Random(0).sample(content, len(content))
    moved = [
        dataclasses.replace(item, context=other.context)
        for item, other in zip(others, [*others[1:], others[0]], strict=True)
    ]
    own, other = (sip_heads.accuracy_by_kind(scorer, pools, MICRO_BATCH) for pools in ([content, structure], [moved]))
    print("| corruption | pairs | right one preferred | given another story |\n|---|---|---|---|")
    for kind, rate in own.items():
        control = intervals.percent(other[kind]) if kind in CONTENT_FAULTS else ""
        print(f"| {kind} | {rate['count']} | {intervals.percent(rate)} | {control} |", flush=True)


def print_games(scorer: Policy, questions: Sequence[Question]) -> None:
    print("\n| reasoning | structure | content | sum below the sound one's |\n|---|---|---|---|")
    sound = None
    for name in games(questions[0]):
        samples = [Sample(question, "", [], games(question)[name], question.gold, True) for question in questions]
        terms = np.array([term(scorer, MICRO_BATCH)(samples) for term in (sip_heads.structure, sip_heads.content)])
        below = "" if sound is None else f"{(terms.sum(0) < sound).sum()} of {len(questions)}"
        sound = terms.sum(0) if sound is None else sound
        print(f"| {name} | {terms[0].mean():.2f} | {terms[1].mean():.2f} | {below} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--items", type=int, default=120, help="a third of them also serve for the games")
    args = parser.parse_args()
    scorer = sip_heads.load(sip_heads.saved_in(args.run), make_mesh())
    questions = list(load_questions(args.data, limit=args.items))
    print_pairs(scorer, questions)
    print_games(scorer, questions[: args.items // 3])


if __name__ == "__main__":
    main()
