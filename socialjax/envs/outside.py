"""Environments from outside socialjax: `env:FILE.py:CLASS` and `textarena:NAME`, and their tasks as scenarios."""

import dataclasses
import hashlib
import json
import re
from typing import Any, NamedTuple

from socialjax.data.episodes import Character, Scenario
from socialjax.envs.check import check_environment
from socialjax.envs.environment import Environment, Task
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.envs.textarena import TextArena
from socialjax.runtime.errors import UserError
from socialjax.runtime.plugins import Plugin

PREFIXES = ("env:", "textarena:")
SPLITS = ("train", "test")

_MOST_TASKS = 1_000_000
_SOURCE = re.compile(rf"(env|textarena):(.+?)(?::({'|'.join(SPLITS)}))?(?:::players=(\d{{1,3}}))?", re.S)

# By `env_class`, which holds a digest of the code: an edited game is another one.
_loaded: dict[str, Environment] = {}
_tasks: dict[str, dict[str, Task]] = {}


class Source(NamedTuple):
    kind: str
    name: str
    split: str | None
    players: int | None

    @classmethod
    def read(cls, source: str) -> "Source":
        found = _SOURCE.fullmatch(source)
        if not found or "::" in found[2] or (":" in found[2]) != (found[1] == "env") or found[1] == "env" and found[4]:
            raise UserError(
                f"{source!r} is not understood. Write env:FILE.py:CLASS or textarena:NAME, then :train or :test if "
                "you like, and for TextArena ::players=N."
            )
        return cls(found[1], found[2], found[3], int(found[4]) if found[4] else None)

    def __str__(self) -> str:
        split, players = f":{self.split}" if self.split else "", f"::players={self.players}" if self.players else ""
        return f"{self.kind}:{self.name}{split}{players}"

    @property
    def plugin(self) -> Plugin | None:
        return Plugin.read(self.name, "env:") if self.kind == "env" else None

    def load(self) -> str:
        """Checks the environment, and returns the `env_class` of its scenarios."""
        plugin = self.plugin
        env_class = f"{plugin.name}@{plugin.digest()[:8]}" if plugin else str(self._replace(split=None))
        if env_class not in _loaded:
            found = _instance(plugin.load()) if plugin else TextArena(self.name, self.players)
            check_environment(found)
            _loaded[env_class] = found
        return env_class


def _instance(given: Any) -> Environment:
    """A class that has the methods need not derive from ours."""
    if isinstance(given, type):
        return (given if issubclass(given, Environment) else type(given.__name__, (given, Environment), {}))()
    if not isinstance(given, Environment):
        raise UserError(f"{given!r} is no environment. Name a subclass of socialjax.envs.Environment.")
    return given


def is_loaded(env_class: str) -> bool:
    return env_class in _loaded


def environment(env_class: str) -> Environment:
    if env_class not in _loaded:
        name = env_class.partition("@")[0][:80]
        raise UserError(f"These episodes are of the game {name}. Append ::env=FILE.py:{name} to their source.")
    return _loaded[env_class]


def task(env_class: str, env_task: str) -> Task:
    """The very object that `tasks` gave, whatever JSON makes of its types."""
    if env_class not in _tasks:
        own = environment(env_class)
        _tasks[env_class] = {_as_text(task): task for split in SPLITS for task in own.tasks(split)}
    if env_task not in _tasks[env_class]:
        raise UserError(f"{env_class} no longer has the task {env_task[:80]}. Name the game as it was played.")
    return _tasks[env_class][env_task]


def scenarios(source: Source, default_split: str) -> list[Scenario]:
    env_class, split = source.load(), source.split or default_split
    own, name = _loaded[env_class], source.name.rpartition(":")[2]
    if len(tasks := own.tasks(split)) > _MOST_TASKS:
        raise UserError(f"{name} has {len(tasks):,} tasks in {split}, and the limit is {_MOST_TASKS:,}. Give fewer.")
    if isinstance(own, Conversation):
        dimensions = tuple(own.dimensions)
        return [
            dataclasses.replace(task, env_class=env_class, dimensions=task.dimensions or dimensions) for task in tasks
        ]
    return [_scenario(own, env_class, f"{name}-{split}-{index}", task) for index, task in enumerate(tasks)]


def _scenario(own: Environment, env_class: str, id_: str, task: Task) -> Scenario:
    """The briefings are there for a judge and a reader. The players get theirs from the game."""
    text = _as_text(task)
    return Scenario(
        id_,
        "",
        tuple(Character(f"Player {seat}", own.brief(task, seat)) for seat in range(own.seats)),
        cluster=hashlib.sha256(f"{id_.rsplit('-', 2)[0]} {text}".encode()).hexdigest()[:16],
        max_turns=own.max_turns,
        category=str(task.get("category", "") if isinstance(task, dict) else getattr(task, "category", "")),
        dimensions=tuple(own.dimensions),
        env_class=env_class,
        env_task=text,
    )


def _as_text(task: Task) -> str:
    def fields(value: Any) -> Any:
        return sorted(value) if isinstance(value, set | frozenset) else dataclasses.asdict(value)

    try:
        return json.dumps(task, default=fields)
    except (TypeError, ValueError):
        raise UserError(
            f"The task {repr(task)[:80]} cannot be stored. Make it of text, numbers, lists, dicts and dataclasses."
        ) from None
