"""Social-R1's rollout: draw questions, sample a group of replies to each, and score them."""

import dataclasses
import logging
import statistics
from collections.abc import Mapping, Sequence

from socialjax.data.questions import Question
from socialjax.evaluation.answers import read_reply
from socialjax.methods.social_r1.rewards import Sample, Term, combine, score_terms
from socialjax.methods.social_r1.settings import Settings
from socialjax.model.chat import Chat
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.metrics import Stopwatch
from socialjax.sampling.generate import Completion, generate
from socialjax.training.grpo import Group
from socialjax.training.stage import draw

log = logging.getLogger(__name__)


@dataclasses.dataclass
class QuestionRollout:
    questions: Sequence[Question]
    settings: Settings
    terms: Mapping[str, Term]
    seed: int
    _warned: bool = False

    def __call__(self, policy: Policy, step: int, round_: int, stopwatch: Stopwatch) -> list[Group]:
        settings, chat, size = self.settings, policy.chat, self.settings.grpo.group_size
        questions = self._draw(step, round_)
        with stopwatch("sample"):
            prompts = [chat.prompt(settings.prompting.messages(question)) for question in questions]
            identities = [(self.seed, "grpo", step, round_, item) for item in range(len(questions))]
            groups = generate(
                policy.model, policy.variables, prompts, identities, settings.sampler, chat.end_ids, group_size=size
            )
        with stopwatch("reward"):
            samples = self.read(chat, questions, groups)
            terms = score_terms(samples, settings.window, self.terms)
            rewards = combine(terms, settings.weights, settings.curriculum(step)).reshape(-1, size)
        self._check_length(statistics.median(len(sample.tokens) for sample in samples))
        return [
            Group(question.id, prompt, group, rewards[row], {k: v.reshape(-1, size)[row] for k, v in terms.items()})
            for row, (question, prompt, group) in enumerate(zip(questions, prompts, groups, strict=True))
        ]

    def read(self, chat: Chat, questions: Sequence[Question], groups: Sequence[Sequence[Completion]]) -> list[Sample]:
        prompting, samples = self.settings.prompting, []
        opening = prompting.opening(chat)
        for question, group in zip(questions, groups, strict=True):
            for completion in group:
                text = opening + chat.decode(completion.tokens)
                read = read_reply(text, question.options, prompting.tag)
                samples.append(Sample(question, text, completion.tokens, read.reasoning, read.choice, read.well_formed))
        return samples

    def check_prompts(self, chat: Chat, max_tokens: int) -> None:
        """Meets every question that the run will draw now, rather than hours in."""
        grpo = self.settings.grpo
        draws = (self._draw(step + 1, round_) for step in range(grpo.steps) for round_ in range(grpo.rounds))
        for question in {question.id: question for questions in draws for question in questions}.values():
            if (length := len(chat.prompt(self.settings.prompting.messages(question)))) > max_tokens:
                raise UserError(
                    f"Question {question.id} makes a prompt of {length} tokens, and a story is never cut. "
                    f"Raise data.max_prompt_tokens from {max_tokens}, or remove the question."
                )

    def _draw(self, step: int, round_: int) -> list[Question]:
        return draw(self.questions, self.settings.grpo.prompts, step, self.seed, "grpo", round_)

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
