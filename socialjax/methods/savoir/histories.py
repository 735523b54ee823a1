"""The history H(S) that a coalition S of one agent's utterances leaves.

It has those utterances in order, each with the partner's reply, and the partner's opening. The rules apply to what is
kept: an acceptance closes whatever offer then stands, and a move whose seat is no longer to act is skipped. A history
that has ended is scored as it stands.
"""

from collections.abc import Iterable

from socialjax.data.episodes import Episode
from socialjax.envs.rules import may_follow


def utterances(episode: Episode, seat: int) -> list[int]:
    """The players of the game, as indices of turns."""
    return [index for index, turn in enumerate(episode.turns) if turn.seat == seat]


def history(episode: Episode, seat: int, coalition: Iterable[bool]) -> Episode:
    """The kept utterances in their order, each with the others' replies. What precedes the first always stays.

    The rules apply to what is kept, so it may end sooner than the episode did, or not at all, and a game
    skips a move whose seat is no longer to act.
    """
    members, keeps = iter(coalition), True
    kept = Episode(episode.id, episode.scenario, seats=(seat,))
    for turn in episode.turns:
        keeps = next(members) if turn.seat == seat else keeps
        if keeps and may_follow(kept, turn):
            kept = kept.then(turn)
    return kept
