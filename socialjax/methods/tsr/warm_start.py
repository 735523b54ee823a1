"""The warm start on think, strategy and response, and the teacher who writes plans for turns that have none."""

import dataclasses
import logging
from collections.abc import Sequence

from socialjax.agents.planning import PlanningPlayer
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, Turn
from socialjax.envs import plans
from socialjax.envs.plans import Plan
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.hindsight import Hindsight
from socialjax.stages.tasks import Moment, valid_moments
from socialjax.training.sft import fine_tune

log = logging.getLogger(__name__)

QUESTIONS = {
    "think": "Just before you said that, what did you think? In two or three sentences: what the other feels, which "
    "unwritten rules apply, and what you want in the long run.",
    "strategy": "Now give your plan for that turn in one sentence that begins with a verb. Do not quote your words.",
}


def teacher_of(dialogues: DialogueStages) -> Hindsight:
    """A third for each part leaves room for the tags, and for a policy whose tokens are shorter than the teacher's."""
    return Hindsight(dialogues, "plans", dialogues.plan_tokens // 3)


def with_plans(dialogues: DialogueStages, episodes: Sequence[Episode]) -> list[Episode]:
    """A script's turns come with their plans. The teacher writes those of the others, in hindsight."""
    teacher = teacher_of(dialogues)
    lacking = [moment for moment in valid_moments(episodes) if not plans.read_plan(moment.turn.private)]
    if not lacking:
        return list(episodes)
    if not teacher.has_teacher:
        raise UserError(
            f"{len(lacking)} turns of the episodes have no plan. Set teacher.model to a model that writes them or, "
            "for a game with scripts, to script:varied."
        )
    found = {id_: Plan(**parts) for id_, parts in teacher.ask([(moment, QUESTIONS) for moment in lacking]).items()}
    if failed := sum(moment.history.id not in found for moment in lacking):
        cause = teacher.failure
        if failed == len(valid_moments(episodes)):
            raise UserError(
                f"The teacher wrote no plan at all ({cause}). Each part of a plan gets a third of "
                "planning.max_new_tokens. Raise that, or check teacher.model."
            )
        log.warning(
            "The teacher wrote no plan for %d of %d turns, which are left out (%s).", failed, len(lacking), cause
        )

    def planned(id_: str, turn: Turn) -> Turn:
        return dataclasses.replace(turn, private=plans.write_plan(found[id_])) if id_ in found else turn

    return [
        dataclasses.replace(
            episode, turns=tuple(planned(f"{episode.id}/{at}", turn) for at, turn in enumerate(episode.turns))
        )
        for episode in episodes
    ]


def imitate(dialogues: DialogueStages, policy: Policy, episodes: Sequence[Episode]) -> Policy:
    """A turn gives two examples, each in the context in which that level will be sampled."""
    agent, chat = dialogues.agent(policy), policy.chat
    assert isinstance(agent, PlanningPlayer)
    planned = [(moment, plan) for moment in valid_moments(episodes) if (plan := plans.read_plan(moment.turn.private))]

    def answer(moment: Moment, plan: Plan, level: str) -> list[int]:
        return chat.reply(plans.write_plan(plan) if level == "plan" else plans.write_response(write_turn(moment.turn)))

    def encode(example: tuple[Moment, Plan, str]) -> tuple[list[int], list[int]]:
        moment, plan, level = example
        prompt = dialogues.prompt(agent, moment.history)
        return prompt if level == "plan" else prompt + agent.stem(plan.strategy), answer(*example)

    limits = {"plan": agent.plan_tokens, "response": agent.responder.max_new_tokens}
    examples = [(moment, plan, level) for moment, plan in planned for level in limits]
    fitting = [example for example in examples if len(answer(*example)) <= limits[example[2]]]
    if {level for _, _, level in fitting} != set(limits):
        raise UserError(
            "No plan or no response fits its limit. Raise planning.max_new_tokens or sampler.max_new_tokens."
        )
    if skipped := len(examples) - len(fitting):
        log.warning(
            "%d of %d plans and responses exceed their max_new_tokens and are left out.", skipped, len(examples)
        )
    return fine_tune(dialogues.job.workspace, policy, dialogues.settings.sft, fitting, encode)
