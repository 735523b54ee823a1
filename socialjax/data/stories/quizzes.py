"""The kinds of question in the six dimensions: how each is worded, and how mental states decide its answer."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple

from socialjax.data.stories.plots import Chain, Mind
from socialjax.data.stories.scenes import Scene, capitalise
from socialjax.data.stories.wording import ERRANDS, WHIMS


class Text(NamedTuple):
    ending: str  # the last sentences of the story
    question: str
    options: tuple[str, ...]
    goal: str
    response: str  # {} stands for the right option


@dataclasses.dataclass(frozen=True)
class Quiz(abc.ABC):
    order: int = 1  # how many minds the question nests

    topic: ClassVar[str]
    value_count: ClassVar[int] = 4
    motives: ClassVar[tuple[str, ...]] = ERRANDS
    # The answers that twins may have. Every option is in equally many, so all are equally often right.
    twins: ClassVar[tuple[tuple[int, int], ...]] = ((0, 2), (1, 3), (1, 2), (0, 3))

    @property
    def roles(self) -> int:
        """How many people the question is about."""
        return self.order

    def chains(self, scene: Scene) -> list[Chain]:
        """The beliefs that the answer rests on."""
        return [scene.people[: self.order]]

    def decide(self, scene: Scene, mind: Mind) -> int | None:
        """The index of the right option, or None if none is clearly right. By default, the value believed."""
        value = mind(scene.people[: self.order])
        return None if value is None else scene.values.index(value)

    @abc.abstractmethod
    def write(self, scene: Scene, truth: str | None) -> Text: ...


def _will(scene: Scene, chain: Chain) -> str:
    """What follows "where" or "what" in a question on what the last of the chain is expected to do."""
    if len(chain) == 1:
        return f"will {chain[0]}"
    think = scene.say("think")
    return (
        f"does {chain[0]} {think} that {''.join(f'{person} {think}s that ' for person in chain[1:-1])}{chain[-1]} will"
    )


class Search(Quiz):
    """Belief: where somebody will look, or is thought to."""

    topic = "thing"

    def write(self, scene: Scene, _truth: str | None) -> Text:
        chain, thing = scene.people[: self.order], scene.topic.subject
        return Text(
            f"{scene.say('later')}, {chain[-1]} needs {thing} to {scene.motive}.",
            f"Where {_will(scene, chain)} {scene.say('ask search')}?",
            tuple(f"in {value}" for value in scene.values),
            f"{chain[-1]} wants {thing} to {scene.motive}.",
            f"{chain[-1]} {'will' if self.order == 1 else 'is expected to'} look {{}}.",
        )


class Gift(Quiz):
    """Desire: a wish that changes, and a giver who may not have kept up."""

    topic = "wish"

    def write(self, scene: Scene, _truth: str | None) -> Text:
        chain = scene.people[: self.order]
        return Text(
            f"{scene.say('later')}, to {scene.motive}, {chain[-1]} shops for a present, "
            f"hoping to get {scene.topic.issue}.",
            f"What {_will(scene, chain)} {scene.say('ask gift')}?",
            scene.values,
            f"{chain[-1]} wants to give the right present, to {scene.motive}.",
            f"{chain[-1]} {'will' if self.order == 1 else 'is expected to'} buy {{}}.",
        )


class Taste(Quiz):
    """Desire: what somebody likes, inferred from a choice and from what they believed when they made it."""

    topic = "plan"
    motives = WHIMS

    def write(self, scene: Scene, _truth: str | None) -> Text:
        judge, chooser, nested = scene.people[0], scene.people[self.order - 1], self.order > 1
        liking = f"{judge} {scene.say('think')} that {chooser} likes" if nested else f"{chooser} like"
        return Text(
            f"{scene.say('later')}, to {scene.motive}, {chooser} signs up for {scene.topic.subject} "
            f'and tells {judge if nested else "a friend"}, "It is my absolute favourite!"',
            f"What does {liking} best?",
            scene.values,
            f"{chooser} wants to enjoy a favourite, to {scene.motive}.",
            f"{chooser} {'seems to like' if nested else 'likes'} {{}} best.",
        )


class Feeling(Quiz):
    """Emotion: what somebody wanted and expected, against what they find."""

    topic = "plan"
    value_count = 2
    twins = ((0, 1), (2, 3))

    def decide(self, scene: Scene, mind: Mind) -> int:
        return 2 * (mind(()) != scene.focus) + (mind(scene.people[:1]) != mind(()))

    def write(self, scene: Scene, truth: str | None) -> Text:
        person, (dreaded,) = scene.people[0], set(scene.values) - {scene.focus}
        return Text(
            f"{person} would love {scene.focus} and hate {dreaded}. "
            f"{scene.say('later')}, {person} finds out for certain {scene.topic.issue}.",
            scene.say("ask feeling"),
            (
                "pleased but not surprised",
                "surprised and relieved",
                "unhappy but not surprised",
                "shocked and let down",
            ),
            f"{person} hopes for {scene.focus}, not {dreaded}.",
            f"In fact {scene.claim(truth)}, so {person} is {{}}.",
        )


class Reply(Quiz):
    """Intention: whether a speaker means to help does not follow from whether their words are true."""

    topic = "thing"
    twins = ((0, 1), (2, 3))

    def decide(self, scene: Scene, mind: Mind) -> int:
        return 2 * (mind(()) != scene.focus) + (mind(scene.people[:1]) != scene.focus)

    def write(self, scene: Scene, truth: str | None) -> Text:
        speaker = scene.people[0]
        return Text(
            f"{scene.say('later')}, a visitor who needs {scene.topic.subject} to {scene.motive} asks {speaker} for it. "
            f'{speaker} says, "It is in {scene.focus}."',
            scene.say("ask intention"),
            (
                "trying to help, and giving the right place",
                "trying to mislead, but giving the right place by accident",
                "trying to help, but giving a wrong place by accident",
                "trying to mislead, and giving a wrong place",
            ),
            f"{speaker} is directing a visitor who wants to {scene.motive}.",
            f"{speaker} names {scene.focus} and it is in {truth}, so {speaker} is {{}}.",
        )


class WhoKnows(Quiz):
    """Knowledge: which of two people is up to date, in fact or in a third one's view."""

    topic = "plan"
    twins = ((0, 1), (2, 3), (0, 2), (1, 3))

    @property
    def roles(self) -> int:
        return self.order + 1

    def chains(self, scene: Scene) -> list[Chain]:
        *viewer, first, second = scene.people[: self.roles]
        return [*[(person,) for person in viewer], (*viewer, first), (*viewer, second)]

    def decide(self, scene: Scene, mind: Mind) -> int:
        *_, first, second = self.chains(scene)
        return (mind(first) == mind(first[:-1])) + 2 * (mind(second) == mind(second[:-1]))

    def write(self, scene: Scene, truth: str | None) -> Text:
        *viewer, a, b = scene.people[: self.roles]
        view = f"does {viewer[0]} {scene.say('think')} " if viewer else ""
        asker, issue = viewer[0] if viewer else "a visitor", scene.topic.issue
        return Text(
            f"{scene.say('later')}, to {scene.motive}, {asker} needs somebody who can confirm {issue}.",
            f"Of {a} and {b}, who {view}knows {issue}?",
            (f"neither {a} nor {b}", f"only {a}", f"only {b}", f"both {a} and {b}"),
            f"{capitalise(asker)} wants someone up to date, to {scene.motive}.",
            f"{asker} thinks it is known to {{}}." if viewer else f"That {scene.claim(truth)} is known to {{}}.",
        )


class Remark(Quiz):
    """Non-literal communication: false praise is sarcasm if meant to be seen through, and a white lie if not."""

    topic = "status"
    value_count = 2
    motives = WHIMS

    @property
    def roles(self) -> int:
        return 2

    def chains(self, scene: Scene) -> list[Chain]:
        return [scene.people[:1], scene.people[:2]]

    def decide(self, scene: Scene, mind: Mind) -> int | None:
        (speaker, listener), good = scene.people[:2], scene.topic.values[0]
        if mind((speaker,)) == good:
            return int(mind(()) != good)
        if mind((speaker, listener)) == good:
            return 3
        # Sarcasm also needs the listener to know that the speaker knows.
        return None if mind((speaker, listener, speaker)) in (good, None) else 2

    def write(self, scene: Scene, truth: str | None) -> Text:
        speaker, listener = scene.people[:2]
        return Text(
            f'{scene.say("later")}, to {scene.motive}, {speaker} says to {listener}, "{scene.say("praise")}"',
            scene.say("ask remark"),
            (
                "speaking sincerely, and correctly",
                "speaking sincerely, but mistakenly",
                "being sarcastic about shared bad news",
                "hiding bad news with a white lie",
            ),
            f"{speaker} talks to {listener} to {scene.motive}.",
            f"In fact {scene.claim(truth)}; {speaker} is {{}}.",
        )


DIMENSIONS: dict[str, tuple[Quiz, ...]] = {
    "belief": (Search(1), Search(2), Search(3), Search(4)),
    "desire": (Gift(1), Taste(1), Gift(2), Taste(2)),
    "emotion": (Feeling(),),
    "intention": (Reply(),),
    "knowledge": (WhoKnows(1), WhoKnows(2)),
    "non-literal communication": (Remark(),),
}
