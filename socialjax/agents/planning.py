"""The two-level agent: it thinks and picks a strategy, and then responds from the strategy alone."""

import dataclasses
import functools
from collections.abc import Mapping

from socialjax.agents.players import ModelPlayer, Views, fit_prompt
from socialjax.agents.seats import Seat
from socialjax.data.episodes import Turn
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.requests import Completion
from socialjax.envs.plans import INSTRUCTION, Plan, read_plan, read_response, write_response, write_stem
from socialjax.envs.views import View
from socialjax.runtime import thinking

_SLACK = 16  # tokens by which a strategy may grow when it is tokenised anew


def _after_own_thinking(text: str) -> str:
    """A model may think in markers of its own before it turns to ours."""
    first = next(iter(thinking.blocks(text := text.strip())), None)
    return text[first.end :] if first and first.start == 0 and first.has_opening and first.kind != "think" else text


@dataclasses.dataclass(frozen=True)
class PlanningPlayer(ModelPlayer):
    """Two generations a turn. The second has the strategy in its prompt, and not the thinking."""

    plan_tokens: int = dataclasses.field(kw_only=True)

    @property
    def planner(self) -> SamplerSettings:
        return dataclasses.replace(self.sampler, max_new_tokens=self.plan_tokens)

    @functools.cached_property
    def responder(self) -> SamplerSettings:
        """The tags come on top of a turn's limit."""
        tags = len(self.policy.chat.reply(write_response(""))) + 2  # at their seams, words may be split otherwise
        return dataclasses.replace(self.sampler, max_new_tokens=self.sampler.max_new_tokens + tags)

    def prompt(self, view: View) -> tuple[list[int], int] | None:
        view = dataclasses.replace(view, briefing=f"{view.briefing}\n{INSTRUCTION}")
        new_tokens = self.plan_tokens + _SLACK + self.responder.max_new_tokens
        return fit_prompt(self.policy, view, new_tokens, self.max_prompt_tokens, direct=bool(self.opened))

    def plan_of(self, completion: Completion) -> Plan | None:
        text = _after_own_thinking(self.policy.chat.decode(completion.tokens))
        plan = None if completion.truncated else read_plan(text)
        return plan if plan and len(self.stem(plan.strategy)) <= self.plan_tokens + _SLACK else None

    def stem(self, strategy: str) -> list[int]:
        return self.policy.chat.encode(write_stem(strategy))

    def read(self, view: View, completion: Completion) -> Turn:
        """A malformed response passes nothing on, since it may hold the strategy."""
        text = self.policy.chat.decode(completion.tokens)
        if completion.truncated or not (response := read_response(_after_own_thinking(text))):
            return Turn(view.seat, "none", private=text, malformed=True, truncated=completion.truncated)
        return view.read_turn(response)

    def _write(self, seat: Seat, prompts: Mapping[int, list[int]], views: Views) -> dict[int, Turn]:
        chat, identities = self.policy.chat, {row: (*views[row].identity, "plan") for row in prompts}
        written = seat.generate(prompts, identities, self.planner)
        plans = {row: plan for row, completion in written.items() if (plan := self.plan_of(completion))}
        execution = {row: prompts[row] + self.stem(plan.strategy) for row, plan in plans.items()}
        identities = {row: views[row].identity for row in plans}
        responded = seat.generate(execution, identities, self.responder)
        responses = {row: self.read(views[row], completion) for row, completion in responded.items()}
        turns = {}
        for row, completion in written.items():
            turn = responses.get(row, Turn(views[row].seat, "none", malformed=True, truncated=completion.truncated))
            turns[row] = dataclasses.replace(turn, private=chat.decode(completion.tokens).strip() + turn.private)
        return turns
