"""Hard stories: searches for twin plots that only following each person's mind tells apart, and writes them out.

Items 2k and 2k + 1 have the same sentences, but one person comes or goes on the other side of one change. They share a
`cluster`, `meta["twin"]` is the other's id, and `meta["order"]` is the depth of the belief.

People believe the last thing that they saw or were told, and expect the same of others. Coming back reveals nothing.
Pairs that a rule without nested beliefs solves are dropped, so nested stories are full of secret watching.

The splits share no name, topic, sentence pattern or order of events. They do share the kinds of question and the
wording of the reasoning. Classifiers that see the order of the sentences have not been measured on them.
"""

import functools
import random
from typing import NamedTuple

from socialjax.data.questions import LETTERS, SIP_STAGES, Question
from socialjax.data.stories import plots
from socialjax.data.stories.quizzes import DIMENSIONS, Quiz
from socialjax.data.stories.scenes import Scene, capitalise, cues, narrate
from socialjax.data.stories.wording import WORDINGS
from socialjax.data.stories.world import World


class Case(NamedTuple):
    """A scene played out."""

    scene: Scene
    world: World
    answer: int  # among the quiz's options, before they are shuffled


def generate(split: str, index: int) -> Question:
    return _write_twins(split, index // 2)[index % 2]


@functools.lru_cache(maxsize=8)
def find_twins(split: str, pair: int) -> tuple[str, Quiz, list[Case]]:
    """The dimension, quiz and cases of items 2·pair and 2·pair + 1. Dimensions, quizzes and answers take turns."""
    seed = f"hard-stories/{split}/{pair}"
    rng, wording = random.Random(seed), WORDINGS[split]
    turn, place = divmod(pair, len(DIMENSIONS))
    dimension, quizzes = list(DIMENSIONS.items())[place]
    quiz = quizzes[turn % len(quizzes)]
    answers = set(quiz.twins[turn // len(quizzes) % len(quiz.twins)])

    people = tuple(rng.sample(wording.people.split(), max(3, quiz.roles + 1)))
    topic, motive = rng.choice(wording.topics[quiz.topic]), rng.choice(quiz.motives)
    values = tuple(rng.sample(topic.values, quiz.value_count))
    while True:
        plot = plots.draw(rng, split, people, values, quiz.roles)
        scene = Scene(wording, seed, people, topic, values, rng.choice(values), motive, plot)
        if not (first := _play(quiz, scene, answers)):
            continue
        for plot in plots.retimings(scene.plot):
            second = _play(quiz, scene._replace(plot=plot), answers - {first.answer})
            if second and (quiz.order == 1 or not _solved_flat(quiz, first) & _solved_flat(quiz, second)):
                return dimension, quiz, rng.sample([first, second], 2)


def _play(quiz: Quiz, scene: Scene, answers: set[int]) -> Case | None:
    """The case, if the scene makes sense and beyond doubt has one of these answers."""
    world = plots.play(scene.plot, scene.people)
    if world is None or (answer := quiz.decide(scene, plots.mind_of(world))) not in answers:
        return None
    return Case(scene, world, answer) if all(plots.is_settled(world, chain) for chain in quiz.chains(scene)) else None


def _solved_flat(quiz: Quiz, case: Case) -> set[str]:
    """The ways of ignoring the nesting that happen to give the right answer."""
    return {name for name, mind in plots.flat_minds(case.world).items() if quiz.decide(case.scene, mind) == case.answer}


def _interpret(quiz: Quiz, scene: Scene, mind: plots.Mind) -> str:
    states = [f"{' thinks '.join(chain)} believes that {scene.claim(mind(chain))}" for chain in quiz.chains(scene)]
    return "; ".join(states) + "."


def _wrong_stages(rng: random.Random, quiz: Quiz, case: Case, twin: Case) -> list[str]:
    """The stages as they would rightly be for a slightly different story, so no wording gives them away."""
    scene, mind = case.scene, plots.mind_of(case.world)
    shift = rng.randrange(1, len(scene.values))
    swap: dict[str | None, str] = dict(zip(scene.values, scene.values[shift:] + scene.values[:shift], strict=True))
    motive = rng.choice([motive for motive in quiz.motives if motive != scene.motive])
    # Good and bad news are not interchangeable, as places, plans and presents are.
    wrong_mind = plots.mind_of(twin.world) if quiz.topic == "status" else lambda chain: swap[mind(chain)]
    twin_text = quiz.write(scene, plots.mind_of(twin.world)(()))
    return [
        cues(twin.world, scene.people[: quiz.roles]),
        _interpret(quiz, scene, wrong_mind),
        quiz.write(scene._replace(motive=motive, focus=swap[scene.focus]), mind(())).goal,
        twin_text.response.format(twin_text.options[twin.answer]),
    ]


def _arrange(rng: random.Random, split: str, pair: int, answers: list[int]) -> list[int]:
    """An order of the options. Every four items in a row, and in a dimension, have each letter right once."""
    turn = pair // len(DIMENSIONS)
    letters = random.Random(f"hard-stories/{split}/letters/{turn // 2}").sample(range(4), 4)
    if (pair + turn) % 2:
        letters.reverse()
    options = answers + rng.sample([option for option in range(4) if option not in answers], 2)
    return [options[letters.index(letter)] for letter in range(4)]


@functools.lru_cache(maxsize=8)
def _write_twins(split: str, pair: int) -> list[Question]:
    dimension, quiz, cases = find_twins(split, pair)
    rng = random.Random(f"hard-stories/{split}/{pair}/text")
    order = _arrange(rng, split, pair, [case.answer for case in cases])
    ids = [f"hard-stories-{split}-{2 * pair + side}" for side in (0, 1)]
    questions = []
    for side, case in enumerate(cases):
        scene, mind = case.scene, plots.mind_of(case.world)
        text = quiz.write(scene, mind(()))
        stages = (
            cues(case.world, scene.people[: quiz.roles]),
            _interpret(quiz, scene, mind),
            text.goal,
            text.response.format(text.options[case.answer]),
        )
        wrong = _wrong_stages(rng, quiz, case, cases[1 - side])
        questions.append(
            Question(
                id=ids[side],
                story=f"{narrate(scene)} {text.ending}",
                question=text.question,
                options=tuple(capitalise(text.options[option]) for option in order),
                answer=LETTERS[order.index(case.answer)],
                category=dimension,
                cluster=ids[0],
                reasoning="\n".join(f"{label}: {stage}" for label, stage in zip(SIP_STAGES, stages, strict=True)),
                meta={"twin": ids[1 - side], "order": quiz.order, "wrong_stages": wrong},
            )
        )
    return questions
