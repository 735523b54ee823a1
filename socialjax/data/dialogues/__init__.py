"""The one way in for dialogues: from the name of a source to its episodes. A scenario is an episode without turns."""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from socialjax.data import tables
from socialjax.data.benchmarks import files
from socialjax.data.dialogues import bargains, casino, native, sotopia
from socialjax.data.episodes import Episode, Scenario
from socialjax.runtime.errors import UserError

_MARKS = {"characters", "turns", "raw_messages"}  # fields that no question has


def _unplayed(scenarios: Iterable[Scenario]) -> list[Episode]:
    return [Episode(scenario.id, scenario) for scenario in scenarios]


def _generated(split: str) -> list[Episode]:
    return _unplayed(bargains.generate(split, index) for index in range(bargains.SIZES[split]))


# By name: what loads a part, and the parts. A name without parts stands alone.
_BUILT_IN: dict[str, tuple[Callable[[str], list[Episode]], Sequence[str]]] = {
    "sotopia": (lambda part: _unplayed(sotopia.load_benchmark(part)), ("all", "hard")),
    "sotopia-pi": (lambda _: _unplayed(sotopia.load_training_tasks()), ()),
    "sotopia-episodes": (lambda _: _read(files.fetch("sotopia_episodes")[0]), ()),
    "casino": (casino.load, ("train", "validation")),
    "negotiation": (_generated, tuple(bargains.SIZES)),
}
NAMES = [full for name, (_, parts) in _BUILT_IN.items() for full in [f"{name}:{part}" for part in parts] or [name]]


def holds_dialogues(source: str) -> bool:
    """A JSON file that cannot be read is refused here, before anybody takes it for the other kind."""
    if source.partition(":")[0] in _BUILT_IN:
        return True
    path = Path(source).expanduser()
    if not path.exists():
        return False
    first = [file for file in tables.data_files(path)[:1] if "json" in "".join(file.suffixes).lower()]
    rows = tables.read_rows(first[0], _is_record) if first else []
    cells = rows[0].cells if rows else {}
    return "question" not in cells and (_is_record(list(cells)) or isinstance(cells.get("scenario"), dict))


def load_episodes(source: str, *, limit: int | None = None) -> list[Episode]:
    """The episodes of a source, or a fixed sample of `limit` of them in their order."""
    if limit is not None and limit < 1:
        raise UserError(f"The limit must be at least 1, not {limit}. Leave it out to read everything.")
    name, _, part = source.partition(":")
    if name in _BUILT_IN:
        if source not in NAMES:
            raise UserError(f"There is no source {source!r}. Choose from: {', '.join(NAMES)}.")
        episodes = _BUILT_IN[name][0](part)
    else:
        episodes = _read(Path(source).expanduser())
    rng = random.Random(0)  # of its methods, only random() is promised to stay the same across Python versions
    return [episodes[index] for index in sorted(sorted(range(len(episodes)), key=lambda _: rng.random())[:limit])]


def _is_record(names: Sequence[str]) -> bool:
    return bool(_MARKS.intersection(names))


def _read(path: Path) -> list[Episode]:
    episodes: dict[str, Episode] = {}
    for number, row in enumerate(tables.read_rows(path, _is_record), start=1):
        try:
            is_log = "raw_messages" in row.cells
            episode = sotopia.read_log(row.cells) if is_log else native.read_record(row.cells, f"item-{number}")
        except UserError as error:
            raise UserError(f"{row.where}: {error}") from None
        if episodes.setdefault(episode.id, episode) is not episode:
            raise UserError(f"{row.where}: the id {episode.id!r} stands twice. Give each record its own.")
    return list(episodes.values())
