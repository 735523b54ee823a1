"""The structure reward: does the reasoning pass through the four stages, in order, before it concludes?"""

from collections.abc import Sequence

from socialjax.evaluation.prompting import describe
from socialjax.judges import Dimension, Judge, Rubric
from socialjax.methods.social_r1.rewards import Sample, Scores, Term
from socialjax.methods.social_r1.stages import structure_by_rule

RUBRIC = Rubric(
    "structure",
    "You assess how a reasoning about a social story is organised, not whether its answer is right. A sound one has "
    "four stages, labelled or not: it notes the cues in the story, interprets them as mental states, works out what "
    "the people are aiming at, and only then concludes.",
    (
        Dimension(
            "structure",
            "How fully does the reasoning follow these stages in order? Mark it down for a stage that is skipped or "
            "out of place, for concluding early, and for weighing the options before inferring from the story.",
            0,
            10,
        ),
    ),
)


def by_rule(samples: Sequence[Sample]) -> list[float]:
    return [structure_by_rule(sample.reasoning) for sample in samples]


def by_judge(judge: Judge) -> Term:
    def score(samples: Sequence[Sample]) -> Scores:
        cases = [{"problem": describe(sample.question), "reasoning": sample.reasoning} for sample in samples]
        return judge.score(RUBRIC, cases)[:, 0] / RUBRIC.dimensions[0].high

    return score
