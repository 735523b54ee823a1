"""SOTOPIA's tasks (Zhou et al. 2024, arXiv 2310.11667), and generated scenarios in its style."""

import json
import re
from collections.abc import Mapping
from typing import Any

from socialjax.data.benchmarks import files
from socialjax.data.episodes import RELATIONSHIPS, Character, Scenario
from socialjax.envs.sotopia.markup import split_hidden

Json = Mapping[str, Any]

_AGENT = re.compile(r"\bagent ?([12])\b", re.I)  # how generated scenarios refer to whoever is cast

# By scenario, the seats that Hard scores: the environments and agent_index of SOTOPIA's list `hard_env_set`.
HARD_SEATS = {
    "01H7VFHNV13MHN97GAH73E3KM8": (0,),
    "01H7VFHN5WVC5HKKVBHZBA553R": (0,),
    "01H7VFHNN7XTR99319DS8KZCQM": (0, 1),
    "01H7VFHN9W0WAFZCBT09PKJJNK": (1,),
    "01H7VFHPDZVVCDZR3AARA547CY": (0,),
    "01H7VFHPQQQY6H4DNC6NBQ8XTG": (0, 1),
    "01H7VFHN7WJK7VWVRZZTQ6DX9T": (0,),
    "01H7VFHN7A1ZX5KSMT2YN9RXC4": (0, 1),
    "01H7VFHPS5WJW2694R1MNC8JFY": (0, 1),
    "01H7VFHQ11NAMZS4A2RDGDB01V": (0, 1),
    "01H7VFHPSWGDGEYRP63H2DJKV0": (0, 1),
    "01H7VFHNF4G18PC9JHGRC8A1R6": (1,),
    "01H7VFHNNYH3W0VRWVY178K2TK": (0,),
    "01H7VFHP8AN5643B0NR0NP00VE": (1,),
}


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
