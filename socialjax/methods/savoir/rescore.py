"""SAVOIR's reward from the terms that were stored. The weights of its utility lie behind the reward model."""

import numpy as np

from socialjax.methods.savoir.utility import OWN_SCORES
from socialjax.stages.rescoring import Level, Rescoring, StoredStep
from socialjax.training.custom_rewards import worst_unless
from socialjax.training.stored_rollouts import column


def _levels(step: StoredStep) -> list[Level]:
    valid = column(step.groups, "format") == 1
    return [step.level(worst_unless(valid, column(step.groups, "credit") + np.where(valid, step.bonus, 0)))]


RESCORING = Rescoring(_levels, weights=(), taken=OWN_SCORES, credited=True)
