"""Social-R1's rollout: draw questions, sample a group of replies to each, and score them."""

import dataclasses
import logging
import statistics
from collections.abc import Mapping

from socialjax.methods.social_r1.rewards import Term, combine, score_terms
from socialjax.methods.social_r1.settings import Settings
from socialjax.model.policy import Policy
from socialjax.runtime.metrics import Stopwatch
from socialjax.stages import Group, QuestionStages
from socialjax.training.custom_rewards import worst_unless
from socialjax.training.groups import as_groups

log = logging.getLogger(__name__)


@dataclasses.dataclass
class QuestionRollout:
    questions: QuestionStages
    settings: Settings
    terms: Mapping[str, Term]
    _warned: bool = False

    def __call__(self, policy: Policy, step: int, round_: int, stopwatch: Stopwatch) -> list[Group]:
        settings, size = self.settings, self.settings.grpo.group_size
        with stopwatch("sample"):
            groups = self.questions.sample(policy, step, round_)
        samples = [sample for group in groups for sample in group.samples]
        with stopwatch("reward"):
            terms = score_terms(samples, settings.window, self.terms, settings.custom, step)
            rewards = combine(terms, {**settings.weights, **settings.custom.weights}, settings.curriculum(step))
        self._check_length(statistics.median(len(sample.tokens) for sample in samples))
        terms = {name: values.reshape(-1, size) for name, values in terms.items()}
        return as_groups(groups, worst_unless(terms["format"] == 1, rewards.reshape(-1, size)), terms)

    def _check_length(self, median: float) -> None:
        window = self.settings.window
        if self.settings.weights["length"] and window.distance(median) and not self._warned:
            self._warned = True
            log.warning(
                "The median reply has %d tokens, outside the length reward's window of %d to %d. "
                "If such replies are sound, set reward.length.min_tokens and reward.length.max_tokens to fit.",
                median,
                window.min_tokens,
                window.max_tokens,
            )
