"""What a run measured, item by item, so that runs can be paired and their items clustered."""

import collections
import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode
from socialjax.data.questions import LETTERS
from socialjax.envs import rules
from socialjax.evaluation.dialogues import cluster_of, dimensions_of, judge_failed, lacks_points
from socialjax.evaluation.scoring import Record, items_of
from socialjax.report.spans import shortened

Line = Mapping[str, Any]  # of a JSON Lines file

OPEN_ANSWERS, JUDGED = "marking of open answers", "by a judge"  # a condition, and one of its values

_NEARLY_ALL, _ENOUGH = 0.95, 20  # the share of equal answers that is alarming, and the fewest answers to tell by


class Measure(NamedTuple):
    name: str
    part: Literal["test", "category", "position", "training"] = "test"
    digits: int = 2
    percent: bool = False

    @property
    def label(self) -> str:
        return f"{self.name} (%)" if self.percent else self.name

    @property
    def is_rate(self) -> bool:
        """Of items. A share in training has one value a run."""
        return self.percent and self.part != "training"


class Item(NamedTuple):
    cluster: str
    key: str  # the same in every run that meets this item


Values = dict[Measure, dict[Item, float]]  # what is missing has no entry


@dataclasses.dataclass(frozen=True)
class Scored:
    """One model on one list of tasks."""

    headline: Measure
    values: Values
    tasks: Mapping[Item, str]  # all that were set, also those that failed, each with a digest of its wording
    conditions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    gaps: Mapping[str, int] = dataclasses.field(default_factory=dict)  # what has no score, by reason
    surplus: int = 0  # tasks that are no longer asked, in a folder that does not say which they are
    source: str = ""  # of the tasks: a digest or, without one, the name
    parts: Mapping[Item, Sequence[Item]] = dataclasses.field(default_factory=dict)  # the tasks behind a scored item
    right_positions: Mapping[str, float] = dataclasses.field(default_factory=dict)  # shares, by letter
    player: str = ""  # in dialogues, who is under evaluation
    one_answer: str = ""  # in words, if nearly all replies or turns are the same


def _rate(name: str) -> Measure:
    return Measure(name, digits=1, percent=True)


def of_questions(records: Sequence[Record], generated: bool) -> Scored:
    accuracy = _rate("accuracy")
    values: Values = collections.defaultdict(dict)
    tasks = {_task(record): record["digest"] for record in records}
    wholes = collections.defaultdict(list)
    for record in records:
        wholes[record.get("vote_on") or record["group"] or record["id"]].append(_task(record))
    parts = {}
    for (kind, name), item in items_of(records).items():
        scored = Item(item["cluster"], name if kind == "id" else f"{kind} {name}")
        parts[scored] = wholes[name]
        for measure in (accuracy, accuracy._replace(name=item["category"] or "no category", part="category")):
            values[measure][scored] = item["correct"]
    answered = [record for record in records if not record["failed"]]
    for record in answered if generated else ():
        found = {_rate(name.replace("_", " ")): record[name] for name in ("format", "no_answer", "truncated")}
        if replies := record.get("replies"):  # the winner of a vote is hardly ever one that was cut off
            found[_rate("truncated")] = statistics.fmean(reply["truncated"] for reply in replies)
        _add(values, _task(record), found | {Measure("tokens", digits=1): record["tokens"]})
    choices, open_answers = (
        [record for record in answered if ("answer" in record) == is_open] for is_open in (False, True)
    )
    right = {}
    for letter in _letters(choices):
        values[_rate(letter)._replace(part="position")] = {
            _task(record): letter in record["choice"] for record in choices
        }
        right[letter] = statistics.fmean(letter in record["gold"] for record in choices)
    if choices and open_answers:
        for name, own in (("accuracy with options", choices), ("accuracy on open questions", open_answers)):
            values[_rate(name)] = {_task(record): record["correct"] for record in own}
    marked = JUDGED if any(record.get("judged") for record in records) else "by matching"
    conditions = {OPEN_ANSWERS: marked} if open_answers else {}
    gaps = {"failed questions": len(records) - len(answered)}
    given = [record for record in answered if record.get("answer") or record["choice"]]
    same = _one_answer([record.get("answer") or ", ".join(record["choice"]) for record in given], "answers")
    if sum(record["correct"] for record in given) >= _NEARLY_ALL * len(given):  # then the test set is what is one-sided
        same = ""
    return Scored(accuracy, dict(values), tasks, conditions, gaps, parts=parts, right_positions=right, one_answer=same)


def _one_answer(texts: Sequence[str], kind: str) -> str:
    if len(texts) < _ENOUGH:
        return ""
    ((commonest, count),) = collections.Counter(" ".join(text.casefold().split()) for text in texts).most_common(1)
    if count < _NEARLY_ALL * len(texts):
        return ""
    text = next(text for text in texts if " ".join(text.casefold().split()) == commonest)
    return f"{count:,} of its {len(texts):,} {kind} are {shortened(text, 60)!r}"


def _task(record: Record) -> Item:
    return Item(record["cluster"], record["id"])


def _letters(records: Sequence[Record]) -> str:
    """A record of version 0.1.0 does not count its options."""
    seen = [LETTERS.index(letter) + 1 for record in records for letter in (*record["gold"], *record["choice"])]
    return LETTERS[: max([*seen, *(record.get("options", 0) for record in records)], default=0)]


def of_dialogues(episodes: Sequence[Episode]) -> Scored:
    """An item is a seat in a scenario, so self-play pairs with play against a partner."""
    main_score = rules.headline(episodes)
    headline = Measure(main_score.replace("_", " "))
    values: Values = collections.defaultdict(dict)
    tasks: dict[Item, str] = {}
    repeats: collections.Counter[tuple[str, int]] = collections.Counter()
    dimensions = set()
    for episode in sorted(episodes, key=lambda episode: episode.id):
        scenario = episode.scenario
        for seat in episode.seats:
            repeats[scenario.id, seat] += 1
            item = Item(cluster_of(episode), f"{scenario.id}/{seat}/{repeats[scenario.id, seat]}")
            tasks[item] = scenario.content + scenario.relationship
            if not episode.failure:
                scores = dimensions_of(episode, seat)
                dimensions |= scores.keys() - {"overall"}
                _add(values, item, {Measure(name.replace("_", " ")): value for name, value in scores.items()})
                if scenario.category:
                    category = headline._replace(name=scenario.category, part="category")
                    _add(values, item, {category: scores.get(main_score)})
                _add(values, item, _conduct(episode, seat))
    played = [episode for episode in episodes if not episode.failure]
    partners = {_partner(episode) for episode in episodes}
    conditions = {
        "partner": _listed(partners),
        "rubric": _listed(dimensions),
        "turn limit": _listed({str(episode.scenario.max_turns) for episode in episodes}),
    }
    if judges := {episode.scored_by for episode in episodes} - {""}:
        conditions["judge"] = _listed(judges)
    gaps = {
        "failed episodes": len(episodes) - len(played),
        "episodes that the judge failed on": sum(map(judge_failed, played)),
        "episodes for which the game gives no points": sum(map(lacks_points, played)),
        "episodes that no judge scored": sum(not episode.scores for episode in played),
    }
    said = [write_turn(turn) for episode in played for turn in episode.turns if turn.seat in episode.seats]
    players = {name for episode in episodes for seat, name in enumerate(episode.players) if seat in episode.seats}
    player = ", ".join(sorted(players)) or "unnamed"
    return Scored(headline, dict(values), tasks, conditions, gaps, player=player, one_answer=_one_answer(said, "turns"))


def _partner(episode: Episode) -> str:
    others = [seat for seat in episode.scenario.seats if seat not in episode.seats]
    if not others:
        return "self-play"
    return episode.players[others[0]] if len(episode.players) > others[0] else "unnamed"


def _conduct(episode: Episode, seat: int) -> dict[Measure, float | None]:
    found: dict[Measure, float | None] = {}
    others = [scores.get(rules.POINTS) for other, scores in enumerate(episode.scores) if other != seat]
    if len(episode.seats) == 1 and (known := [points for points in others if points is not None]):
        found[Measure("partner's points")] = statistics.fmean(known)
    for label, ending in rules.counted_endings(episode.scenario).items():
        found[_rate(label)] = rules.ending(episode) == ending
    invalid = rules.invalid_turns(episode)
    if own := [(index, turn) for index, turn in enumerate(episode.turns) if turn.seat == seat]:
        found[_rate("valid turns")] = sum(not (turn.malformed or index in invalid) for index, turn in own) / len(own)
        found[Measure("words a turn", digits=1)] = sum(len(turn.text.split()) for _, turn in own) / len(own)
    return found | {Measure("turns", digits=1): len(episode.turns)}


def of_credits(sides: Sequence[Line]) -> Scored:
    headline = Measure("value")
    values: Values = collections.defaultdict(dict)
    tasks = {}
    for side in sides:
        for row in side["utterances"]:
            item = Item(side["episode"], f"{side['seat']}/{row['turn']}")
            tasks[item] = row["text"]
            _add(values, item, {headline: row["value"], Measure("credit"): row["credit"]})
            if row["value"] is not None and row["stderr"] is not None:
                margin = 1.96 * row["stderr"]
                _add(values, item, {Measure("95% margin"): margin, _rate("clear of 0"): abs(row["value"]) > margin})
    return Scored(
        headline, dict(values), tasks, gaps={"utterances without a value": len(tasks) - len(values[headline])}
    )


def of_training(steps: Sequence[Line], gated: bool) -> Values:
    """Means over the last tenth of GRPO's steps. A run has one of each, so only seeds give them an interval."""
    last = steps[-math.ceil(len(steps) / 10) :]
    names = dict.fromkeys(name for line in last for name in line if name.partition("/")[0] == "reward")
    measures = {name: Measure(reward_label(name), "training", 3) for name in names}
    if gated:
        measures["gate/goal"] = Measure("gate to goal", "training", 1, percent=True)
    found = {measure: [x for line in last if (x := line.get(name)) is not None] for name, measure in measures.items()}
    return {measure: {Item("", ""): statistics.fmean(values)} for measure, values in found.items() if values}


def reward_label(metric: str) -> str:
    return metric.removeprefix("reward/").replace("_", " ")


def _add(values: Values, item: Item, found: Mapping[Measure, float | None]) -> None:
    for measure, value in found.items():
        if value is not None:
            values[measure][item] = value


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "none"
