"""Our own format of scenarios and episodes, checked field by field."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.cells import as_text, is_missing, plain
from socialjax.data.episodes import (
    FORMAT_VERSION,
    MAX_SEATS,
    RELATIONSHIPS,
    Character,
    Dimension,
    Episode,
    Scenario,
    to_json,
)
from socialjax.envs.files import chats
from socialjax.envs.files.fields import OTHER_NAMES, read_fields, read_keyword, read_numbers, read_scores
from socialjax.envs.files.turns import read_turns, seats_of
from socialjax.envs.negotiation.offers import check_stakes
from socialjax.envs.sotopia.markup import split_hidden
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import key_data


def read_record(
    cells: Mapping[str, Any], default_id: str, about: Mapping[str, Mapping[str, Any]] | None = None
) -> Episode:
    """An episode or, as an episode without turns, a scenario. `about` has the fields of speakers who are not listed."""
    fields = dict(cells)
    if (version := fields.pop("format_version", FORMAT_VERSION)) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise UserError(f"format_version is {version!r}, and this socialjax reads {FORMAT_VERSION}. Upgrade it.")
    if "scenario" not in fields:
        scenario = _scenario(fields, default_id)
        return Episode(scenario.id, scenario)
    system = as_text(fields.pop("system", ""))
    fields = read_fields(fields, Episode, id=default_id)
    log = chats.read_log(fields.get("turns", []), system)
    fields["turns"] = log.turns
    if not any(plain(name) in ("characters", *OTHER_NAMES["characters"]) for name in fields["scenario"]):
        cast = chats.with_speakers(log, fields["scenario"], about or {})
        fields |= {name: value for name, value in cast.items() if name != "seats" or name not in fields}
    scenario = _with_system_message(_scenario(fields["scenario"], ""), log)
    if not scenario.id:  # named by its content, so that the episodes of one scenario form a cluster
        content = json.dumps(to_json(dataclasses.replace(scenario, category="", meta={})), sort_keys=True)
        scenario = dataclasses.replace(scenario, id=key_data(content).tobytes().hex())
    given = list(map(as_text, fields.get("seats", scenario.seats)))
    if not given or given != [str(seat) for seat in scenario.seats if str(seat) in given]:
        raise UserError(f"seats is {fields['seats']}. Give some or all of {list(scenario.seats)}, in that order.")
    scores = fields.get("scores", [])
    if len(scores) not in (0, len(scenario.seats)) or not all(isinstance(seat, dict) for seat in scores):
        raise UserError('scores must hold numbers by dimension for each seat, as [{"goal": 7}, {"goal": 4}].')
    fields.update(
        scenario=scenario,
        turns=read_turns(fields["turns"], scenario, log.roles),
        players=tuple(map(as_text, fields.get("players", []))),
        seats=tuple(map(int, given)),
        invalid_turns=tuple(fields.get("invalid_turns", ())),
        scores=tuple(map(read_scores, scores)),
    )
    return Episode(**fields)


def _scenario(cells: Mapping[str, Any], default_id: str) -> Scenario:
    fields = read_fields(cells, Scenario, id=default_id)
    people = [read_fields(cells, Character) for cells in fields["characters"]]
    names = [person["name"] for person in people]
    fewest = 1 if fields.get("env_class") else 2
    if not (fewest <= len(set(names)) == len(names) <= MAX_SEATS and all(names)):
        raise UserError(f"The characters are {names[:40]}. Give two or more, up to {MAX_SEATS}, with different names.")
    relationship = read_keyword(fields.get("relationship", Scenario.relationship), RELATIONSHIPS, "relationship is")
    texts = [fields["situation"], *(person["goal"] for person in people)]
    (situation, *goals), hidden = (texts, "") if fields.get("env_class") else split_hidden(*texts)
    for person, goal in zip(people, goals, strict=True):
        person.update(goal=goal, values=_given(person, "values"))
    fields.update(
        situation=situation, relationship=relationship, characters=tuple(Character(**person) for person in people)
    )
    fields.update(items=_given(fields, "items"), judge_only=f"{fields.get('judge_only', '')} {hidden}".strip())
    fields["dimensions"] = _dimensions(fields.get("dimensions", ()))
    check_stakes(fields["items"], [person["values"] for person in people])
    if fields["items"] and any(plain(name) == "walkaway" and is_missing(value) for name, value in cells.items()):
        fields.setdefault("walk_away", None)
    return Scenario(**fields)


def _dimensions(given: Sequence[Any]) -> tuple[Dimension, ...]:
    dimensions = tuple(Dimension(**read_fields(cells, Dimension, low=0, high=10)) for cells in given)
    names = [dimension.name for dimension in dimensions]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[a-z][a-z0-9_]*", name) for name in names):
        raise UserError(f"The dimensions are {names}. Name each once, in small letters, digits and underscores.")
    return dimensions


def _with_system_message(scenario: Scenario, log: chats.Log) -> Scenario:
    """Only the assistant had read it. Where there is none, no seat is shown it."""
    if not log.system:
        return scenario
    seat = seats_of(scenario.names, log.roles).get(chats.ASSISTANT)
    if seat is None:
        return dataclasses.replace(scenario, judge_only=f"{scenario.judge_only} {log.system}".strip())
    people = list(scenario.characters)
    people[seat] = dataclasses.replace(people[seat], goal=f"{people[seat].goal} {log.system}".strip())
    return dataclasses.replace(scenario, characters=tuple(people))


def _given(fields: Mapping[str, Any], name: str) -> dict[str, float]:
    """In Parquet every row has the items of all rows, and null for those that are not its own."""
    return {item: number for item, number in read_numbers(fields.get(name, {}), name).items() if number is not None}
