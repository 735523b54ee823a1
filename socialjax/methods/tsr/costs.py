"""The programs of TSR's own stages, as shapes."""

import dataclasses

from socialjax.methods.tsr.settings import RewardSettings
from socialjax.plan import learning
from socialjax.plan.costs import Call
from socialjax.runtime.run_folder import read_config
from socialjax.stages import Cost, DialogueStages
from socialjax.stages.dialogue_costs import TAG_TOKENS
from socialjax.stages.goal_scores import PROGRESS


def grpo(dialogues: DialogueStages, rewards: RewardSettings) -> list[Cost]:
    costs, settings, planning = dialogues.costs, dialogues.settings.grpo, dialogues.config.planning
    size = settings.group_size * planning.responses
    plans, responses = settings.prompts * settings.group_size if planning.enabled else 0, settings.prompts * size
    rollout, shape = _two_levels(dialogues) if planning.enabled else costs.sample(size)
    held, judged = {}, not all(rewards.is_exact_for(episode.scenario) for episode in costs.examples)

    # A step's cases: each response's adherence, each plan's completeness, and then the goal scores.
    cases = responses if planning.enabled and rewards.response != "goal" else 0
    cases += plans if rewards.weights["completeness"] else 0
    played_out = 0
    if rewards.model:
        scorer = dialogues.job.shapes.trained_scorer(rewards.model, 1, surprise=False)
        micro_batch, texts = read_config(rewards.model)["heads"]["micro_batch"], (size, costs.reply + TAG_TOKENS)
        rollout.append(learning.scoring("reward", scorer, micro_batch, costs.prompt, *texts, settings.prompts))
        held["reward model"] = scorer.variables
    elif rewards.goal == "episode":
        played_out, rows = responses, dialogues.config.eval.batch_size
        rollout += [call.times(responses / rows) for call in costs.play(rows, "eval.batch_size")]
        rollout += costs.judge_episodes(responses) if judged else []
    else:
        cases += responses + settings.prompts
    if judged:
        rollout += costs.judge(PROGRESS, cases) if cases else []
        held |= costs.judge_weights
    return costs.grpo(rollout, shape, held, plans + responses + played_out, cases + played_out if judged else 0)


def _two_levels(dialogues: DialogueStages) -> tuple[list[Call], learning.Shape]:
    costs, planning, sampler = dialogues.costs, dialogues.config.planning, dialogues.settings.sampler
    plans, plan, response = dialogues.settings.grpo.group_size, planning.max_new_tokens, costs.reply + TAG_TOKENS
    stem = plan + TAG_TOKENS
    contexts = dialogues.settings.grpo.prompts
    planner, responder = (dataclasses.replace(sampler, max_new_tokens=tokens) for tokens in (plan, response))
    calls = costs.groups(contexts, 0, planner, plans)
    calls += costs.groups(contexts * plans, stem, responder, planning.responses)
    return calls, learning.branched_trees_of(costs.prompt, plans, plan, stem, planning.responses, response)
