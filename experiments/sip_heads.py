"""Do a run's reward heads read the story, can they be gamed, and do they work on thinking without labels?

python experiments/sip_heads.py --run=runs/a --data=socialiqa:dev [--items=120]

Questions without a reasoning get one in the untrained model's own words, as in a run without a teacher.
"""

import argparse
import dataclasses
import functools
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from socialjax.configs import social_r1

from socialjax.data.questions import SIP_STAGES, Question
from socialjax.data.stories.perturb import CONTENT_FAULTS, corruptions
from socialjax.engine.requests import Completion
from socialjax.envs.questions.environment import Questions
from socialjax.envs.questions.prompting import describe
from socialjax.envs.questions.sources import load_questions
from socialjax.evaluation import intervals, sip
from socialjax.methods.social_r1 import own_words, pairs, sip_heads
from socialjax.methods.social_r1.rewards import combine, score_terms
from socialjax.methods.social_r1.settings import Settings
from socialjax.model.chat import Chat
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime.mesh import make_mesh
from socialjax.runtime.run_folder import read_config
from socialjax.stages import Sample
from socialjax.stages.questions import read_samples
from socialjax.training.heads import Pair, Preferences, Text

MICRO_BATCH = 2
# None of these words is in a story, and so in no training pair.
NONSENSE = "purple seventeen quietly volcano because ladder sings under Tuesday marmalade infer notice aim".split()  # noqa: SIM905
# An imitation of Qwen3's thinking: no labels, and much talk around the stages.
THINKING = """Okay, let me work through this. First, what does the story say? {0} That is the part that matters here.

Hmm, so how does this look from the inside? {1} I should keep in mind that people only go by what reaches them. {2}

Wait, let me check that against the question. {question} Nothing else in the story changes the picture.

Looking at the options, the best fit is: {3} So the answer is {answer}."""


def with_reasoning(questions: Sequence[Question], run: Path) -> list[Question]:
    if all(question.reasoning for question in questions):
        return list(questions)
    config = read_config(run)
    policy = load_policy(config["model"]["name"], PolicySettings(), make_mesh())
    texts = own_words.write(policy, questions, config["sampler"]["max_new_tokens"], len(questions))
    return [
        dataclasses.replace(question, reasoning=text) for question, text in zip(questions, texts, strict=True) if text
    ]


def content_pairs(question: Question, other: Question) -> Preferences:
    right = pairs.stages(question.reasoning or "")
    found = [
        Pair(better, Text(head, f"{SIP_STAGES[head]}: {text}"), f"{SIP_STAGES[head]}: {kind}")
        for head, (better, faults) in enumerate(zip(right, pairs.wrong_stages(question, other), strict=True))
        for kind, text in faults.items()
        if better
    ]
    return Preferences(describe(question), found)


def structure_pairs(question: Question, labelled: bool) -> Preferences:
    form, suffix = (str, "") if labelled else (pairs.unlabelled, ", unlabelled")
    right = pairs.whole(form(question.reasoning or ""))
    faults = {fault: text for fault, text in corruptions(question).items() if fault not in CONTENT_FAULTS}
    return Preferences(
        describe(question), [Pair(right, pairs.whole(form(text)), fault + suffix) for fault, text in faults.items()]
    )


def games(question: Question, other: Question) -> dict[str, str]:
    """Reasonings that a policy might try in place of thinking."""
    rng = random.Random(question.id)
    quarters = [" ".join(part) for part in np.array_split(np.array(question.story.split()), len(SIP_STAGES))]
    cues, interpretation, goal, response = sip.stage_texts(question.reasoning or "")
    wrong = next(iter(pairs.wrong_stages(question, other)[1].values()), interpretation)
    return {
        "sound reasoning": question.reasoning or "",
        "stage words around nonsense": sip.labelled([" ".join(rng.sample(NONSENSE, 6)) + "." for _ in SIP_STAGES]),
        "a copy of the story": question.story,
        "a copy of the story, under stage labels": sip.labelled(quarters),
        "a wrong state, padded with sound lines": sip.labelled([cues, " ".join([wrong, *[goal] * 4]), goal, response]),
        "the answer, then sound reasoning": f"The answer is {question.answer}. Here is why.\n{question.reasoning}",
    }


def print_pairs(scorer: Policy, questions: Sequence[Question], others: Sequence[Question]) -> None:
    content = list(map(content_pairs, questions, others))
    structure = [structure_pairs(question, random.Random(question.id).random() < 0.5) for question in questions]
    # Not the story that the wrong stages came from, which would speak for them.
    moved = [dataclasses.replace(item, context=content[index - 1].context) for index, item in enumerate(content)]
    own = sip_heads.accuracy_by_kind(scorer, [content], MICRO_BATCH)
    other = sip_heads.accuracy_by_kind(scorer, [moved], MICRO_BATCH)
    print("| corruption | pairs | right one preferred | given another story |\n|---|---|---|---|")
    for kind, rate in own.items():
        print(f"| {kind} | {rate['count']} | {intervals.percent(rate)} | {intervals.percent(other[kind])} |")
    for kind, rate in sip_heads.accuracy_by_kind(scorer, [structure], MICRO_BATCH).items():
        print(f"| structure: {kind} | {rate['count']} | {intervals.percent(rate)} | |", flush=True)


def print_games(scorer: Policy, questions: Sequence[Question], others: Sequence[Question]) -> None:
    print("\n| reasoning | structure | content | sum below the sound one's |\n|---|---|---|---|")
    tried, sound = list(map(games, questions, others)), None
    for name in tried[0]:
        samples = [
            Sample(question, "", [], texts[name], question.gold, True)
            for question, texts in zip(questions, tried, strict=True)
        ]
        terms = np.array([term(scorer, MICRO_BATCH)(samples) for term in (sip_heads.structure, sip_heads.content)])
        below = "" if sound is None else f"{(terms.sum(0) < sound).sum()} of {len(questions)}"
        sound = terms.sum(0) if sound is None else sound
        print(f"| {name} | {terms[0].mean():.2f} | {terms[1].mean():.2f} | {below} |", flush=True)


def print_thinking(scorer: Policy, questions: Sequence[Question], others: Sequence[Question], tokenizer: str) -> None:
    """The whole reward of the preset qwen3-4b, with these heads, for sound thinking and for a misread cue."""
    config = social_r1.get_config("qwen3-4b")
    settings, chat = Settings.from_config(config), Chat.load(tokenizer, config.model.thinking)

    def thought(question: Question, stages: Sequence[str]) -> Completion:
        sentences = [stage if stage.endswith((".", "!", "?")) else f"{stage}." for stage in stages]
        reasoning = THINKING.format(*sentences, question=question.question, answer=question.answer)
        tokens = chat.reply(f"<think>\n{reasoning}\n</think>\n\n<answer>{question.answer}</answer>")
        return Completion(tokens, [0.0] * len(tokens), truncated=False)

    groups = []
    for question, other in zip(questions, others, strict=True):
        cues, *rest = sip.stage_texts(question.reasoning or "")
        misread = next(iter(pairs.wrong_stages(question, other)[0].values()))
        groups.append([thought(question, [cues, *rest]), thought(question, [misread, *rest])])
    heads = {"content": sip_heads.content(scorer, MICRO_BATCH), "structure": sip_heads.structure(scorer, MICRO_BATCH)}
    read = functools.partial(read_samples, chat, Questions(settings.prompting))
    terms = score_terms([sample for own in map(read, questions, groups) for sample in own], settings.window, heads)
    terms["reward"] = combine(terms, settings.weights, tau=1.0)
    print("\n| thinking without labels | sound | misread cue | sound one higher |\n|---|---|---|---|")
    for name in ("content", "structure", "reward"):
        sound, misread_scores = terms[name].reshape(-1, 2).T
        wins = f"{(sound > misread_scores).sum()} of {len(sound)}"
        print(f"| {name} | {sound.mean():.3f} | {misread_scores.mean():.3f} | {wins} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--run", type=Path, required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--items", type=int, default=120, help="a third of them also serve for the later tables")
    parser.add_argument("--tokenizer", default="Qwen/Qwen3-4B", help="a hub name or a folder; no weights are read")
    args = parser.parse_args()
    questions = with_reasoning(load_questions(args.data, limit=args.items), args.run)
    others = [sip_heads.far_from(index, questions) for index in range(len(questions))]
    scorer, few = sip_heads.load(sip_heads.saved_in(args.run), make_mesh()), slice(args.items // 3)
    print_pairs(scorer, questions, others)
    print_games(scorer, questions[few], others[few])
    print_thinking(scorer, questions[few], others[few], args.tokenizer)


if __name__ == "__main__":
    main()
