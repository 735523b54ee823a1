"""The few samples, replies and dialogues of a run that the page shows. They are picked by rule, not by score."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, to_json
from socialjax.data.questions import Question
from socialjax.envs.files.native import read_record
from socialjax.envs.questions.prompting import describe
from socialjax.envs.rules import ending
from socialjax.report.drawing import Whisker, whiskers
from socialjax.report.measures import Line
from socialjax.report.runs import RunRecord, latest
from socialjax.runtime.files import read_lines, write_lines
from socialjax.runtime.paths import AnyPath

_QUESTIONS_FILE = "examples.jsonl"  # of `eval`: the wording of the questions that the page shows
_CREDITED_FILE = "credited.jsonl"  # of `attribute`: the episodes, as they were credited
SHOWN = 6  # of each kind, on the page of one run

_SAMPLES = 5  # of a group
_Item = TypeVar("_Item")


class Sample(NamedTuple):
    text: str
    reward: float | None
    terms: Mapping[str, float | None]
    responses: Sequence["Sample"] = ()  # to a plan
    gate: Line | None = None  # the first of those, if it says what the gate saw
    times: int = 1  # that the group holds it


class Group(NamedTuple):
    id: str
    prompt: str
    samples: Sequence[Sample]  # from the best to the worst
    size: int


class Credited(NamedTuple):
    speaker: str
    text: str
    row: Line | None = None  # of credits.jsonl; None for the partner's turns
    whisker: Whisker | None = None


class Side(NamedTuple):
    id: str
    episode: Episode | None  # where the folder has it
    seat: int
    turns: Sequence[Credited]


@dataclasses.dataclass(frozen=True)
class Examples:
    step: int
    groups: Sequence[Group]
    replies: Sequence[tuple[Line, str]]  # a record and its question
    dialogues: Sequence[tuple[Episode, str | None]]  # and how each ended
    sides: Sequence[Side]
    staged: bool  # the samples are reasonings
    gated: bool


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Evenly spaced, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[index * (len(items) - 1) // max(count - 1, 1)] for index in range(count)]


def save_questions(questions: Sequence[Question], folder: AnyPath) -> None:
    """Records hold no story, and a report never loads a source."""
    shown = spread(sorted(questions, key=lambda question: question.id), SHOWN)
    write_lines(folder / _QUESTIONS_FILE, ({"id": question.id, "text": describe(question)} for question in shown))


def save_credited(episodes: Sequence[Episode], folder: AnyPath) -> None:
    """Credits hold only one side's turns."""
    write_lines(folder / _CREDITED_FILE, map(to_json, {episode.id: episode for episode in episodes}.values()))


def read_examples(run: RunRecord, count: int) -> Examples:
    step = max((line["step"] for line in run.steps("grpo")), default=0)
    groups = _groups(read_lines(run.folder / "rollouts" / f"{step:06d}.jsonl"), count)
    tested = [line for stage in run.evaluations[-1:] for line in read_lines(stage.path) if "id" in line]
    tested = sorted(latest(tested), key=lambda line: line["id"])  # so that runs show the same items
    episodes = [read_record(line, "") for line in spread([line for line in tested if "scenario" in line], count)]
    records = [line for line in tested if "text" in line]
    questions = {line["id"]: line["text"] for line in read_lines(run.folder / _QUESTIONS_FILE)}
    records = [record for record in records if record["id"] in questions] or records
    return Examples(
        step,
        groups,
        [] if groups else [(record, questions.get(record["id"], "")) for record in spread(records, count)],
        [(episode, ending(episode)) for episode in episodes],
        _sides(run, count),
        staged="prompt.tag" in run.config,
        gated=run.gated,
    )


def _groups(lines: Sequence[Line], count: int) -> list[Group]:
    """The step's first, but those whose rewards differ before the others, which teach nothing."""
    trees: list[list[list[Line]]] = []  # each a group and then its branches
    for id_, same in itertools.groupby(lines, key=lambda line: line["id"]):
        is_branch = bool(trees) and id_.startswith(f"{trees[-1][0][0]['id']}/plan")
        for index, line in enumerate(same):
            if is_branch and not index:
                trees[-1].append([])
            elif not index or "prompt" in line:
                trees.append([[]])
            trees[-1][-1].append(line)
    trees.sort(key=lambda tree: len({line["reward"] for line in tree[0]}) < 2)
    return [
        Group(own[0]["id"], own[0].get("prompt", ""), _samples(own, rest), len(own)) for own, *rest in trees[:count]
    ]


def _samples(lines: Sequence[Line], branches: Sequence[Sequence[Line]] = ()) -> list[Sample]:
    samples = []
    for line, branch in itertools.zip_longest(lines, branches[: len(lines)]):
        terms = {name: x for name, x in line.items() if _is_term(name, x)}
        responses = _samples(branch) if branch and line.get("plan_format", 1) else []  # else they were thrown away
        gate = branch[0] if responses and branch[0].get("gate/goal") is not None else None
        samples.append(Sample(line["text"], line["reward"], terms, responses, gate))
    distinct = [
        sample._replace(times=samples.count(sample)) for n, sample in enumerate(samples) if sample not in samples[:n]
    ]
    return spread(sorted(distinct, key=lambda sample: math.inf if sample.reward is None else -sample.reward), _SAMPLES)


def _is_term(name: str, value: Any) -> bool:
    is_total = name in ("reward", "response")
    return not (is_total or isinstance(value, str) or name.startswith(("gate/", "missing_")))


def _sides(run: RunRecord, count: int) -> list[Side]:
    """Those with one utterance come last: there is nothing to divide."""
    sides = read_lines(run.folder / "credits.jsonl")
    sides = [*spread([side for side in sides if len(side["utterances"]) > 1], count), *sides[:count]]
    sides = list({(side["episode"], side["seat"]): side for side in sides}.values())[:count]
    files = (_CREDITED_FILE, "episodes.jsonl") if sides else ()
    lines = {line["id"]: line for name in files for line in read_lines(run.folder / name)}
    return [_side(side, read_record(line, "") if (line := lines.get(side["episode"])) else None) for side in sides]


def _side(side: Line, episode: Episode | None) -> Side:
    seat, rows = side["seat"], _with_credit_errors(side["utterances"])
    if episode and [write_turn(turn) for turn in episode.turns if turn.seat == seat] != [row["text"] for row in rows]:
        episode = None
    credited = iter(zip(rows, whiskers([_with_interval(row) for row in rows]), strict=True))
    if episode is None:
        turns = [Credited(f"turn {row['turn'] + 1}", row["text"], row, whisker) for row, whisker in credited]
    else:
        names = [character.name for character in episode.scenario.characters]
        turns = [
            Credited(names[turn.seat], write_turn(turn), *(next(credited) if turn.seat == seat else (None, None)))
            for turn in episode.turns
        ]
    return Side(side["episode"], episode, seat, turns)


def _with_credit_errors(rows: Sequence[Line]) -> list[Line]:
    """Version 0.1.0 stored no errors of credits. They are the values' errors, stretched as the values were."""
    known = [row for row in rows if None not in (row["value"], row["credit"])]
    values, credits = (np.ptp([row[name] for row in known] or [0]) for name in ("value", "credit"))
    return [
        {"credit_stderr": row["stderr"] * credits / values if row["stderr"] and values else None, **row} for row in rows
    ]


def _with_interval(row: Line) -> tuple[float, float, float] | None:
    margin = math.nan if row["stderr"] is None else 1.96 * row["stderr"]
    return None if row["value"] is None else (row["value"], row["value"] - margin, row["value"] + margin)
