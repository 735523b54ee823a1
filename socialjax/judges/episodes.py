"""An episode as a judge reads it, and its dimensions as a rubric."""

import json
import math
from collections.abc import Sequence

from socialjax.data.actions import joined
from socialjax.data.episodes import Dimension, Episode, Scenario, Scores
from socialjax.envs import rules
from socialjax.envs.sotopia.conversation import DIMENSIONS, Conversation
from socialjax.envs.views import View
from socialjax.judges.rubric import Case, Judge, Rubric


def dimensions(scenario: Scenario) -> Sequence[Dimension]:
    """A game that needs no judge and is given one is scored as SOTOPIA is."""
    return rules.judged_dimensions(scenario) or DIMENSIONS


def rubric(seats: Sequence[int], asked: Sequence[Dimension] = DIMENSIONS) -> Rubric:
    """One case covers all seats, so an episode is read once and costs one call."""
    lines = [
        "You score the characters in a conversation by what its transcript shows. A dimension measures how far one:",
        *(f"- {scale.name} ({scale.low} to {scale.high}): {scale.question.removesuffix('.')}." for scale in asked),
    ]
    by_seat = [
        Dimension(f"{scale.name}_{seat + 1}", f"Score character {seat + 1} for {scale.name}.", scale.low, scale.high)
        for seat in seats
        for scale in asked
    ]
    return Rubric("sotopia", "\n".join(lines), tuple(by_seat))


def rubric_of(episode: Episode) -> Rubric:
    return rubric(episode.seats, dimensions(episode.scenario))


def judge_episodes(judge: Judge, episodes: Sequence[Episode]) -> list[tuple[Scores, ...]]:
    """Scores by seat: none for a seat that is not under evaluation, and None where the judge failed."""
    scores: list[tuple[Scores, ...]] = [()] * len(episodes)
    rubrics = list(map(rubric_of, episodes))
    for shared in dict.fromkeys(rubrics):
        rows = [row for row, own in enumerate(rubrics) if own == shared]
        table = judge.score(shared, [judges_case(episodes[row]) for row in rows])
        for row, values in zip(rows, table, strict=True):
            episode = episodes[row]
            names = [dimension.name for dimension in dimensions(episode.scenario)]
            by_seat = dict(zip(episode.seats, values.reshape(-1, len(names)).tolist(), strict=True))
            scores[row] = tuple(
                {name: None if math.isnan(x) else x for name, x in zip(names, by_seat.get(seat, ()), strict=False)}
                for seat in episode.scenario.seats
            )
    return scores


def judges_case(episode: Episode) -> Case:
    """Everything but the players' private text. A turn is one quoted line, so it cannot pass for two."""
    scenario, environment = episode.scenario, rules.environment_of(episode.scenario)
    case = {"scenario": joined(scenario.situation, scenario.judge_only, f"Relationship: {scenario.relationship}.")}
    for seat, person in enumerate(scenario.characters):
        about = [joined(f"{person.name}.", person.profile, person.personality)]
        about += [person.secret and f"Secret: {person.secret}", f"Goal: {person.goal}"]
        about += [environment.stakes(scenario, seat)] if isinstance(environment, Conversation) else []
        case[f"character_{seat + 1}"] = "\n".join(filter(None, about))
    lines = []
    for number, turn in enumerate(episode.turns, start=1):
        audience = f", heard only by {' and '.join(scenario.names[seat] for seat in turn.to)}" if turn.to else ""
        speaker = f"{number}. {scenario.names[turn.seat]} ({turn.kind}{audience})"
        lines.append(joined(speaker, turn.text and _quoted(turn.text)))
    return case | {"transcript": "\n".join(lines)}


def seats_case(seen: View) -> Case:
    """For a judge or a teacher who is to know no more than the seat does."""
    speakers = {"assistant": "You", "user": "The other"}
    lines = [f"{speakers[message['role']]}: {_quoted(message['content'])}" for message in seen.heard]
    return {"briefing": seen.briefing, "transcript": "\n".join(lines)}


def _quoted(text: str) -> str:
    return json.dumps(" ".join(text.split()), ensure_ascii=False)
