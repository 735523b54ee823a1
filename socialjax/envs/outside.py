"""Environments from outside socialjax: `env:FILE.py:CLASS` and `textarena:NAME`, and their tasks as scenarios."""

import dataclasses
import hashlib
import inspect
import json
import re
from collections.abc import Sequence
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
_score_names: dict[str, set[str]] = {}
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
            _score_names[env_class] = check_environment(found)
            _loaded[env_class] = found
        return env_class


def _instance(given: Any) -> Environment:
    """A class that has the methods need not derive from ours."""
    if not (isinstance(given, type) or is_environment(given)):
        raise UserError(f"{given!r} is no environment. Name a subclass of socialjax.envs.Environment.")
    kind = given if isinstance(given, type) else type(given)
    kind = kind if issubclass(kind, Environment) else type(kind.__name__, (kind, Environment), {})
    if isinstance(given, Environment):
        return given
    if not isinstance(given, type):
        instance: Any = object.__new__(kind)
        instance.__dict__.update(vars(given))
        return instance
    try:
        inspect.signature(kind).bind()
    except TypeError as error:
        raise UserError(
            f"{kind.__name__} cannot be made ({error}). Make an instance in its file, and name that."
        ) from None
    return kind()


def is_environment(given: Any) -> bool:
    return hasattr(given, "to_act") and hasattr(given, "observe")


def is_loaded(env_class: str) -> bool:
    return env_class in _loaded


def environment(env_class: str) -> Environment:
    if env_class not in _loaded:
        name = env_class.partition("@")[0][:80]
        raise UserError(f"These episodes are of the game {name}. Append ::env=FILE.py:{name} to their source.")
    return _loaded[env_class]


def score_names(env_class: str) -> set[str]:
    environment(env_class)
    return _score_names[env_class]


def task(env_class: str, env_task: str) -> Task:
    """The very object that `tasks` gave, whatever JSON makes of its types."""
    known = _tasks.setdefault(env_class, {})
    for split in SPLITS[::-1]:
        if env_task not in known:
            known |= {_as_text(task): task for task in _tasks_of(environment(env_class), split)}
    if env_task not in known:
        raise UserError(f"{env_class} no longer has the task {env_task[:80]}. Name the game as it was played.")
    return known[env_task]


def _tasks_of(own: Environment, split: str) -> Sequence[Task]:
    if len(tasks := own.tasks(split)) > _MOST_TASKS:
        raise UserError(f"The game has {len(tasks):,} tasks in {split}, and the limit is {_MOST_TASKS:,}. Give fewer.")
    return tasks


def scenarios(source: Source, default_split: str) -> list[Scenario]:
    env_class, split = source.load(), source.split or default_split
    own, name = _loaded[env_class], source.name.rpartition(":")[2]
    if not isinstance(own, Conversation):
        return [_scenario(own, env_class, f"{name}-{split}-{n}", task) for n, task in enumerate(_tasks_of(own, split))]
    return [
        dataclasses.replace(
            task,
            characters=tuple(task.characters),
            max_turns=min(task.max_turns, own.max_turns),
            dimensions=tuple(task.dimensions or own.dimensions),
            env_class=env_class,
        )
        for task in _tasks_of(own, split)
    ]


def _briefing(own: Environment, task: Task, seat: int) -> str:
    return own.brief(task, seat) or "\n".join(message["content"] for message in own.observe(own.start(task), seat))


def _scenario(own: Environment, env_class: str, id_: str, task: Task) -> Scenario:
    """The briefings are there for a judge and a reader. The players get theirs from the game."""
    text = _as_text(task)
    return Scenario(
        id_,
        "",
        tuple(Character(f"Player {seat}", _briefing(own, task, seat)) for seat in range(own.seats)),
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
