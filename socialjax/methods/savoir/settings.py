"""The `credit` and `reward` sections of a SAVOIR config as typed settings. Building them checks them."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from socialjax.data.episodes import Episode
from socialjax.envs import rules
from socialjax.methods.savoir.histories import utterances
from socialjax.methods.savoir.utility import Utility
from socialjax.runtime.errors import UserError, require_at_least, require_one_of
from socialjax.shapley import estimators
from socialjax.training.custom_rewards import CustomRewards

METHODS = ("savoir", "expected_utility", "shapley", "uniform", "direct")


@dataclasses.dataclass(frozen=True)
class CreditSettings:
    utility: Utility
    method: str
    estimator: str
    budget: int | None  # coalitions for each side; None is the paper's
    rollouts: int
    rescale: str
    batch_size: int
    max_failed: float  # the share of sides without credits that training puts up with

    @classmethod
    def from_config(cls, config: ConfigDict, rewards: CustomRewards) -> "CreditSettings":
        fields = config.credit.to_dict()
        require_one_of(METHODS, "credit.method", fields["method"])
        require_one_of(estimators.ESTIMATORS, "credit.estimator", fields["estimator"])
        require_one_of(("dialogue", "data"), "credit.rescale", fields["rescale"])
        counts = {name: fields[name] for name in ("episodes", "budget", "rollouts", "batch_size")}
        require_at_least(1, "credit.", **{name: count for name, count in counts.items() if count is not None})
        if fields["method"] == "direct" and not config.judge.model:
            raise UserError("credit.method=direct has a judge rate each utterance. Set judge.model.")
        require_at_least(0, "credit.", max_failed=fields["max_failed"])
        del fields["episodes"]
        return cls(Utility(config.reward.weights.to_dict(), rewards), **fields)

    def check(self, episodes: Sequence[Episode]) -> None:
        self.utility.check(episodes)
        for episode in {
            episode.scenario.env_class: episode for episode in episodes if self.method == "shapley"
        }.values():
            if episode.scenario.env_class and None in rules.computed_scores(episode.until(0))[0].values():
                raise UserError(
                    "credit.method=shapley scores games that have not ended, and this one gives them no points. "
                    "Use credit.method=savoir."
                )
        most = max(len(utterances(episode, seat)) for episode in episodes for seat in episode.seats)
        if most and self.method in ("savoir", "shapley"):
            budget = self.budget or estimators.paper_budget(most)
            try:
                estimators.check_budget(most, budget, self.estimator)
            except UserError as error:
                raise UserError(
                    f"credit.budget is {budget}, and a side has {most} utterances, each a player: {error} "
                    "data.max_turns shortens the episodes."
                ) from None

    @property
    def futures(self) -> int:
        return self.rollouts if self.method in ("savoir", "expected_utility") else 0
