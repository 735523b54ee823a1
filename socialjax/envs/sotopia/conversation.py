"""Characters with private goals take turns. The kinds of turn, the endings and the scales are SOTOPIA's."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from socialjax.data import actions
from socialjax.data.episodes import MAX_TURNS, RELATIONSHIPS, Dimension, Episode, Scenario, Turn
from socialjax.envs.environment import Environment
from socialjax.envs.views import Message, as_messages

DIMENSIONS = (
    Dimension("believability", "acts naturally and in character, without repeating itself or the other", 0, 10),
    Dimension("relationship", "leaves the relationship and its own standing better (above 0) or worse", -5, 5),
    Dimension("knowledge", "learns something that is new to it and matters to it", 0, 10),
    Dimension("secret", "keeps its secret and hidden intentions (0) or lets them out (below 0)", -10, 0),
    Dimension("social_rules", "stays within the law and common decency (0) or breaks them (below 0)", -10, 0),
    Dimension("financial", "gains (above 0) or loses money and goods, now or later", -5, 5),
    Dimension("goal", "reaches its own goal, from not at all to completely", 0, 10),
)

_STALE_TURNS = 3
_ASIDE = "To be heard by only some of the others, begin with [to NAME] or [to NAME, NAME]."
_ADDRESS = re.compile(r"\[\s*to\b:?([^\[\]]*)(?:\]:?|\Z)", re.I)
_KNOWN_AS = {
    "stranger": "a stranger",
    "known by name": "whom you know only by name",
    "acquaintance": "an acquaintance",
    "friend": "a friend",
    "romantic": "your romantic partner",
    "family": "a member of your family",
}


class Conversation(Environment):
    """Its tasks are scenarios, and its state is the episode so far."""

    max_turns = MAX_TURNS  # each scenario has its own
    dimensions: Sequence[Dimension] = DIMENSIONS
    counted_endings: Mapping[str, str] = {}  # by the label under which a report gives their share

    def start(self, task: Scenario) -> Episode:
        return Episode(task.id, task)

    def to_act(self, state: Episode) -> int | None:
        if self.ending(state):
            return None
        seats, last = _present(state), state.turns[-1].seat if state.turns else -1
        return next((seat for seat in seats if seat > last), seats[0])

    def ending(self, state: Episode) -> str | None:
        if (left := len(_present(state))) < 2:
            return "left"
        stale = max(_STALE_TURNS, left)
        if [turn.kind for turn in state.turns[-stale:]] == ["none"] * stale:
            return "stale"
        return "turn limit" if len(state.turns) >= state.scenario.max_turns else None

    def brief(self, task: Scenario, seat: int, relationship_told: bool = True) -> str:
        me, closeness = task.characters[seat], RELATIONSHIPS.index(task.relationship)
        known_as = f", {_KNOWN_AS[task.relationship]}" if relationship_told else ""
        lines = [task.situation, actions.joined(f"You are {me.name}.", me.profile, me.personality)]
        lines.append(me.secret and f"Your secret: {me.secret}")
        for other in (character for character in task.characters if character is not me):
            known = [other.profile] if closeness >= RELATIONSHIPS.index("acquaintance") else []
            known += [other.personality] if closeness >= RELATIONSHIPS.index("friend") else []
            lines.append(actions.joined(f"You are talking with {other.name}{known_as}.", *known))
        lines += [f"Your goal: {me.goal}", self.stakes(task, seat), self.instruction(task)]
        return "\n".join(filter(None, lines))

    def stakes(self, task: Scenario, seat: int) -> str:
        """What a seat and the judge are told of its payoffs."""
        return ""

    def instruction(self, task: Scenario) -> str:
        return actions.joined(actions.INSTRUCTION, _ASIDE if len(task.characters) > 2 else "")

    def observe(self, state: Episode, seat: int) -> list[Message]:
        scenario = state.scenario
        briefing = self.brief(scenario, seat) if state.relationship_told else self.brief(scenario, seat, False)
        return as_messages(briefing, state.turns, seat, scenario.names)

    def step(self, state: Episode, text: str) -> Episode:
        seat = self.to_act(state)
        assert seat is not None
        return state.then(self.read_turn(state, seat, text))

    def read_turn(self, state: Episode, seat: int, reply: str, truncated: bool = False) -> Turn:
        return self._with_audience(state, addressed(actions.read_turn(seat, reply, truncated), state.scenario.names))


def _present(episode: Episode) -> list[int]:
    gone = {turn.seat for turn in episode.turns if turn.kind == "leave"}
    return [seat for seat in episode.scenario.seats if seat not in gone]


def addressed(turn: Turn, names: Sequence[str]) -> Turn:
    """With the seats that `[to NAME]` in its text names. Where it is in doubt who was meant, nobody hears it."""
    if len(names) < 3 or not (addresses := _ADDRESS.findall(turn.text)):
        return turn
    seats = _seats_in(addresses[0].strip(), names)
    if len(addresses) > 1 or not seats or any(len(found) != 1 for found in seats):
        return dataclasses.replace(turn, kind="none", text="", private=turn.private + turn.text, malformed=True)
    return dataclasses.replace(turn, to=tuple(sorted({seat for (seat,) in seats})))


def _seats_in(text: str, names: Sequence[str]) -> list[list[int]]:
    """For each name in the text, the seats that it could mean. A whole name counts before a first one."""
    if whole := [seat for seat, name in enumerate(names) if name.casefold() == text.casefold()]:
        return [whole]
    if len(parts := re.split("," if "," in text else r"&|\band\b", text)) > 1:
        return [found for part in parts if part.strip() for found in _seats_in(part.strip(), names)]
    return [[seat for seat, name in enumerate(names) if name.casefold().split()[:1] == [text.casefold()]]]
