"""One step's stored groups under a reward."""

from collections.abc import Mapping, Sequence

import numpy as np

from socialjax.envs import outside
from socialjax.report.rescore.changes import Reward
from socialjax.runtime.errors import UserError
from socialjax.stages import sample_records
from socialjax.stages.rescoring import Level, PerSample, Rescoring, StoredStep
from socialjax.stages.roles import for_reward
from socialjax.training.stored_rollouts import Line, StoredGroup, column


def score(step: int, groups: Sequence[StoredGroup], reward: Reward, rescoring: Rescoring) -> list[Level]:
    leaves = [(root.context, leaf) for root in groups for leaf in root.branches or [root]]
    shapes = {
        (len(root.samples), len(root.branches), len(leaf.samples))
        for root in groups
        for leaf in root.branches or [root]
    }
    if len(shapes) != 1:
        raise UserError(f"The groups of step {step} are not whole. Restore its file, or leave it out with --steps.")
    terms: Mapping[str, PerSample]
    if reward.custom is None:
        terms = {name: column([leaf for _, leaf in leaves], name) for name in reward.custom_weights}
    else:
        valid = column([leaf for _, leaf in leaves], "format") == 1
        terms = {name: np.full(valid.shape, np.nan) for name in reward.custom_weights}
        cases = [case for context, leaf in leaves if terms for case in _cases(context, leaf, reward)]
        for name, values in reward.custom(cases, step).items():
            terms[name][valid] = values
    return rescoring.levels(StoredStep(step, groups, reward.config, terms, reward.custom_weights))


def _cases(context: Line, group: StoredGroup, reward: Reward) -> list[tuple]:
    """The arguments that training would have given a function, for each valid sample."""
    lines = [line for line in group.samples if line["format"] == 1]
    if "question" in context:
        return [(sample_records.read_reply(context, line, reward.config["prompt"]["tag"]),) for line in lines]
    if "history" not in context:
        raise UserError(
            "These rollouts are from a version that stored no questions or histories, so no function can score them. "
            "Change only weights, or name later steps with --steps."
        )
    if (game := context["history"]["scenario"].get("env_class")) and not outside.is_loaded(game):
        raise UserError(
            f"A reward is told how the game {game.partition('@')[0][:80]} ended, which takes its code as it was in "
            "training. Name that with --env=env:FILE.py:CLASS or --env=textarena:NAME."
        )
    return [(for_reward(episode), episode.turns[-1].seat) for episode in sample_records.read_episodes(context, lines)]
