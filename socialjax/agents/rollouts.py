"""Many dialogues at once, each continued from its own history."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from socialjax.agents.players import Player, ServerPlayer
from socialjax.agents.served_turns import ServedTurns
from socialjax.data.episodes import Episode
from socialjax.envs.rules import to_act, view
from socialjax.runtime.http import asking_ahead
from socialjax.runtime.replies import Failure


class Seating(NamedTuple):
    """Episodes that have it in common can share a batch."""

    seats: tuple[int, ...]  # under evaluation
    total: int

    @property
    def evaluated(self) -> list[bool]:
        return [seat in self.seats for seat in range(self.total)]


def seating(episode: Episode) -> Seating:
    return Seating(episode.seats, len(episode.scenario.seats))


def play(
    histories: Sequence[Episode],
    players: Sequence[Player],
    identity: tuple[int | str, ...],
    *,
    futures: int = 1,
    batch_size: int = 0,
    on_turn: Callable[[list[Episode]], None] = lambda _: None,
) -> list[Episode]:
    """Plays each history to its end `futures` times, history after history. `players` are by seat.

    A turn's randomness follows from `identity`, the episode's id and the turn's number, and not from the batch.
    Fewer histories than `batch_size` are filled up, so that they reuse the compiled programs.
    """
    names, rows = tuple(player.name for player in players), max(len(histories), batch_size)
    steady = any(isinstance(player, ServerPlayer) for player in players)  # whose timing decides what is due together
    speakers = [player.sit(rows * futures, steady) for player in players]
    episodes = [
        dataclasses.replace(
            history, id=f"{history.id}/{future}" if futures > 1 else history.id, players=names, scores=(), scored_by=""
        )
        for history in histories
        for future in range(futures)
    ]
    acting, served = list(map(to_act, episodes)), ServedTurns()

    def begin_turn(row: int) -> None:
        if (seat := acting[row]) is not None and isinstance(player := players[seat], ServerPlayer):
            served.add(row, player.start(view(episodes[row], seat, identity)))

    with asking_ahead():
        for row in range(len(episodes)):
            begin_turn(row)
        while going_on := [row for row, seat in enumerate(acting) if seat is not None]:
            served.wait(going_on)
            for seat, speak in enumerate(speakers):
                if not (due := [row for row in going_on if acting[row] == seat and served.is_ready(row)]):
                    continue
                for row, turn in speak({row: view(episodes[row], seat, identity) for row in due}).items():
                    if isinstance(turn, Failure):
                        episodes[row] = dataclasses.replace(episodes[row], failure=f"{names[seat]}: {turn.reason}")
                    else:
                        episodes[row] = episodes[row].then(turn)
                    acting[row] = to_act(episodes[row])
                    begin_turn(row)
                on_turn(episodes)
    return episodes


def play_against(
    histories: Sequence[Episode],
    agent: Player,
    partner: Player,
    identity: tuple[int | str, ...],
    futures: int = 1,
    batch_size: int = 0,
) -> list[list[Episode]]:
    """The futures of each history, with `agent` in the seats under evaluation and `partner` in the others."""
    played: list[list[Episode]] = [[] for _ in histories]
    for table in sorted(set(map(seating, histories))):
        rows = [row for row, history in enumerate(histories) if seating(history) == table]
        players = [agent if evaluated else partner for evaluated in table.evaluated]
        episodes = play([histories[row] for row in rows], players, identity, futures=futures, batch_size=batch_size)
        for index, row in enumerate(rows):
            played[row] = episodes[index * futures : (index + 1) * futures]
    return played
