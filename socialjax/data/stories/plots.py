"""What happens in a hard story, before it is put into words: comings and goings, changes, spying and lies."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from socialjax.data.stories.world import World

FACT = "topic"  # a plot follows one fact
Chain = tuple[str, ...]  # (a, b): what a thinks that b thinks; (): the truth
Mind = Callable[[Chain], str | None]

# The order of events: S sets the fact, C changes it, L lies about it, A is an aside about something else.
# No outline is in two splits.
OUTLINES = {
    "train": ("SACCC", "SCCAC", "SLACC", "SLCCA", "SACLC", "SCLAC"),
    "validation": ("SCACC", "SALCC", "SCLCA"),
    "test": ("SCCCA", "SLCAC", "SCALC"),
}
_WALKS = ("leave", "return", "arrive")


class Beat(NamedTuple):
    """One sentence's worth of plot."""

    kind: str  # set, change, lie, aside, leave, return or arrive
    actor: str
    value: str = ""
    others: tuple[str, ...] = ()  # who, from outside the room, spies on a change or is told a lie


Plot = tuple[Beat, ...]


def draw(rng: random.Random, split: str, people: Sequence[str], values: Sequence[str], roles: int) -> Plot:
    """A random plot that takes the values in turn. The first `roles` people are the ones who matter."""
    late = [] if split == "train" else [rng.choice(people[-2:])]  # only held-out stories have a latecomer
    inside, outside = [person for person in people if person not in late], late.copy()
    beats, step = [Beat("set", rng.choice(inside), values[0])], 0
    # Nested beliefs differ from shared ones only where the outermost person spies, so that one goes out most.
    leavers = [*people, *people[:roles], *[people[0]] * roles]
    for event in rng.choice(OUTLINES[split])[1:] + ".":
        if event == "A":
            beats.append(Beat("aside", rng.choice(inside), rng.choice(values)))
            continue
        staying, going = inside.copy(), rng.choice(leavers)
        for person in [person for person in outside if person in late or rng.random() < 0.7]:
            beats.append(Beat("arrive" if person in late else "return", person))
            outside.remove(person)
            inside.append(person)
        late = []
        if going in staying and len(staying) > 1:
            beats.append(Beat("leave", going))
            staying.remove(going)
            inside.remove(going)
            outside.append(going)
        value = values[(step + 1) % len(values)]
        if event == "C":
            spies = tuple(person for person in outside[-2:] if rng.random() < 0.6)
            beats.append(Beat("change", rng.choice(staying), value, spies))
        elif event == "L":
            beats.append(Beat("lie", rng.choice(staying), value, tuple(outside[-1:])))
        step += event == "C" or len(values) > 2  # of two values, the one that a lie names is still the next
    return tuple(beats)


def retimings(plot: Plot) -> Iterator[Plot]:
    """The plots in which one person comes or goes on the other side of one change."""
    events = [i for i, beat in enumerate(plot) if beat.kind in ("set", "change", "lie")]
    for before, at, after in zip(events, events[1:], [*events[2:], len(plot)], strict=False):
        for i in range(before + 1, after):
            if plot[at].kind == "change" and plot[i].kind in _WALKS:
                beats = list(plot)
                beats.insert(at, beats.pop(i))
                yield tuple(beats)


def present_at_start(plot: Plot, people: Sequence[str]) -> list[str]:
    late = [beat.actor for beat in plot if beat.kind == "arrive"]
    return [person for person in people if person not in late]


def play(plot: Plot, people: Sequence[str]) -> World | None:
    """The world at the end of the plot, or None if the plot makes no sense."""
    world, walked = World(present_at_start(plot, people)), set()
    for kind, actor, value, others in plot:
        if kind in _WALKS:
            if actor in walked:  # out and in again, with nothing between
                return None
            walked.add(actor)
            (world.leave if kind == "leave" else world.enter)(actor)
        elif actor not in world.present or world.present.intersection(others):
            return None
        elif kind == "lie":
            if not others or world.belief([actor], FACT) != world.belief([], FACT):  # a liar knows the truth
                return None
            world.tell(actor, others[0], FACT, value)
            walked.clear()
        elif kind != "aside":
            world.change(FACT, value, spies=others)
            walked.clear()
    return world


def is_settled(world: World, chain: Chain) -> bool:
    """Whether a careful reader must agree with the simulator about this belief.

    Whoever is told of a change, or sees one after missing another, knows that things happened behind their back, and
    can only guess who else saw them.
    """
    known = [i for i, event in enumerate(world.events) if event.reaches(chain)]
    if not known:
        return False
    for length in range(1, len(chain)):
        missed = world.events[known[-1]].liar not in (None, chain[0])  # the next change exposes a lie
        for event in world.events[known[-1] + 1 :]:
            if event.reaches(chain[:length]):
                if missed or event.liar:
                    return False
            elif not event.liar:
                missed = True
    return True


def mind_of(world: World) -> Mind:
    return lambda chain: world.belief(chain, FACT)


def flat_minds(world: World) -> dict[str, Mind]:
    """Ways to answer a nested question while ignoring whose belief is nested in whose."""
    mind = mind_of(world)

    def shared(chain: Chain, secretly: bool) -> str | None:
        if len(chain) < 2:
            return mind(chain)
        seen = (e for e in reversed(world.events) if (e.witnesses | e.spies if secretly else e.witnesses) >= set(chain))
        return next((event.value for event in seen), None)

    return {
        "last thing all saw": lambda chain: shared(chain, secretly=True),
        "last thing all saw openly": lambda chain: shared(chain, secretly=False),
        "innermost person's belief": lambda chain: mind(chain[-1:]),
        "outermost person's belief": lambda chain: mind(chain[:1]),
        "nesting reversed": lambda chain: mind(chain[::-1]),
    }
