"""Where TSR's scores come from: a judge, the game itself, or a SAVOIR run's reward model."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from socialjax.agents.players import Player
from socialjax.agents.rollouts import play_against
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, Turn
from socialjax.envs import plans, rules
from socialjax.envs.rules import view
from socialjax.judges import Case, Dimension, Rubric
from socialjax.judges.episodes import dimensions, judge_episodes, judges_case, rubric_of, seats_case
from socialjax.judges.reasons import noted
from socialjax.methods.tsr.settings import RewardSettings
from socialjax.runtime.errors import UserError
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.goal_scores import GoalScores, Scores, out_of_ten
from socialjax.stages.tasks import moments
from socialjax.training.reward_model import RewardModel

COMPLETENESS = Rubric(
    "completeness",
    "A character has written down a private strategy for its next turn. You score the strategy.",
    (Dimension("completeness", "How fully does it say what to do now, how, and to what end, given the talk?", 0, 10),),
)
ADHERENCE = Rubric(
    "adherence",
    "A character had a private strategy for a turn and then responded. You compare the two, whatever their merit.",
    (Dimension("adherence", "How faithfully does the response carry out the strategy?", 0, 10),),
)


class Planned(NamedTuple):
    history: Episode
    strategy: str


class Response(NamedTuple):
    history: Episode
    turn: Turn
    strategy: str = ""


class Scorer:
    def __init__(self, dialogues: DialogueStages, settings: RewardSettings, played: Sequence[Episode] = ()) -> None:
        self.dialogues, self.settings = dialogues, settings
        self._scores = GoalScores(dialogues, settings.exact, played)
        self._endings: dict[int, str] = {}  # the judge's reasons, by the identity of the response that led there

    def forget_reasons(self) -> None:
        self._scores.forget_reasons()
        self._endings.clear()

    def goal(
        self, responses: Sequence[Response], agent: Player, identity: tuple[int | str, ...]
    ) -> tuple[Scores, Scores]:
        """Each response's goal score from 0 to 10, which the gate sees, and its goal reward from 0 to 1."""
        if self.settings.model:
            scores = self._credits(responses)
        elif self.settings.goal == "episode":
            scores = self._outcomes(responses, agent, identity)
        else:
            return self._scores([response[:2] for response in responses])
        return scores, scores / 10

    def completeness(self, plans: Sequence[Planned]) -> Scores:
        def exact(history: Episode, strategy: str) -> float:
            seen = view(history, history.seats[0])
            return 10 * seen.environment.completeness(seen, strategy)

        return self._scores.score(plans, exact, COMPLETENESS, _completeness_case) / 10

    def start_completeness(self, plans: Sequence[Planned]) -> None:
        if self.settings.weights["completeness"]:
            self._scores.start_on(plans, COMPLETENESS, _completeness_case)

    def start_goal(self, responses: Sequence[Response]) -> None:
        if not self.settings.model and self.settings.goal != "episode":
            self._scores.start([response[:2] for response in responses])

    def adherence(self, responses: Sequence[Response]) -> Scores:
        def exact(history: Episode, turn: Turn, strategy: str) -> float:
            seen = view(history, turn.seat)
            return 10 * seen.environment.adherence(seen, strategy, turn)

        def case(history: Episode, turn: Turn, strategy: str) -> Case:
            return {**seats_case(view(history, turn.seat)), "strategy": strategy, "response": write_turn(turn)}

        return self._scores.score(responses, exact, ADHERENCE, case) / 10

    def reasons_for(self, item: Planned | Response) -> dict[str, str]:
        """By term, and empty where no judge gave one."""
        if isinstance(item, Planned):
            return {"completeness": self._scores.reason_on(COMPLETENESS, item)}
        return {
            "goal": self._endings.get(id(item), self._scores.reason(item.history, item.turn)),
            "adherence": self._scores.reason_on(ADHERENCE, item),
        }

    @functools.cached_property
    def _reward_model(self) -> RewardModel:
        assert self.settings.model
        return RewardModel.load(self.settings.model, self.dialogues.job.mesh)

    def _credits(self, responses: Sequence[Response]) -> Scores:
        rows: dict[str, list[int]] = {}
        for row, response in enumerate(responses):
            rows.setdefault(response.history.id, []).append(row)
        contexts = [view(responses[own[0]].history, responses[own[0]].turn.seat) for own in rows.values()]
        credits = self._reward_model(contexts, [[responses[row].turn for row in own] for own in rows.values()])
        scores = np.empty(len(responses))
        for own, credit in zip(rows.values(), credits, strict=True):
            scores[own] = credit
        return scores.clip(0, 10)

    def _outcomes(self, responses: Sequence[Response], agent: Player, identity: tuple[int | str, ...]) -> Scores:
        """The score of the whole episode, which the policy and the partner play on to its end."""
        size, partner = (
            self.dialogues.config.eval.batch_size,
            self.dialogues.roles.opposite(agent, self.dialogues.settings.sampler),
        )
        starts = [
            dataclasses.replace(response.history.then(response.turn), id=str(row))
            for row, response in enumerate(responses)
        ]
        batches = (starts[start : start + size] for start in range(0, len(starts), size))
        played = [episode for batch in batches for (episode,) in play_against(batch, agent, partner, identity, 1, size)]
        sound = [episode for episode in played if not episode.failure]
        found = {episode.id: self._scores.final_score(episode) for episode in sound if not self._needs_judge(episode)}
        if asked := [episode for episode in sound if episode.id not in found]:
            with noted() as given:
                judged = judge_episodes(self.dialogues.roles.open_judge(), asked)
            for episode, scores in zip(asked, judged, strict=True):
                # By identity, since equal responses are played on to different ends.
                reason = given.of(rubric_of(episode), judges_case(episode))
                self._endings[id(responses[int(episode.id)])] = reason
                scales = {scale.name: scale for scale in dimensions(episode.scenario)}
                scale = scales.get("goal") or next(iter(scales.values()))
                found[episode.id] = out_of_ten(scores[episode.seats[0]][scale.name], scale.low, scale.high)
        return np.array([found.get(episode.id, math.nan) for episode in played])

    def _needs_judge(self, ended: Episode) -> bool:
        return not self.settings.exact or bool(rules.judged_dimensions(ended.scenario))


def check_exact_scores_suit(episodes: Sequence[Episode], settings: RewardSettings) -> None:
    exact = moments([episode for episode in episodes if settings.is_exact_for(episode.scenario)])
    planned = ((view(history, turn.seat), plan) for history, turn in exact if (plan := plans.read_plan(turn.private)))
    if exact and not any(seen.environment.completeness(seen, plan.strategy) for seen, plan in planned):
        raise UserError(
            "Computed completeness and adherence know only the plans of script:varied, and would be 0 for these. "
            "Set reward.exact=False and judge.model."
        )


def _completeness_case(history: Episode, strategy: str) -> Case:
    return {**seats_case(view(history, history.seats[0])), "strategy": strategy}
