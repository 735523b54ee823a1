"""TSR from start to end: episodes, plans, a warm start, contexts from self-play, GRPO on both levels, evaluation."""

import logging

from ml_collections import ConfigDict

from socialjax.methods.common.arena import EVALS, open_arena
from socialjax.methods.common.tasks import moments
from socialjax.methods.tsr import warm_start
from socialjax.methods.tsr.rollout import FlatRollout, TwoLevelRollout
from socialjax.methods.tsr.scores import Scorer, check_exact_scores_suit
from socialjax.methods.tsr.settings import RewardSettings, check_planning
from socialjax.runtime.paths import AnyPath
from socialjax.training.reuse import GRPO, SFT, START, Stage
from socialjax.training.saved import SCRATCH

log = logging.getLogger(__name__)

STAGES = (
    START,
    Stage("plans", ("planning.enabled", "planning.max_new_tokens"), ("plans.jsonl",)),
    SFT,
    Stage("contexts", ("planning.contexts",), ("contexts.jsonl",)),
    EVALS,
    GRPO._replace(fields=(*GRPO.fields, "reward.*", "planning.responses", "judge.*")),
)


def train(config: ConfigDict, workdir: str | AnyPath) -> dict:
    """Runs the stages that `workdir` still lacks. Returns what it writes to results.json."""
    rewards, planning = RewardSettings.from_config(config), config.planning
    check_planning(config)
    with open_arena(config, workdir, STAGES, planning.max_new_tokens if planning.enabled else 0) as arena:
        _announce_departures(config, negotiates=all(task.scenario.items for task in arena.tasks.train))
        episodes = arena.episodes() if config.sft.steps or config.model.name == SCRATCH else []
        if planning.enabled and config.sft.steps:
            episodes = warm_start.with_plans(arena, episodes)
            check_exact_scores_suit(episodes, rewards)
            policy = warm_start.imitate(arena, arena.load_policy(episodes), episodes)
        else:
            policy = arena.imitate(arena.load_policy(episodes), episodes)
        contexts = moments(arena.self_play(policy, planning.contexts, "contexts")) if config.grpo.steps else []
        rollout = TwoLevelRollout if planning.enabled else FlatRollout
        return arena.reinforce(policy, rollout(arena, contexts, Scorer(arena, rewards), planning.responses))


def _announce_departures(config: ConfigDict, negotiates: bool) -> None:
    reward = config.reward
    log.info("Departures from the paper:")
    if config.data.train != "sotopia-pi":
        log.info("- trains on %s, not on the released SOTOPIA-pi scenarios (data.train)", config.data.train)
    if config.sft.steps:
        log.info("- a warm start (sft.steps=0 removes it)")
    if negotiates and reward.exact:
        log.info("- scores are computed, not judged (reward.exact=False and judge.model remove it)")
    elif not config.judge.url:
        log.info("- the judge is %s in JAX (judge.url and judge.model name a server's)", config.judge.model)
    if reward.model or (config.planning.enabled, reward.response, reward.goal) != (True, "gate", "progress"):
        log.info("- an ablation (planning.enabled, reward.response, reward.goal or reward.model)")
    if config.model.lora_rank:
        log.info("- LoRA (model.lora_rank=0 trains all weights)")
