"""TSR from start to end: episodes, plans, a warm start, contexts from self-play, GRPO on both levels, evaluation."""

import functools
import logging
from collections.abc import Sequence

from socialjax.data.episodes import Episode
from socialjax.methods.tsr import costs, scores, warm_start
from socialjax.methods.tsr.rollout import FlatRollout, TwoLevelRollout
from socialjax.methods.tsr.settings import OWN_REWARDS, RewardSettings, check_planning
from socialjax.runtime.errors import UserError
from socialjax.stages import DialogueStages, Job, Stage, moments
from socialjax.training.grpo import Rollout
from socialjax.training.saved import SCRATCH

log = logging.getLogger(__name__)


def recipe(job: Job) -> list[Stage]:
    config, planning = job.config, job.config.planning
    check_planning(config)
    dialogues = DialogueStages(job, planning.max_new_tokens if planning.enabled else 0, OWN_REWARDS)
    rewards = RewardSettings.from_config(config, dialogues.rewards)

    def with_plans(episodes: Sequence[Episode]) -> list[Episode]:
        planned = warm_start.with_plans(dialogues, episodes)
        scores.check_exact_scores_suit(planned, rewards)
        return planned

    def make_rollout(played: Sequence[Episode]) -> Rollout:
        rollout = TwoLevelRollout if planning.enabled else FlatRollout
        return rollout(dialogues, moments(played), scores.Scorer(dialogues, rewards, played), planning.responses)

    return [
        dialogues.episodes(active=bool(config.sft.steps) or config.model.name == SCRATCH),
        Stage(
            "plans",
            with_plans,
            reads=("episodes",),
            makes="episodes",
            settings=("planning.enabled", "planning.max_new_tokens"),
            stores=("plans.jsonl",),
            cost=functools.partial(warm_start.teacher_of(dialogues).cost, len(warm_start.QUESTIONS)),
            active=planning.enabled and bool(config.sft.steps),
        ),
        dialogues.model(),
        dialogues.warm_start(functools.partial(warm_start.imitate, dialogues) if planning.enabled else None),
        Stage(
            "contexts",
            lambda policy: dialogues.self_play(policy, planning.contexts, "contexts"),
            reads=("policy",),
            makes="contexts",
            settings=("planning.contexts",),
            stores=("contexts.jsonl",),
            cost=functools.partial(dialogues.costs.self_play, "contexts", planning.contexts),
            check=functools.partial(_check_scores, dialogues, rewards),
            active=bool(config.grpo.steps),
        ),
        *dialogues.reinforce(
            make_rollout,
            reads=("contexts",),
            settings=("planning.responses",),
            cost=functools.partial(costs.grpo, dialogues, rewards),
        ),
    ]


def _check_scores(dialogues: DialogueStages, rewards: RewardSettings) -> None:
    config, reward = dialogues.config, dialogues.config.reward
    exact = all(rewards.is_exact_for(task.scenario) for task in dialogues.tasks.train)
    if not (exact or dialogues.roles.judge) and (
        config.planning.enabled or not (rewards.model or reward.goal == "episode")
    ):
        raise UserError(
            f"The game of {config.data.train} lists no moves, so a judge must score plans and progress. "
            "Set judge.model, or give the environment a method `moves`."
        )
    log.info("Departures from the paper:")
    if config.data.train != "sotopia-pi":
        log.info("- trains on %s, not on the released SOTOPIA-pi scenarios (data.train)", config.data.train)
    if config.sft.steps:
        log.info("- a warm start (sft.steps=0 removes it)")
    if exact:
        log.info("- scores are computed, not judged (reward.exact=False and judge.model remove it)")
    elif config.judge.model and not config.judge.url:
        log.info("- the judge is %s in JAX (judge.url and judge.model name a server's)", config.judge.model)
    if reward.model or (config.planning.enabled, reward.response, reward.goal) != (True, "gate", "progress"):
        log.info("- an ablation (planning.enabled, reward.response, reward.goal or reward.model)")
    if config.model.lora_rank:
        log.info("- LoRA (model.lora_rank=0 trains all weights)")
