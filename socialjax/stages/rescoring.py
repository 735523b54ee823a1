"""What a method tells `socialjax rescore`: how its rewards follow from the terms that its rollouts store."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from socialjax.rl.advantages import group_advantages
from socialjax.runtime.errors import UserError
from socialjax.training.stored_rollouts import StoredGroup, column

PerSample = Float[np.ndarray, "group sample"]


class Level(NamedTuple):
    """The groups of one step at one depth."""

    name: str
    groups: Sequence[StoredGroup]
    rewards: PerSample
    advantages: PerSample


@dataclasses.dataclass(frozen=True)
class StoredStep:
    number: int
    groups: Sequence[StoredGroup]
    config: Mapping[str, Any]  # of the run, with the weights to score by
    custom: Mapping[str, PerSample]  # the user's terms, for the deepest groups
    custom_weights: Mapping[str, float]

    @property
    def weights(self) -> Mapping[str, float]:
        return self.config["reward"]["weights"]

    @property
    def normalizes(self) -> bool:
        return self.config["grpo"]["variant"] != "dr_grpo"

    @property
    def bonus(self) -> PerSample | int:
        return sum(weight * self.custom[name] for name, weight in self.custom_weights.items() if weight)

    def weighted_term(self, name: str) -> PerSample:
        """One that training scores only if it has a weight."""
        if self.weights[name] and name not in self.groups[0].context:
            raise UserError(
                f"The run never scored {name}, since its weight was 0. Only training with that weight can score it."
            )
        return column(self.groups, name)

    def level(self, rewards: PerSample) -> Level:
        advantages = np.asarray(group_advantages(rewards, normalize=self.normalizes))
        return Level("samples", self.groups, rewards, advantages)


class Rescoring(NamedTuple):
    levels: Callable[[StoredStep], list[Level]]
    weights: Sequence[str]  # the method's own that may change
    taken: Sequence[str]  # names that a user's reward may not have
    credited: bool = False  # a reward without `step` goes through a reward model, and not into the rollouts
