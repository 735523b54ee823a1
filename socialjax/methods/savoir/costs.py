"""The programs of SAVOIR's own stages, as shapes."""

from socialjax.methods.savoir.settings import CreditSettings
from socialjax.model.policy import Network
from socialjax.plan import learning
from socialjax.shapley.estimators import paper_budget
from socialjax.stages import Cost, DialogueStages
from socialjax.stages.dialogue_costs import TAG_TOKENS
from socialjax.training import reward_model
from socialjax.training.heads import Backbone
from socialjax.training.loop import Schedule


def credit(dialogues: DialogueStages, settings: CreditSettings) -> list[Cost]:
    """If all seats count, and every dialogue runs to its turn limit."""
    config, costs, direct = dialogues.config, dialogues.costs, settings.method == "direct"
    sides = costs.seats * min(config.episodes.count, config.credit.episodes or config.episodes.count)
    utterances = -(-costs.turns // costs.seats)
    sampled = min(settings.budget or paper_budget(utterances), 2**utterances)
    histories = sides * {"expected_utility": utterances + 1, "uniform": 1, "direct": 1}.get(settings.method, sampled)
    rollouts, judge_calls = histories * settings.futures, histories * max(settings.futures, 1) * costs.is_judged
    judge_calls += sides if direct else 0
    rows = settings.batch_size * max(settings.futures, 1)
    calls = [*costs.play(rows, "credit.batch_size")] if settings.futures else []
    calls += costs.judge_episodes(rows) if judge_calls else []
    resident = {**costs.resident, **(costs.judge_weights if judge_calls else {})}
    return [Cost("credit", resident, calls, max(rollouts, judge_calls) / rows, rollouts, judge_calls)]


def heads(dialogues: DialogueStages) -> list[Cost]:
    config, costs, scorer = dialogues.config, dialogues.costs, _scorer(dialogues)
    if config.heads.load:
        return []
    schedule, policy = Schedule.of("heads", config.heads.to_dict()), {"policy": dialogues.job.policy_shapes.variables}
    return [
        learning.heads(
            scorer, schedule, costs.prompt, 1, costs.reply + TAG_TOKENS, policy, config.heads.validation_size
        )
    ]


def grpo(dialogues: DialogueStages) -> list[Cost]:
    costs, settings, scorer = dialogues.costs, dialogues.settings.grpo, _scorer(dialogues)
    rollout, shape = costs.sample(settings.group_size)
    texts = costs.prompt, settings.group_size, costs.reply + TAG_TOKENS
    rollout.append(learning.scoring("reward", scorer, dialogues.config.heads.micro_batch, *texts, settings.prompts))
    return costs.grpo(rollout, shape, {"reward model": scorer.variables})


def _scorer(dialogues: DialogueStages) -> Network:
    config, shapes = dialogues.config, dialogues.job.shapes
    if config.heads.load:
        return shapes.trained_scorer(reward_model.saved_in(config.heads.load), 1, surprise=False)
    return shapes.scorer(Backbone.of(config.model.to_dict(), config.heads.to_dict()), 1, surprise=False)
