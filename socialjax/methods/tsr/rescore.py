"""TSR's rewards from the terms that were stored. The gate stays as it was, since it sees only the goal scores."""

import numpy as np

from socialjax.envs.rules import POINTS
from socialjax.methods.tsr import rewards
from socialjax.methods.tsr.settings import OWN_REWARDS, WEIGHTED
from socialjax.stages.rescoring import Level, Rescoring, StoredStep
from socialjax.training.custom_rewards import worst_unless
from socialjax.training.stored_rollouts import column


def _levels(step: StoredStep) -> list[Level]:
    branches, weights = [branch for group in step.groups for branch in group.branches], step.weights
    format_, goal, repetition = (column(branches or step.groups, name) for name in ("format", "goal", "repetition"))
    valid, novelty = format_ == 1, (1 - repetition) ** weights["repetition"]
    bonus = np.where(valid, step.bonus, 0)
    if not branches:
        return [step.level(worst_unless(valid, goal * novelty + bonus))]

    settings, gate = step.config["reward"], column(branches, "gate/goal")[:, 0] == 1
    share = rewards.goal_share(gate, settings["response"], settings["mix"])
    earned = np.asarray(rewards.response_reward(goal, column(branches, "adherence"), share, novelty))
    responses = np.where(np.isnan(format_), np.nan, worst_unless(valid, earned + bonus.astype(earned.dtype)))

    planned, shape = column(step.groups, "plan_format") == 1, (len(step.groups), -1, valid.shape[1])
    completeness = np.where(planned & bool(weights["completeness"]), step.weighted_term("completeness"), 0)
    towards_goal = rewards.towards_goal(valid.reshape(shape), (goal + bonus).reshape(shape))
    found = rewards.two_level_advantages(
        responses.reshape(shape), towards_goal, completeness, weights["completeness"], weights["goal"], step.normalizes
    )
    return [
        Level("plans", step.groups, np.asarray(found.plan_rewards), np.asarray(found.plan_advantages)),
        Level("responses", branches, responses, np.asarray(found.response_advantages).reshape(valid.shape)),
    ]


RESCORING = Rescoring(_levels, WEIGHTED, taken=(POINTS, *OWN_REWARDS))
