"""From the name of a source to its episodes. A scenario is an episode without turns."""

import contextlib
import dataclasses
import os
import random
import re
from collections.abc import Callable, Iterable, Sequence

from socialjax.data import mixtures, records, subsets
from socialjax.data.benchmarks import files
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.data.locations import Location, locate, not_found
from socialjax.envs import outside
from socialjax.envs.files import shapes
from socialjax.envs.negotiation import bargains, casino
from socialjax.envs.sotopia import benchmark
from socialjax.runtime.errors import UserError
from socialjax.runtime.plugins import Plugin

_ENV_HINT = re.compile(r"(.*)::env=(.*)", re.S)


def _unplayed(scenarios: Iterable[Scenario]) -> list[Episode]:
    return [Episode(scenario.id, scenario) for scenario in scenarios]


def _generated(split: str) -> list[Episode]:
    return _unplayed(bargains.generate(split, index) for index in range(bargains.SIZES[split]))


# By name: what loads a part, and the parts. A name without parts stands alone.
_BUILT_IN: dict[str, tuple[Callable[[str], list[Episode]], Sequence[str]]] = {
    "sotopia": (lambda part: _unplayed(benchmark.load_benchmark(part)), ("all", "hard")),
    "sotopia-pi": (lambda _: _unplayed(benchmark.load_training_tasks()), ()),
    "sotopia-episodes": (lambda _: shapes.read(Location("path", str(files.fetch("sotopia_episodes")[0]))), ()),
    "casino": (casino.load, ("train", "validation")),
    "negotiation": (_generated, tuple(bargains.SIZES)),
}
NAMES = [full for name, (_, parts) in _BUILT_IN.items() for full in [f"{name}:{part}" for part in parts] or [name]]


def holds_dialogues(source: str) -> bool:
    """By the first row. Data that cannot be read is refused here, before anybody takes it for the other kind."""
    mixtures.refuse(source)
    if source.startswith(outside.PREFIXES) or _ENV_HINT.fullmatch(source):
        return True
    if source in NAMES or not (location := locate(source)):
        return source.partition(":")[0] in _BUILT_IN
    hints = location.hints
    first = next(location.rows(lambda names: records.is_header(names, hints) or shapes.is_header(names, hints)), None)
    if first is None:
        raise UserError(f"{source} holds no questions, scenarios or episodes. Add some, or name another source.")
    return shapes.is_dialogue(first.cells, hints)


def load_episodes(source: str, *, limit: int | None = None, split: str = "test") -> list[Episode]:
    """The episodes of a source, or a fixed sample of `limit` of them in their order.

    `split` is that of an environment whose source names none.
    """
    subsets.check_limit(limit)
    mixtures.refuse(source)
    if source in NAMES:
        name, _, part = source.partition(":")
        episodes = _BUILT_IN[name][0](part)
    elif source.startswith(outside.PREFIXES):
        episodes = _unplayed(outside.scenarios(outside.Source.read(source), split))
    elif hinted := _ENV_HINT.fullmatch(source):
        episodes = _of_game(load_episodes(hinted[1]), outside.Source.read(f"env:{hinted[2]}").load())
    elif location := locate(source):
        episodes = shapes.read(location)
        for env_class in {episode.scenario.env_class for episode in episodes}:
            if env_class.startswith("textarena:"):  # which names no code of the file's own choosing
                outside.Source.read(env_class).load()
    else:
        raise not_found(source, NAMES)
    if not episodes:
        raise UserError(f"{source} holds no scenarios or episodes. Add some, or name another source.")
    rng = random.Random(0)  # of its methods, only random() is promised to stay the same across Python versions
    return [episodes[index] for index in sorted(sorted(range(len(episodes)), key=lambda _: rng.random())[:limit])]


def _of_game(episodes: Sequence[Episode], env_class: str) -> list[Episode]:
    """Under the game's code as it is now, which may have been edited since they were played."""
    if other := next((episode for episode in episodes if not episode.scenario.env_class), None):
        raise UserError(f"{other.id[:80]} was not played in an environment of yours. Remove ::env= from its source.")
    return [
        dataclasses.replace(episode, scenario=dataclasses.replace(episode.scenario, env_class=env_class))
        for episode in episodes
    ]


def examples_for_planning(source: str) -> list[Episode]:
    """As many seats and turns as a run on `source` would meet. Nothing is downloaded for that."""
    if source.startswith(("negotiation:", "casino:")):
        scenario = bargains.generate("train", 0)
        logged = Episode(source, dataclasses.replace(scenario, max_turns=Scenario.max_turns), (Turn(0),))
        return [logged] if source.startswith("casino:") else _unplayed([scenario])
    if source.startswith(outside.PREFIXES) or (source not in NAMES and os.path.exists(source.partition("::")[0])):
        return load_episodes(source, split="train")
    return _unplayed([Scenario(source, "", (Character("A", ""), Character("B", "")))])


def test_split(source: str) -> str | None:
    """The held-out tasks of an environment from outside."""
    return str(outside.Source.read(source)._replace(split="test")) if source.startswith(outside.PREFIXES) else None


def code_of(source: str) -> Plugin | None:
    """The user's environment that a source names, if any."""
    hinted = _ENV_HINT.fullmatch(source)
    source = f"env:{hinted[2]}" if hinted else source
    with contextlib.suppress(UserError):  # whoever needs the data will say what is wrong
        return outside.Source.read(source).plugin
    return None


def without_code(source: str) -> str:
    """The file that a source names beside an environment, or else the source."""
    return hinted[1] if (hinted := _ENV_HINT.fullmatch(source)) else source
