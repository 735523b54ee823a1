"""What there is to rate in run folders and files of episodes. No environment of a user's is loaded for that."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode
from socialjax.data.locations import locate, not_found
from socialjax.envs.files import shapes
from socialjax.envs.files.native import read_record
from socialjax.envs.sources import NAMES, load_episodes, without_code
from socialjax.report.rating.study import Side
from socialjax.report.runs import latest, read_run
from socialjax.report.variants import short_names
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import is_run
from socialjax.runtime.sweep_folder import is_sweep

log = logging.getLogger(__name__)

_CREDITS_FILE, _CREDITED_FILE = "credits.jsonl", "credited.jsonl"


class Source(NamedTuple):
    given: str  # on the command line
    path: AnyPath
    name: str  # in the key and the tables

    @property
    def is_attribution(self) -> bool:
        return (self.path / _CREDITED_FILE).is_file()


def named(sources: Sequence[str]) -> list[Source]:
    given = list(map(without_code, sources))
    addresses = [source.partition("::")[0] for source in given]
    paths = [Path(address) if address in NAMES else as_path(address) for address in addresses]
    if len(set(paths)) < len(paths):
        raise UserError("A source is named twice. Name each once.")
    return [Source(*fields) for fields in zip(given, paths, short_names(paths), strict=True)]


def played_sides(source: Source) -> list[Side]:
    """One for each seat under evaluation that had a turn."""
    episodes = _episodes(source)
    sound = [episode for episode in episodes if episode.turns and not episode.failure]
    sides = [
        Side(source.name, episode, seat)
        for episode in sorted(sound, key=lambda episode: episode.id)
        for seat in episode.seats
        if any(turn.seat == seat for turn in episode.turns)
    ]
    if not sides:
        raise UserError(f"{source.given} holds no dialogue that was played. Play its scenarios with `socialjax eval`.")
    if lost := len(episodes) - len(sound):
        log.warning("Left out of %s: %d of %d episodes, which failed or are empty.", source.name, lost, len(episodes))
    return sides


def credited_sides(source: Source) -> list[Side]:
    """Those with credits for all their turns, and with more than one turn to divide them among."""
    if not (source.path.is_dir() and (credits := read_lines(source.path / _CREDITS_FILE))):
        raise UserError(f"{source.given} holds no credits. Name folders of `socialjax attribute`, or SAVOIR's runs.")
    lines = {line["id"]: line for name in ("episodes.jsonl", _CREDITED_FILE) for line in read_lines(source.path / name)}
    if not lines:
        raise UserError(
            f"{source.given} does not store the dialogues that it credited. Credit them with `socialjax attribute`."
        )
    sides = []
    for side in credits:
        seat, rows = side["seat"], side["utterances"]
        if len(rows) > 1 and side["episode"] in lines and all(row["credit"] is not None for row in rows):
            episode = read_record(lines[side["episode"]], "")
            if [write_turn(turn) for turn in episode.turns if turn.seat == seat] == [row["text"] for row in rows]:
                sides.append(Side(source.name, episode, seat, [row["credit"] for row in rows]))
    if lost := len(credits) - len(sides):
        reason = "which have one utterance, lack a credit or lack their dialogue"
        log.warning("Left out of %s: %d of %d sides, %s.", source.name, lost, len(credits), reason)
    return sides


def _episodes(source: Source) -> list[Episode]:
    if source.given in NAMES:
        return load_episodes(source.given)
    if source.path.is_dir():
        if is_sweep(source.path):
            raise UserError(f"{source.given} is a sweep. Name the runs in it that are to be rated.")
        if source.is_attribution:
            return [read_record(line, "") for line in read_lines(source.path / _CREDITED_FILE)]
        if is_run(source.path):
            return _last_evaluation(source)
    if not (location := locate(source.given)):
        raise not_found(source.given, NAMES)
    return shapes.read(location)


def _last_evaluation(source: Source) -> list[Episode]:
    run = read_run(source.path)
    if not run.evaluations:
        raise UserError(f"{source.given} has no finished evaluation. Finish it, or name a file of its episodes.")
    lines = latest([line for line in read_lines(run.evaluations[-1].path) if "scenario" in line])
    if not lines:
        raise UserError(f"{source.given} answered questions, and only dialogues are rated. Name a run on dialogues.")
    return [read_record(line, "") for line in lines]
