"""A simulator of who saw and heard what, and so of what everyone believes, to any depth."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Event(NamedTuple):
    """A fact was seen, or said, to have a value."""

    fact: str
    value: str
    witnesses: frozenset[str]  # each of them knows that all of them were there
    spies: frozenset[str] = frozenset()  # they saw it too, and nobody else knows that
    liar: str | None = None  # the witness who made it up

    def reaches(self, chain: Sequence[str]) -> bool:
        """Whether chain[0] thinks that chain[1] thinks ... that the last of the chain took this for true."""
        if not chain:
            return self.liar is None
        if chain[0] in self.spies:
            return self.witnesses.issuperset(chain[1:])
        return self.witnesses.issuperset(chain) and not (len(chain) == 1 and chain[0] == self.liar)


class World:
    """One room. People believe the last thing they saw or were told, and expect the same of each other."""

    def __init__(self, present: Iterable[str]) -> None:
        self.present = set(present)
        self.events: list[Event] = []

    def enter(self, person: str) -> None:
        """Containers are closed, so coming in reveals nothing."""
        self.present.add(person)

    def leave(self, person: str) -> None:
        self.present.remove(person)

    def change(self, fact: str, value: str, spies: Iterable[str] = ()) -> None:
        """Sets a fact in sight of everyone present."""
        self.events.append(Event(fact, value, frozenset(self.present), frozenset(spies)))

    def tell(self, speaker: str, listener: str, fact: str, value: str) -> None:
        """A word in private, which the listener believes. It is a lie if the speaker believes otherwise."""
        liar = None if self.belief([speaker], fact) == value else speaker
        self.events.append(Event(fact, value, frozenset([speaker, listener]), liar=liar))

    def belief(self, chain: Sequence[str], fact: str) -> str | None:
        """What chain[0] thinks that chain[1] thinks ... the fact is: None for no idea, the truth for an empty chain."""
        for event in reversed(self.events):
            if event.fact == fact and event.reaches(chain):
                return event.value
        return None
