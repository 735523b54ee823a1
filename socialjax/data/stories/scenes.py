"""A plot with its cast, topic and wording, told as a story and summed up as cues."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from socialjax.data.stories import plots
from socialjax.data.stories.wording import Topic, Wording
from socialjax.data.stories.world import World


class Scene(NamedTuple):
    wording: Wording
    seed: str  # of the choice among patterns, which twins share
    people: tuple[str, ...]  # those whom the question is about come first
    topic: Topic
    values: tuple[str, ...]  # in the order in which the plot names them
    focus: str  # the value that the ending names, if it names one
    motive: str
    plot: plots.Plot

    def say(self, pattern: str, key: object = "", **words: str) -> str:
        """One of the pattern's alternatives, filled in. The same key picks the same one."""
        choices = self.wording.patterns[pattern].split("|")
        choice = random.Random(f"{self.seed}/{pattern}/{key}").choice(choices)
        return choice.format_map({"a": self.people[0], "subject": self.topic.subject, **words})

    def claim(self, value: str | None, now: bool = False) -> str:
        return self.topic.claim.format(value=value, now="now " if now else "")


def capitalise(text: str) -> str:
    return text[0].upper() + text[1:]


def listing(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def _do(people: Sequence[str], verb: str) -> str:
    return f"{listing(people)} {verb}{'es' if len(people) == 1 else ''}"


def narrate(scene: Scene) -> str:
    """The story up to its ending, which belongs to the question."""
    room = scene.topic.room or random.Random(scene.seed).choice(scene.wording.rooms)
    cast = sorted(plots.present_at_start(scene.plot, scene.people))  # their order must not give their roles away
    sentences = [scene.say("cast", people=listing(cast), room=room)]
    for beat in scene.plot:
        pattern = beat.kind
        if beat.kind in ("set", "change"):
            pattern += " thing" if scene.topic.room else " news"
        words = {
            "value": beat.value,
            "claim": scene.claim(beat.value),
            "update": scene.claim(beat.value, now=True),
            "aside": scene.topic.aside.format(beat.value),
        }
        sentences.append(scene.say(pattern, beat, a=beat.actor, b="".join(beat.others), **words))
        if beat.kind == "change":
            spies = zip(("spy", "second spy"), beat.others, strict=False)
            sentences += [scene.say(pattern, beat, b=spy) for pattern, spy in spies]
    return " ".join(map(capitalise, [*sentences, scene.say("silence")]))


def cues(world: World, people: Sequence[str]) -> str:
    """What these people witness. It names no value, so that only the story ties it to the later stages."""
    clauses, ordinals = [], iter(("the start", "the first change", "the second", "the third"))
    for event in world.events:
        if event.liar:
            clauses += [f"{event.liar} lies to {person}" for person in event.witnesses - {event.liar}]
            continue
        ordinal = next(ordinals)
        groups = (
            ([person for person in people if person not in event.witnesses | event.spies], "miss"),
            ([person for person in people if person in event.spies], "secretly witness"),
        )
        if any(group for group, _ in groups):
            clauses.append(f"{' but '.join(_do(group, verb) for group, verb in groups if group)} {ordinal}")
        elif event is not world.events[0]:
            clauses.append(f"{_do(people, 'witness')} {ordinal}")
    return "; ".join(clauses) + "."
