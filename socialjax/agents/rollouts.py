"""Many dialogues at once, each continued from its own history."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from socialjax.agents.players import FunctionPlayer, Player, ServerPlayer
from socialjax.agents.served_turns import ServedTurns
from socialjax.data.episodes import Episode
from socialjax.envs.rules import to_act, view
from socialjax.runtime import usage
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
    starts = [
        dataclasses.replace(history, id=f"{history.id}/{future}") if futures > 1 else history
        for history in histories
        for future in range(futures)
    ]
    ended: dict[int, Episode] = {}
    stream(starts, players, identity, max(len(histories), batch_size) * futures, ended.update, on_turn=on_turn)
    return [ended[index] for index in range(len(starts))]


def stream(
    starts: Sequence[Episode],
    players: Sequence[Player],
    identity: tuple[int | str, ...],
    rows: int,
    on_end: Callable[[dict[int, Episode]], None],
    *,
    steady: bool = False,
    is_closing: Callable[[], bool] = lambda: False,
    on_turn: Callable[[list[Episode]], None] = lambda _: None,
) -> None:
    """Plays `rows` dialogues at a time, and gives an ended one's row to the next. `on_end` gets them by their index.

    With `steady` the batch keeps its size, so that not even the rounding depends on which dialogues share it.
    Once it `is_closing`, those under way are finished and no other begins.
    """
    names, waiting = tuple(player.name for player in players), collections.deque(enumerate(starts))
    steady |= any(isinstance(player, ServerPlayer) for player in players)  # whose timing decides what is due together
    is_scripted = all(isinstance(player, FunctionPlayer) for player in players)
    speakers, served = [player.sit(rows, steady) for player in players], ServedTurns()
    episodes: dict[int, Episode] = {}  # these three are by row
    indices: dict[int, int] = {}
    acting: dict[int, int | None] = {}

    def begin_turn(row: int, episode: Episode) -> None:
        episodes[row], acting[row] = episode, to_act(episode)
        if (seat := acting[row]) is not None and isinstance(player := players[seat], ServerPlayer):
            served.add(row, player.start(view(episode, seat, identity)))

    with asking_ahead():
        while waiting or indices:
            for row in [row for row in range(rows) if row not in indices][: len(waiting)]:
                indices[row], start = waiting.popleft()
                begin_turn(row, dataclasses.replace(start, players=names, scores=(), scored_by=""))
            going_on = sorted(indices)
            served.wait(going_on)
            for seat, speak in enumerate(speakers):
                if not (due := [row for row in going_on if acting[row] == seat and served.is_ready(row)]):
                    continue
                for row, turn in speak({row: view(episodes[row], seat, identity) for row in due}).items():
                    if isinstance(turn, Failure):
                        begin_turn(row, dataclasses.replace(episodes[row], failure=f"{names[seat]}: {turn.reason}"))
                    else:
                        begin_turn(row, episodes[row].then(turn))
                on_turn(list(episodes.values()))
            if ended := {indices.pop(row): episodes[row] for row in going_on if acting[row] is None}:
                usage.count("rollouts", 0 if is_scripted else len(ended))
                on_end(ended)
                if waiting and is_closing():
                    waiting.clear()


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
