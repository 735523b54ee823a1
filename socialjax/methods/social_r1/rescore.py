"""Social-R1's reward from the terms that were stored."""

from socialjax.methods.social_r1.rewards import PROCESS_TERMS, Curriculum, combine
from socialjax.methods.social_r1.settings import WEIGHTED
from socialjax.stages.rescoring import Level, Rescoring, StoredStep
from socialjax.training.custom_rewards import worst_unless
from socialjax.training.stored_rollouts import column


def _levels(step: StoredStep) -> list[Level]:
    terms = {name: column(step.groups, name) for name in ("format", "outcome", "length")}
    terms |= {name: step.weighted_term(name) for name in PROCESS_TERMS} | dict(step.custom)
    tau = Curriculum(**step.config["reward"]["curriculum"])(step.number)
    rewards = combine(terms, {**step.weights, **step.custom_weights}, tau)
    return [step.level(worst_unless(terms["format"] == 1, rewards))]


RESCORING = Rescoring(_levels, WEIGHTED, taken=WEIGHTED)
