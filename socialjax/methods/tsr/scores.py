"""Where TSR's scores come from: a judge, the game itself, or a SAVOIR run's reward model."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np
from jaxtyping import Float

from socialjax.agents.players import FunctionPlayer, Player
from socialjax.agents.rollouts import play_against
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, Turn
from socialjax.envs import plans, rules
from socialjax.envs.rules import view
from socialjax.judges import Case, Dimension, Rubric, ServerJudge
from socialjax.judges.episodes import dimensions, judge_episodes, judges_case, rubric_of, seats_case
from socialjax.judges.reasons import noted
from socialjax.methods.tsr.rewards import goal_reward
from socialjax.methods.tsr.settings import RewardSettings
from socialjax.runtime.errors import UserError
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.tasks import moments
from socialjax.training.reward_model import RewardModel

Scores = Float[np.ndarray, "item"]  # NaN where scoring failed
Item = TypeVar("Item", bound=tuple)

_CONTINUATIONS = 3  # against each partner

PROGRESS = Rubric(
    "progress",
    "You follow a conversation that may not be over, and score one character's prospects.",
    (Dimension("goal", "How near is the scored character to its goal, from 0 (nowhere) to 10 (reached)?", 0, 10),),
)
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


@dataclasses.dataclass(frozen=True)
class Scorer:
    dialogues: DialogueStages
    settings: RewardSettings
    played: Sequence[Episode] = ()  # whose points give the scale, for a game that does not say it
    reasons: dict[tuple, str] = dataclasses.field(default_factory=dict)  # the judge's, by rubric and item

    def goal(
        self, responses: Sequence[Response], agent: Player, identity: tuple[int | str, ...]
    ) -> tuple[Scores, Scores]:
        """Each response's goal score from 0 to 10, which the gate sees, and its goal reward from 0 to 1."""
        if self.settings.model:
            scores = self._credits(responses)
        elif self.settings.goal == "episode":
            scores = self._outcomes(responses, agent, identity)
        else:
            before, after = np.split(self._score(_states(responses), self._prospects, PROGRESS, _progress_case), 2)
            return after, np.asarray(goal_reward(before, after))
        return scores, scores / 10

    def completeness(self, plans: Sequence[Planned]) -> Scores:
        def exact(history: Episode, strategy: str) -> float:
            seen = view(history, history.seats[0])
            return 10 * seen.environment.completeness(seen, strategy)

        return self._score(plans, exact, COMPLETENESS, _completeness_case) / 10

    def start_completeness(self, plans: Sequence[Planned]) -> None:
        """A served judge gets these while the policy still samples."""
        if self.settings.weights["completeness"]:
            self._start(plans, COMPLETENESS, _completeness_case)

    def start_goal(self, responses: Sequence[Response]) -> None:
        if not self.settings.model and self.settings.goal != "episode":
            self._start(_states(responses), PROGRESS, _progress_case)

    def _start(self, items: Sequence[Item], rubric: Rubric, case: Callable[..., Case]) -> None:
        judged = [item for item in items if not self.settings.is_exact_for(item[0].scenario)]
        if judged and self.dialogues.config.judge.url:
            cast(ServerJudge, self.dialogues.roles.open_judge()).start(rubric, [case(*item) for item in judged])

    def adherence(self, responses: Sequence[Response]) -> Scores:
        def exact(history: Episode, turn: Turn, strategy: str) -> float:
            seen = view(history, turn.seat)
            return 10 * seen.environment.adherence(seen, strategy, turn)

        def case(history: Episode, turn: Turn, strategy: str) -> Case:
            return {**seats_case(view(history, turn.seat)), "strategy": strategy, "response": write_turn(turn)}

        return self._score(responses, exact, ADHERENCE, case) / 10

    def reasons_for(self, item: Planned | Response) -> dict[str, str]:
        """By term, and empty where no judge gave one."""
        if isinstance(item, Planned):
            return {"completeness": self.reasons.get((COMPLETENESS.name, *_key(item)), "")}
        progress = self.reasons.get((PROGRESS.name, *_key((item.history.then(item.turn),))), "")
        return {
            "goal": self.reasons.get((PROGRESS.name, id(item)), progress),
            "adherence": self.reasons.get((ADHERENCE.name, *_key(item)), ""),
        }

    def _score(
        self, items: Sequence[Item], exact: Callable[..., float], rubric: Rubric, case: Callable[..., Case]
    ) -> Scores:
        """Each item is a history and what else the two functions take. Equal items are scored once."""
        keys = list(map(_key, items))
        unique = dict(zip(keys, items, strict=True))
        found = {key: exact(*item) for key, item in unique.items() if self.settings.is_exact_for(item[0].scenario)}
        if asked := [key for key in unique if key not in found]:
            cases = {key: case(*unique[key]) for key in asked}
            with noted() as given:
                judged = self.dialogues.roles.open_judge().score(rubric, list(cases.values()))
            self.reasons.update({(rubric.name, *key): given.of(rubric, case) for key, case in cases.items()})
            found |= dict(zip(asked, judged[:, 0].tolist(), strict=True))
        return np.array([found[key] for key in keys], float)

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
        found = {episode.id: self._final_score(episode) for episode in sound if not self._needs_judge(episode)}
        if asked := [episode for episode in sound if episode.id not in found]:
            with noted() as given:
                judged = judge_episodes(self.dialogues.roles.open_judge(), asked)
            for episode, scores in zip(asked, judged, strict=True):
                # By identity, since equal responses are played on to different ends.
                reason = given.of(rubric_of(episode), judges_case(episode))
                self.reasons[PROGRESS.name, id(responses[int(episode.id)])] = reason
                scales = {scale.name: scale for scale in dimensions(episode.scenario)}
                scale = scales.get("goal") or next(iter(scales.values()))
                found[episode.id] = _out_of_ten(scores[episode.seats[0]][scale.name], scale.low, scale.high)
        return np.array([found.get(episode.id, math.nan) for episode in played])

    def _needs_judge(self, ended: Episode) -> bool:
        return not self.settings.exact or bool(rules.judged_dimensions(ended.scenario))

    def _prospects(self, history: Episode) -> float:
        """The mean final score if the varied script took over, against each of the game's partners in turn.

        A skilled script would mend any stalling, and so make it free. All responses in a context meet the same draws.
        """
        scripts, agent, endings = (
            rules.environment_of(history.scenario).all_scripts(),
            FunctionPlayer.script("varied"),
            [],
        )
        for name in [name for name in scripts if name not in ("varied", "mixed")] or list(scripts)[-1:]:
            endings += play_against([history], agent, FunctionPlayer.script(name), (name,), _CONTINUATIONS)[0]
        return sum(map(self._final_score, endings)) / len(endings)

    def _final_score(self, episode: Episode) -> float:
        if episode.failure:
            return math.nan
        (seat,) = episode.seats
        known = rules.environment_of(episode.scenario).point_range(rules.state_of(episode), seat)
        return _out_of_ten(rules.computed_scores(episode)[seat][rules.POINTS], *(known or self._seen_range))

    @functools.cached_property
    def _seen_range(self) -> tuple[float, float]:
        scores = [seat.get(rules.POINTS) for episode in self.played for seat in rules.computed_scores(episode)]
        if len(points := {value for value in scores if value is not None}) < 2:
            raise UserError(
                "All of the policy's games so far gave the same points, so their scale is unknown. "
                "Give the environment a method `point_range`, or raise planning.contexts."
            )
        return min(points), max(points)


def _key(item: tuple) -> tuple:
    return item[0].id, item[0].turns, *item[1:]


def _out_of_ten(value: float | None, low: float, high: float) -> float:
    if value is None:
        return math.nan
    return min(max(10 * (value - low) / (high - low), 0), 10) if high > low else 0


def check_exact_scores_suit(episodes: Sequence[Episode], settings: RewardSettings) -> None:
    exact = moments([episode for episode in episodes if settings.is_exact_for(episode.scenario)])
    planned = ((view(history, turn.seat), plan) for history, turn in exact if (plan := plans.read_plan(turn.private)))
    if exact and not any(seen.environment.completeness(seen, plan.strategy) for seen, plan in planned):
        raise UserError(
            "Computed completeness and adherence know only the plans of script:varied, and would be 0 for these. "
            "Set reward.exact=False and judge.model."
        )


def _states(responses: Sequence[Response]) -> list[tuple[Episode]]:
    """Before each response, and then after each."""
    before = [(response.history,) for response in responses]
    return before + [(response.history.then(response.turn),) for response in responses]


def _completeness_case(history: Episode, strategy: str) -> Case:
    return {**seats_case(view(history, history.seats[0])), "strategy": strategy}


def _progress_case(history: Episode) -> Case:
    return {**judges_case(history), "scored_character": str(history.seats[0] + 1)}
