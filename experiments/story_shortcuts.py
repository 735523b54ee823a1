"""Measures how far generated stories can be answered without following anyone's mind, and prints a Markdown table.

python experiments/story_shortcuts.py --split=test --items=4000
python experiments/story_shortcuts.py --short
"""

import argparse
import collections
import itertools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from socialjax.data import stories
from socialjax.data.questions import LETTERS, Question
from socialjax.data.stories import hard, plots, simple
from socialjax.data.stories.quizzes import DIMENSIONS
from socialjax.data.stories.wording import WORDINGS

# dimension -> shortcut -> for each item that it applies to, its chance of being right; twins are neighbours
Scores = dict[str, dict[str, list[float]]]
NAMES = {name.lower() for wording in WORDINGS.values() for name in wording.people.split()}
FILLERS = {"a", "an", "and", "in", "the"}


def words(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def credit(question: Question, preferences: Sequence[float]) -> float:
    """The chance of being right by choosing the most preferred option, with ties broken at random."""
    best = np.isclose(preferences, max(preferences))
    return float(best[LETTERS.index(str(question.answer))] / best.sum())


def text_shortcuts(question: Question) -> dict[str, float]:
    counts = collections.Counter(words(f"{question.story} {question.question}"))
    overlaps = [sum(counts[word] for word in set(words(option)) - FILLERS) for option in question.options]
    return {
        "word overlap": credit(question, overlaps),
        "longest option": credit(question, [len(option) for option in question.options]),
    }


def lazy_minds(case: hard.Case, nested: bool) -> dict[str, plots.Mind]:
    """Readers who understand the question and know the truth, but do not track who knows what."""
    truth, named = case.world.belief((), plots.FACT), [beat.value for beat in case.scene.plot if beat.value]
    return {
        "first place named": lambda chain: named[0] if chain else truth,
        "last place named": lambda chain: named[-1] if chain else truth,
        "true state of the world": lambda _chain: truth,
        **{f"no nesting: {name}": mind for name, mind in plots.flat_minds(case.world).items() if nested},
    }


def features(question: Question, option: str) -> collections.Counter[str]:
    """The words and word pairs of the sentences of story and question, tied to the option.

    Names become their place in the question. An option that is a place or thing takes the sentences that name it, with
    the name masked; any other is crossed with all of them. So what is learned from one story carries to the next.
    """
    asked = [word for word in words(f"{question.question} {question.story}") if word in NAMES]
    marks = {name: f"PERSON{place}" for place, name in enumerate(dict.fromkeys(asked))}
    is_value = question.category in ("belief", "desire")
    if is_value:
        marks[words(option)[-1]] = "OPTION"
    kind = " ".join(marks.get(word, word) for word in words(option) if word not in FILLERS)
    grams = []
    for sentence in re.split(r"[.!?]", f"{question.story} {question.question}"):
        tokens = [marks.get(word, word) for word in words(sentence)]
        if "OPTION" in tokens or not is_value:
            grams += [*tokens, *map(" ".join, zip(tokens, tokens[1:], strict=False))]
    return collections.Counter(f"{kind}|{gram}" for gram in grams)


def bag_of_words(questions: Sequence[Question]) -> list[float]:
    """Logistic regression, cross-validated within the split so that it knows the wording. Twins share a fold."""
    rows = [
        (question, letter, option)
        for question in questions
        for letter, option in zip("ABCD", question.options, strict=True)
    ]
    inputs = DictVectorizer().fit_transform(features(question, option) for question, _, option in rows)
    inputs.indices, inputs.indptr = inputs.indices.astype(np.int32), inputs.indptr.astype(np.int32)  # for liblinear
    preferences = cross_val_predict(
        LogisticRegression(C=0.1, solver="liblinear"),
        inputs,
        [letter == question.answer for question, letter, _ in rows],
        groups=[question.cluster for question, _, _ in rows],
        cv=GroupKFold(4),
        method="decision_function",
    )
    return [credit(question, row) for question, row in zip(questions, preferences.reshape(-1, 4), strict=True)]


def measure(split: str, items: int) -> tuple[list[Question], Scores]:
    """The first `items` questions of each dimension, and how every shortcut does on them."""
    questions: list[Question] = []
    scores: Scores = {dimension: collections.defaultdict(list) for dimension in DIMENSIONS}
    for index, question in enumerate(stories.load("hard-stories", split, items * len(DIMENSIONS))):
        _, quiz, cases = hard.find_twins(split, index // 2)
        case = cases[index % 2]
        minds = lazy_minds(case, nested=quiz.order > 1)
        results = {name: float(quiz.decide(case.scene, mind) == case.answer) for name, mind in minds.items()}
        for name, result in (text_shortcuts(question) | results).items():
            scores[question.category][name].append(result)
        questions.append(question)
    for dimension, results_of in scores.items():
        results_of["bag of words"] = bag_of_words(
            [question for question in questions if question.category == dimension]
        )
    return questions, scores


def table(scores: Scores) -> str:
    """Accuracy in percent, and in brackets the share of twins that are both right."""

    def cell(results: list[float] | None) -> str:
        if not results:
            return "-"
        return f"{100 * np.mean(results):.1f} ({100 * np.mean(np.reshape(results, (-1, 2)).min(axis=1) == 1):.0f})"

    rows = [["shortcut", *scores], ["---"] * (len(scores) + 1)]
    rows += [[name, *(cell(results.get(name)) for results in scores.values())] for name in sorted(scores["belief"])]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


class Deed(NamedTuple):
    by_asked: bool
    verb: str


def deeds(question: Question) -> list[Deed]:
    """What follows a short story's opening."""
    asked = question.question.split()[2]
    return [Deed(name == asked, verb) for name, verb in re.findall(r"(\w+) (leaves|comes|moves)", question.story)]


def before_the_move(question: Question) -> list[Deed]:
    return list(itertools.takewhile(lambda deed: deed.verb != "moves", deeds(question)))


def first_to(verb: str, question: Question) -> Deed:
    return next(deed for deed in deeds(question) if deed.verb == verb)


# All that a shallow classifier sees of a short story. None has both who is away and when.
VIEWS: dict[str, Callable[[Question], Hashable]] = {
    "nothing: always the first place, or always the second": lambda _: None,
    "the words of the question": lambda question: question.question,
    "whether anybody is away during the move": lambda question: len(before_the_move(question)) % 2,
    "the order of all deeds, but not who does them": lambda question: tuple(deed.verb for deed in deeds(question)),
    "who does each deed, but not their order": lambda question: tuple(sorted(deeds(question))),
    "who moves the thing": lambda question: first_to("moves", question),
    "who leaves first": lambda question: first_to("leaves", question),
    "the last deed, and who does it": lambda question: deeds(question)[-1],
}


def best_on_view(view: Callable[[Question], Hashable], train: Sequence[Question], test: Sequence[Question]) -> float:
    """The accuracy of a table from each view to its commonest answer in `train`, the first place or the second."""

    def is_first_place(question: Question) -> bool:
        first = next(word for word in words(question.story) if word in simple.PLACES)
        return question.options[LETTERS.index(str(question.answer))] == first

    lead: collections.Counter[Hashable] = collections.Counter()
    for question in train:
        lead[view(question)] += 1 if is_first_place(question) else -1
    return float(np.mean([(lead[view(question)] >= 0) == is_first_place(question) for question in test]))


def measure_short(name: str, split: str, items: int) -> dict[str, float]:
    train, test = (list(stories.load(name, own, items)) for own in ("train", split))
    views = VIEWS | {"not shallow: who does what before the move": lambda question: tuple(before_the_move(question))}
    return {title: best_on_view(view, train, test) for title, view in views.items()}


def short_table(split: str, items: int) -> str:
    columns = {f"`{name}`": measure_short(name, split, items) for name in ("twin-stories", "stories")}
    rows = [["the classifier sees", *columns], ["---"] * (len(columns) + 1)]
    rows += [[title, *(f"{100 * own[title]:.1f}" for own in columns.values())] for title in columns["`stories`"]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=stories.SPLITS, default="test")
    parser.add_argument("--items", type=int, default=4000, help="per dimension; even")
    parser.add_argument("--short", action="store_true", help="measure the short stories instead of the hard ones")
    args = parser.parse_args()
    print(short_table(args.split, args.items) if args.short else table(measure(args.split, args.items)[1]))
