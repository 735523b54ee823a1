"""TSR's stages as `socialjax plan` sees them."""

import dataclasses

from jax.sharding import Mesh
from ml_collections import ConfigDict

from socialjax.methods.common.workload import TAG_TOKENS, PlannedArena
from socialjax.methods.tsr.scores import PROGRESS
from socialjax.methods.tsr.settings import RewardSettings, check_planning
from socialjax.plan import learning
from socialjax.plan.workload import Call, Count, Workload
from socialjax.runtime.run_folder import read_config


def workload(config: ConfigDict, mesh: Mesh) -> Workload:
    rewards, planning = RewardSettings.from_config(config), config.planning
    check_planning(config)
    arena = PlannedArena(config, mesh, planning.max_new_tokens * planning.enabled)
    grpo, episodes = arena.settings.grpo, config.episodes.count * bool(config.sft.steps)
    size = grpo.group_size * planning.responses
    plans, responses = grpo.prompts * grpo.group_size * planning.enabled, grpo.prompts * size
    rollout, shape = _two_levels(arena) if planning.enabled else arena.sample(size)

    # A step's cases: a goal score before and after each response, its adherence, and each plan's completeness.
    cases = 0 if rewards.model else responses + grpo.prompts * (rewards.goal == "progress")
    cases += responses * (planning.enabled and rewards.response != "goal") + plans * bool(
        rewards.weights["completeness"]
    )
    rollout += arena.judge(PROGRESS, cases)
    held = {}
    if rewards.model:
        scorer = arena.models.trained_scorer(rewards.model, 1, surprise=False)
        micro_batch, texts = read_config(rewards.model)["heads"]["micro_batch"], (size, arena.reply + TAG_TOKENS)
        rollout.append(learning.scoring("reward", scorer, micro_batch, arena.prompt, *texts, grpo.prompts))
        held["reward model"] = scorer.variables

    teacher, rounds = arena.settings.teacher, grpo.steps * grpo.rounds
    writes_plans = planning.enabled and teacher is not None and not teacher.script
    sampled = plans + responses * (2 if rewards.goal == "episode" else 1)
    counts = [
        Count("episodes", episodes),
        Count("plans", 2 * episodes * arena.turns * writes_plans),
        Count("contexts", planning.contexts * bool(grpo.steps)),
        Count("grpo", rounds * sampled, rounds * cases * bool(arena.settings.judge)),
    ]
    stages = [arena.episodes(), *arena.imitate()] if episodes else []
    return arena.reinforce(stages, counts, rollout, shape, held)


def _two_levels(arena: PlannedArena) -> tuple[list[Call], learning.Shape]:
    planning, sampler, plans = arena.config.planning, arena.settings.sampler, arena.settings.grpo.group_size
    plan, stem, response = planning.max_new_tokens, planning.max_new_tokens + TAG_TOKENS, arena.reply + TAG_TOKENS
    read, prompts = arena.read()
    branch, branched = prompts.branch(plans, stem)
    respond = branched.sample(
        "sample responses", dataclasses.replace(sampler, max_new_tokens=response), planning.responses
    )
    calls = [
        read,
        prompts.sample("sample plans", dataclasses.replace(sampler, max_new_tokens=plan), plans),
        branch,
        dataclasses.replace(respond, holds={"KV caches": (prompts.state, respond.holds)}),
    ]
    return calls, learning.branched_trees_of(arena.prompt, plans, plan, stem, planning.responses, response)
