"""SAVOIR from start to end: episodes, fine-tuning, credit for each utterance, a reward model, GRPO, evaluation."""

import functools
import logging
from collections.abc import Sequence

import numpy as np

from socialjax.data.episodes import Episode
from socialjax.envs import rules
from socialjax.evaluation import tables
from socialjax.methods.savoir import costs, credit
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.utility import OWN_SCORES
from socialjax.methods.savoir.values import Values
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.files import write_lines
from socialjax.runtime.metrics import Stopwatch
from socialjax.stages import DialogueStages, Group, Job, Stage, moments, sample_records
from socialjax.stages.stage import training_stores
from socialjax.training import heads, reward_model
from socialjax.training.custom_rewards import worst_unless
from socialjax.training.groups import as_groups
from socialjax.training.grpo import Rollout
from socialjax.training.heads import Backbone
from socialjax.training.loop import Schedule
from socialjax.training.reward_model import Credited, RewardModel

log = logging.getLogger(__name__)


def recipe(job: Job) -> list[Stage]:
    config, dialogues = job.config, DialogueStages(job, reward_names=OWN_SCORES)
    settings = CreditSettings.from_config(config, dialogues.rewards)
    _check_heads(job)
    return [
        dialogues.episodes(),
        dialogues.model(),
        dialogues.warm_start(),
        # The futures are filed by their histories, so they serve any credit, weights and judge.
        Stage(
            "futures",
            lambda policy: Values(lambda: dialogues.agent(policy), dialogues.roles, job, settings),
            reads=("policy",),
            makes="values",
            stores=("futures",),
            active=not config.heads.load,
        ),
        Stage(
            "credit",
            functools.partial(_credit, dialogues, settings),
            reads=("values", "episodes"),
            makes="credits",
            settings=("credit.*", "reward.*", "judge.*"),
            stores=("credits.jsonl",),
            cost=functools.partial(costs.credit, dialogues, settings),
            check=functools.partial(_check_credit, dialogues, settings),
            active=not config.heads.load,
        ),
        Stage(
            "heads",
            functools.partial(_reward_model, job),
            reads=("policy", "episodes", "credits"),
            makes="reward model",
            settings=("heads.*",),
            stores=(*training_stores("heads"), "heads"),
            cost=functools.partial(costs.heads, dialogues),
        ),
        *dialogues.reinforce(
            functools.partial(_rollout, dialogues),
            reads=("episodes", "reward model"),
            cost=functools.partial(costs.grpo, dialogues),
        ),
    ]


def _credit(
    dialogues: DialogueStages, settings: CreditSettings, values: Values, episodes: Sequence[Episode]
) -> list[Credited]:
    """Each utterance's share of its side's expected outcome."""
    job = dialogues.job
    if heads.finished(job.folder):  # what failed is tried again only until something has been learned from the rest
        return []
    settings.check(episodes := episodes[: job.config.credit.episodes])
    sides = credit.attribute(episodes, values, settings)
    if (failed := sum(np.isnan(side.credits).any() for side in sides)) > settings.max_failed * len(sides):
        raise UserError(
            f"{failed} of {len(sides)} sides lack credits. The same command tries what failed again; "
            "a higher credit.max_failed goes on without them."
        )
    write_lines(job.folder / "credits.jsonl", (side.to_json() for side in sides))
    dialogues.roles.release()
    return [utterance for side in sides for utterance in side.credited()]


def _reward_model(job: Job, policy: Policy, episodes: Sequence[Episode], credits: Sequence[Credited]) -> RewardModel:
    """Learns to foretell an utterance's credit from what its speaker saw."""
    config = job.config
    folder = reward_model.saved_in(config.heads.load) if config.heads.load else job.folder
    if heads.finished(folder):
        model = RewardModel.load(folder, job.mesh)
    else:
        # By their contents, since a mixture may hold an episode several times.
        episodes = episodes[: config.credit.episodes]
        held = {(e.scenario.id, e.turns) for e in episodes[: min(config.heads.validation_size, len(episodes) // 5)]}
        split: tuple[list[Credited], list[Credited]] = ([], [])
        for utterance in credits:
            split[(utterance.episode.scenario.id, utterance.episode.turns) in held].append(utterance)
        if not split[0]:
            raise UserError(
                "No utterance is left to train the reward model on. Raise episodes.count or credit.episodes."
            )
        backbone, schedule = (
            Backbone.of(config.model.to_dict(), config.heads.to_dict()),
            Schedule.of("heads", config.heads.to_dict()),
        )
        start = policy if config.heads.from_policy else None
        model = reward_model.train(job.workspace, backbone, schedule, job.mesh, *split, start)
    job.results["heads"] = errors = heads.report(folder)
    rows = [[name.replace("_", " "), tables.number(errors[name], digits=2)] for name in errors if "error" in name]
    tables.print_table("The reward model on held-out dialogues", ["", "per utterance"], rows)
    return model


def _rollout(dialogues: DialogueStages, episodes: Sequence[Episode], model: RewardModel) -> Rollout:
    """A group of next utterances for moments of the episodes, scored by the reward model."""
    contexts = moments(episodes)
    custom = dialogues.rewards.knowing_the_step(True)  # which cannot be credited before GRPO

    def rollout(policy: Policy, step: int, round_: int, stopwatch: Stopwatch) -> list[Group]:
        with stopwatch("sample"):
            groups = dialogues.sample(policy, contexts, step, round_)
        with stopwatch("reward"):
            views = [rules.view(group.history, group.history.seats[0]) for group in groups]
            credits = np.stack(model(views, [group.turns for group in groups]))
            valid = np.stack([group.valid for group in groups])
            terms = dialogues.custom_terms(custom, [list(map(g.history.then, g.turns)) for g in groups], valid, step)
        # The reward model has seen few invalid turns, so it is not trusted to put one below the others.
        rewards = worst_unless(valid, credits + np.where(valid, custom.total(terms), 0))
        records = [sample_records.of_turns(g.history, g.turns, {"credit": 1, **custom.weights}) for g in groups]
        return as_groups(groups, rewards, terms | {"credit": credits, "format": valid * 1.0}, records)

    return rollout


def _check_heads(job: Job) -> None:
    fields = job.config.heads.to_dict()
    require_at_least(1, "heads.", steps=Schedule.of("heads", fields).steps)
    require_at_least(0, "heads.", validation_size=fields["validation_size"])
    backbone = Backbone.of(job.config.model.to_dict(), fields)
    if fields["from_policy"] and backbone != Backbone(job.settings.model, job.settings.policy):
        raise UserError(
            "With heads.from_policy the reward model is a copy of the policy. "
            "Give heads the policy's model and LoRA settings, or set heads.from_policy=False."
        )
    if fields["load"]:
        reward_model.saved_in(fields["load"])


def _check_credit(dialogues: DialogueStages, settings: CreditSettings) -> None:
    config, tasks = dialogues.config, dialogues.tasks
    settings.check(tasks.train[: config.episodes.count])
    log.info("Departures from the paper:")
    log.info("- trains on %s, not on the paper's episodes (data.train)", config.data.train)
    used = {"teacher": not tasks.logged, "judge": any(rules.judged_dimensions(task.scenario) for task in tasks.train)}
    for role in (role for role in used if used[role] and not config[role].url):
        log.info("- the %s is %s, not GPT-4o (%s.url and %s.model)", role, config[role].model, role, role)
    if not (config.episodes.self_play or tasks.logged):
        log.info("- the teacher plays against the partner (episodes.self_play=True removes it)")
    if (settings.method, settings.estimator) != ("savoir", "paper"):
        log.info("- other credit (credit.method=savoir and credit.estimator=paper remove it)")
    if config.model.lora_rank:
        log.info("- LoRA, as in Sotopia-RL (model.lora_rank=0 trains all weights)")
