"""SOTOPIA's tasks (Zhou et al. 2024, arXiv 2310.11667), generated scenarios in its style, and its episode logs."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.benchmarks import files
from socialjax.data.cells import parse_literal
from socialjax.data.dialogues.markup import split_hidden
from socialjax.data.episodes import RELATIONSHIPS, Character, Episode, Scenario, Turn
from socialjax.runtime.errors import UserError

Json = Mapping[str, Any]

_DIMENSION_NAMES = {"financial_and_material_benefits": "financial"}
_NESTED = ("raw_messages", "social_goals", "agents_background", "experiment_model_name_pairs", "rewards")
_AGENT = re.compile(r"\bagent ?([12])\b", re.I)  # how generated scenarios refer to whoever is cast
_PERSONALITY, _SECRET = r"Personality and values description:", r"\S+'s secrets:"


def load_benchmark(part: str) -> list[Scenario]:
    text = {path.stem: path.read_text(encoding="utf-8") for path in files.fetch("sotopia")}

    def rows(name: str) -> list[Json]:
        return [json.loads(line) for line in text[name].splitlines()]

    settings = {row["env_id"]: row for row in rows("environment_profiles")}
    people = {row["agent_id"]: row for row in rows("agent_profiles")}
    chosen = text["env_ids"].partition("SOTOPIA-ALL")[0] if part == "hard" else text["env_ids"]
    tasks = [task for task in rows("env_agent_combo_storages") if task["env_id"] in chosen]
    return [_scenario(task["combo_id"], task, settings, people) for task in tasks]


def load_training_tasks() -> list[Scenario]:
    stored = json.loads(files.fetch("sotopia_pi")[0].read_bytes())

    def of_class(name: str) -> dict[str, Json]:
        return {row["pk"]: row for key, row in stored.items() if f".{name}:" in key}

    settings, people = of_class("EnvironmentProfile"), of_class("AgentProfile")
    return [_scenario(id_, task, settings, people) for id_, task in sorted(of_class("EnvAgentComboStorage").items())]


def _scenario(id_: str, task: Json, settings: Mapping[str, Json], people: Mapping[str, Json]) -> Scenario:
    setting = settings[task["env_id"]]
    names = [people[key]["first_name"] for key in task["agent_ids"]]
    texts = [setting["scenario"], *setting["agent_goals"]]
    (situation, *goals), hidden = split_hidden(*(_AGENT.sub(lambda n: names[int(n[1]) - 1], text) for text in texts))
    first, second = (_character(people[key], goal) for key, goal in zip(task["agent_ids"], goals, strict=True))
    return Scenario(
        id_, situation, (first, second), RELATIONSHIPS[int(setting["relationship"])], hidden, task["env_id"]
    )


def _character(row: Json, goal: str) -> Character:
    profile = f"Age {row['age']}; {row['gender']}; {row['gender_pronoun']}; {row['occupation']}. {row['public_info']}"
    return Character(
        f"{row['first_name']} {row['last_name']}", goal, row["secret"], profile, row["personality_and_values"]
    )


def read_log(log: Json) -> Episode:
    """An episode as SOTOPIA exports it."""
    try:
        return _read_log({**log, **{name: parse_literal(log[name]) for name in _NESTED if name in log}})
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"This looks like a SOTOPIA log, but it cannot be read ({error!r}). "
            "It needs episode_id, scenario, agents_background, social_goals and raw_messages."
        ) from None


def _read_log(log: Json) -> Episode:
    opening = log["raw_messages"][0][:2]
    names = [receiver for _, receiver, _ in opening]
    (situation, *goals), hidden = split_hidden(log["scenario"], *(log["social_goals"][name] for name in names))
    people = [_logged_character(n, goal, log["agents_background"][n]) for n, goal in zip(names, goals, strict=True)]
    relationship = _logged_relationship(opening[0][2], people[1])
    cluster = log.get("environment_id", "")
    scenario = Scenario(log["episode_id"], situation, (people[0], people[1]), relationship, hidden, cluster)
    turns: list[Turn] = []
    for messages in log["raw_messages"]:
        acts = [_logged_turn(names.index(sender), text) for sender, _, text in messages if sender != "Environment"]
        # Whoever does not have the turn is logged as doing nothing too.
        done = [turn for turn in acts if turn.kind != "none"]
        turns += done or ([Turn(1 - turns[-1].seat if turns else 0, "none")] if acts else [])
    judge, *players = log.get("experiment_model_name_pairs") or [""]
    scores = _logged_scores(log.get("rewards") or [])
    return Episode(
        scenario.id, scenario, tuple(turns), tuple(players), scores=scores, scored_by=judge if scores else ""
    )


def _logged_character(name: str, goal: str, background: str) -> Character:
    known, *secret = re.split(_SECRET, background, maxsplit=1)
    profile, *personality = re.split(_PERSONALITY, known, maxsplit=1)
    return Character(name, goal, "".join(secret).strip(), profile.strip(), "".join(personality).strip())


def _logged_relationship(first_prompt: str, other: Character) -> str:
    """A log does not name it, so this is the most distant one that shows what the first seat was shown."""
    if other.personality and other.personality in first_prompt:
        return "friend"
    return "acquaintance" if re.search(rf"{re.escape(other.name)} is an? \d+-year-old", first_prompt) else "stranger"


def _logged_turn(seat: int, text: str) -> Turn:
    if said := re.fullmatch(r'said: "(.*)"', text, re.S):
        return Turn(seat, "speak", said[1])
    if did := re.fullmatch(r"\[(non-verbal communication|action)\] ?(.*)", text, re.S):
        return Turn(seat, "action" if did[1] == "action" else "non-verbal communication", did[2])
    if text not in ("did nothing", "left the conversation"):
        raise ValueError(f"unknown action {text[:40]!r}")
    return Turn(seat, "none" if text == "did nothing" else "leave")


def _logged_scores(rewards: Sequence[Any]) -> tuple[dict[str, float | None], ...]:
    if len(rewards) != 2 or not all(isinstance(seat, dict) for seat in rewards):  # SOTOPIA logs a failed judge as 0
        return ()
    return tuple(
        {_DIMENSION_NAMES.get(name, name): float(score) for name, score in seat.items() if name != "overall_score"}
        for seat in rewards
    )
