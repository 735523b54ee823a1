"""SOTOPIA as its authors play and score it: `--protocol=authors`."""

import dataclasses
from collections.abc import Sequence

from socialjax.data.episodes import Episode
from socialjax.envs import rules
from socialjax.envs.sotopia.benchmark import HARD_SEATS
from socialjax.envs.sotopia.conversation import DIMENSIONS
from socialjax.envs.sources import load_episodes
from socialjax.judges.roles import JudgeSettings
from socialjax.runtime.errors import UserError


def as_authors(episodes: Sequence[Episode], source: str) -> list[Episode]:
    """No player is told the relationship. Of Hard, or a copy of it, only the seats that its list names are scored."""
    if any(rules.judged_dimensions(episode.scenario) != DIMENSIONS for episode in episodes):
        raise UserError(
            f"--protocol=authors is SOTOPIA's, and {source} holds negotiations or other games. Leave it out."
        )
    kept = [episode if episode.turns else dataclasses.replace(episode, relationship_told=False) for episode in episodes]
    if not all(episode.scenario.cluster in HARD_SEATS for episode in load_episodes(source)):
        return kept
    seated = [
        (episode, tuple(seat for seat in episode.seats if seat in HARD_SEATS[episode.scenario.cluster]))
        for episode in kept
    ]
    if not any(seats for _, seats in seated):
        raise UserError(f"No episode of {source} has a seat that SOTOPIA-Hard scores. Leave out --protocol.")
    return [dataclasses.replace(episode, seats=seats) for episode, seats in seated if seats]


def departures(episodes: Sequence[Episode], judge: JudgeSettings | None) -> list[str]:
    """What of the protocol this command could not follow."""
    found = []
    if judge and not judge.server:
        found.append("a judge in JAX scores without reasoning first")
    if any(episode.relationship_told for episode in episodes):
        found.append("the saved episodes' players were told their relationship")
    return found
