"""The `reward` section of a TSR config as typed settings, and the check of its `planning` section."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from socialjax.data.episodes import Scenario
from socialjax.runtime.errors import UserError, require_at_least, require_one_of
from socialjax.runtime.paths import AnyPath
from socialjax.stages.goal_scores import is_computable
from socialjax.training import reward_model
from socialjax.training.custom_rewards import UNNAMED, CustomRewards, check_weights

WEIGHTED = ("completeness", "goal", "repetition")
OWN_REWARDS = (*WEIGHTED, "plan_goal", "plan_format", "missing_goal_scores")


@dataclasses.dataclass(frozen=True)
class RewardSettings:
    weights: Mapping[str, float]
    response: str
    threshold: float
    mix: float
    goal: str
    exact: bool
    spare_moves: bool  # whether the wording that a game fixes is left out of the repetition
    model: AnyPath | None  # the SAVOIR run whose reward model gives the goal reward

    @classmethod
    def from_config(cls, config: ConfigDict, custom: CustomRewards) -> "RewardSettings":
        fields: dict[str, Any] = {field.name: config.reward.to_dict()[field.name] for field in dataclasses.fields(cls)}
        check_weights(fields["weights"], [*WEIGHTED, UNNAMED, *custom.functions])
        require_one_of(("gate", "goal", "adherence", "mix"), "reward.response", fields["response"])
        require_one_of(("progress", "episode"), "reward.goal", fields["goal"])
        require_at_least(0, "reward.weights.", **{name: fields["weights"][name] for name in WEIGHTED})
        require_at_least(0, "reward.", threshold=fields["threshold"])
        if not 0 <= fields["mix"] <= 1:
            raise UserError(f"reward.mix is {fields['mix']}. It is the goal reward's share, from 0 to 1.")
        if fields["model"] and fields["goal"] != "progress":
            raise UserError("reward.model and reward.goal both replace the goal reward. Set only one of them.")
        if not config.planning.enabled and fields["response"] in ("adherence", "mix"):
            raise UserError("Without planning there is no strategy to adhere to. Set reward.response=goal.")
        if not (fields["exact"] or config.judge.model):
            raise UserError("With reward.exact=False a judge gives the scores. Set judge.model.")
        fields["model"] = reward_model.saved_in(fields["model"]) if fields["model"] else None
        return cls(**fields)

    def is_exact_for(self, scenario: Scenario) -> bool:
        """Whether the game's own scripts and points stand in for a judge."""
        return self.exact and is_computable(scenario)


def check_planning(config: ConfigDict) -> None:
    planning = config.planning
    require_at_least(1, "planning.", contexts=planning.contexts, max_new_tokens=planning.max_new_tokens)
    require_at_least(2, "planning.", responses=planning.responses)
    if planning.enabled and config.model.thinking:
        raise UserError("The plan has a <think> block of its own. Set model.thinking=False.")
