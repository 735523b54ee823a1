"""How near a seat is to its goal before and after a turn, by a judge or by the game's own scripts and points.

The computed score is the mean final score, on a scale of 0 to 10, if the script `varied` took over from there.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play_against
from socialjax.data.episodes import Episode, Scenario, Turn
from socialjax.envs import rules
from socialjax.judges import Case, Dimension, Rubric, ServerJudge
from socialjax.judges.episodes import judges_case
from socialjax.judges.reasons import noted
from socialjax.plan.costs import Cost
from socialjax.runtime.errors import UserError
from socialjax.stages.dialogues import DialogueStages

Scores = Float[np.ndarray, "item"]  # NaN where scoring failed
Step = tuple[Episode, Turn]  # a history, and a turn that might follow
Item = TypeVar("Item", bound=tuple)

_CONTINUATIONS = 3  # against each partner

PROGRESS = Rubric(
    "progress",
    "You follow a conversation that may not be over, and score one character's prospects.",
    (Dimension("goal", "How near is the scored character to its goal, from 0 (nowhere) to 10 (reached)?", 0, 10),),
)


@jax.jit
def goal_reward(before: Float[ArrayLike, "..."], after: Float[ArrayLike, "..."]) -> Float[Array, "..."]:
    """(g + 1) / 2, where g is the change in a score from 0 to 10 over the room that there was in its direction."""
    change = jnp.asarray(after, jnp.float32) - before
    room = jnp.where(change > 0, 10 - jnp.asarray(before), before)
    return (jnp.where(change == 0, 0, change / room) + 1) / 2


def is_computable(scenario: Scenario) -> bool:
    """Whether the game's own scripts and points can stand in for a judge."""
    return "varied" in rules.environment_of(scenario).all_scripts() and not rules.judged_dimensions(scenario)


class GoalScores:
    """Without `exact`, a judge scores every game. The points of `played` are the scale of a game that states none."""

    def __init__(self, dialogues: DialogueStages, exact: bool = True, played: Sequence[Episode] = ()) -> None:
        self._dialogues, self._exact, self._played = dialogues, exact, played
        self._reasons: dict[tuple, str] = {}  # the judge's, by rubric and item

    def __call__(self, steps: Sequence[Step]) -> tuple[Scores, Scores]:
        """The goal score after each turn, from 0 to 10, and its goal reward, from 0 to 1."""
        self.forget_reasons()  # of the last rollout
        before, after = np.split(self.score(_states(steps), self.prospects, PROGRESS, _progress_case), 2)
        return after, np.asarray(goal_reward(before, after))

    def reason(self, history: Episode, turn: Turn) -> str:
        """The judge's for the score after that turn, or the empty text."""
        return self.reason_on(PROGRESS, (history.then(turn),))

    def check(self) -> None:
        """Refuses a run that needs a judge and has none."""
        dialogues = self._dialogues
        if not (dialogues.roles.judge or all(self.is_exact_for(task.scenario) for task in dialogues.tasks.train)):
            raise UserError(
                f"A judge must score the progress in {dialogues.config.data.train}. "
                "Set judge.model or, for a game with points, give the environment a method `moves`."
            )

    def cost(self) -> list[Cost]:
        """Of GRPO on groups of turns, each of which is scored so."""
        costs, grpo = self._dialogues.costs, self._dialogues.settings.grpo
        if all(self.is_exact_for(episode.scenario) for episode in costs.examples):
            return costs.grpo()
        (rollout, shape), cases = costs.sample(grpo.group_size), grpo.prompts * (grpo.group_size + 1)
        return costs.grpo([*rollout, *costs.judge(PROGRESS, cases)], shape, costs.judge_weights, judge_calls=cases)

    # Internal: for a method with further rubrics.

    def is_exact_for(self, scenario: Scenario) -> bool:
        return self._exact and is_computable(scenario)

    def start(self, steps: Sequence[Step]) -> None:
        self.start_on(_states(steps), PROGRESS, _progress_case)

    def start_on(self, items: Sequence[Item], rubric: Rubric, case: Callable[..., Case]) -> None:
        """A served judge gets these while the policy still samples."""
        judged = [item for item in items if not self.is_exact_for(item[0].scenario)]
        if judged and self._dialogues.config.judge.url:
            cast(ServerJudge, self._dialogues.roles.open_judge()).start(rubric, [case(*item) for item in judged])

    def score(
        self, items: Sequence[Item], exact: Callable[..., float], rubric: Rubric, case: Callable[..., Case]
    ) -> Scores:
        """Each item is a history and what else the two functions take. Equal items are scored once."""
        keys = list(map(_key, items))
        unique = dict(zip(keys, items, strict=True))
        found = {key: exact(*item) for key, item in unique.items() if self.is_exact_for(item[0].scenario)}
        if asked := [key for key in unique if key not in found]:
            cases = {key: case(*unique[key]) for key in asked}
            with noted() as given:
                judged = self._dialogues.roles.open_judge().score(rubric, list(cases.values()))
            self._reasons.update({(rubric.name, *key): given.of(rubric, case) for key, case in cases.items()})
            found |= dict(zip(asked, judged[:, 0].tolist(), strict=True))
        return np.array([found[key] for key in keys], float)

    def reason_on(self, rubric: Rubric, item: tuple) -> str:
        return self._reasons.get((rubric.name, *_key(item)), "")

    def forget_reasons(self) -> None:
        self._reasons.clear()

    def prospects(self, history: Episode) -> float:
        """The mean final score if the varied script took over, against each of the game's partners in turn.

        A skilled script would mend any stalling, and so make it free. All responses in a context meet the same draws.
        """
        scripts, agent = rules.environment_of(history.scenario).all_scripts(), FunctionPlayer.script("varied")
        endings = []
        for name in [name for name in scripts if name not in ("varied", "mixed")] or list(scripts)[-1:]:
            endings += play_against([history], agent, FunctionPlayer.script(name), (name,), _CONTINUATIONS)[0]
        return sum(map(self.final_score, endings)) / len(endings)

    def final_score(self, episode: Episode) -> float:
        if episode.failure:
            return math.nan
        (seat,) = episode.seats
        known = rules.environment_of(episode.scenario).point_range(rules.state_of(episode), seat)
        return out_of_ten(rules.computed_scores(episode)[seat][rules.POINTS], *(known or self._seen_range))

    @functools.cached_property
    def _seen_range(self) -> tuple[float, float]:
        scores = [seat.get(rules.POINTS) for episode in self._played for seat in rules.computed_scores(episode)]
        if len(points := {value for value in scores if value is not None}) < 2:
            raise UserError(
                "All of the games so far gave the same points, so their scale is unknown. "
                "Give the environment a method `point_range`, or play more (planning.contexts or episodes.count)."
            )
        return min(points), max(points)


def out_of_ten(value: float | None, low: float, high: float) -> float:
    if value is None:
        return math.nan
    return min(max(10 * (value - low) / (high - low), 0), 10) if high > low else 0


def _key(item: tuple) -> tuple:
    return item[0].id, item[0].turns, *item[1:]


def _states(steps: Sequence[Step]) -> list[tuple[Episode]]:
    """Before each turn, and then after each."""
    return [(history,) for history, _ in steps] + [(history.then(turn),) for history, turn in steps]


def _progress_case(history: Episode) -> Case:
    return {**judges_case(history), "scored_character": str(history.seats[0] + 1)}
