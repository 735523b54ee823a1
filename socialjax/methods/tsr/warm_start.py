"""The warm start on think, strategy and response, and the teacher who writes plans for turns that have none."""

import collections
import dataclasses
import logging
import re
from collections.abc import Callable, Sequence

from socialjax.agents.planning import PlanningPlayer
from socialjax.agents.players import Player
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, Turn
from socialjax.envs import plans
from socialjax.envs.plans import Plan
from socialjax.envs.rules import view
from socialjax.envs.views import View
from socialjax.judges.episodes import seats_case
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.runtime.replies import Failure
from socialjax.runtime.resumable import work_through
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.tasks import Moment, valid_moments
from socialjax.training.sft import fine_tune

log = logging.getLogger(__name__)

_RECENT_TURNS = 8  # that the teacher reads
_ROLE = "You explain what went on in a speaker's mind. Write as that speaker, in plain sentences without tags."
_THINK = (
    "Just before you said that, what did you think? In two or three sentences: what the other feels, which unwritten "
    "rules apply, and what you want in the long run."
)
_STRATEGY = "Now give your plan for that turn in one sentence that begins with a verb. Do not quote your words."


def with_plans(dialogues: DialogueStages, episodes: Sequence[Episode]) -> list[Episode]:
    """A script's turns come with their plans. The teacher writes those of the others, in hindsight."""
    path, teacher = dialogues.job.folder / "plans.jsonl", dialogues.roles.teacher
    lacking = [moment for moment in valid_moments(episodes) if not plans.read_plan(moment.turn.private)]
    if not lacking:
        return list(episodes)
    if not teacher or teacher.script:
        raise UserError(
            f"{len(lacking)} turns of the episodes have no plan. Set teacher.model to a model that writes them or, "
            "for a game with scripts, to script:varied."
        )
    # A third for each part leaves room for the tags, and for a policy whose tokens are shorter than the teacher's.
    sampler = dataclasses.replace(dialogues.settings.sampler, max_new_tokens=max(dialogues.plan_tokens // 3, 1))
    failures: collections.Counter[str] = collections.Counter()
    size = min(dialogues.config.eval.batch_size, len(lacking))
    written: dict[str, Plan | None] = work_through(
        {moment.history.id: moment for moment in lacking},
        {line["moment"]: Plan(line["think"], line["strategy"]) for line in read_lines(path)},
        lambda batch: _write_plans(dialogues.roles.open(teacher, sampler), batch, dialogues.job.seed, size, failures),
        size,
        path,
        lambda id_, plan: plan and {"moment": id_, **plan._asdict()},
        label="plans",
    )
    found = {id_: plan for id_, plan in written.items() if plan}
    if failed := sum(moment.history.id not in found for moment in lacking):
        cause = failures.most_common(1)[0][0] if failures else "it had no words, or data.max_prompt_tokens is too low"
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


def _write_plans(
    teacher: Player, batch: Sequence[Moment], seed: int, rows: int, failures: collections.Counter[str]
) -> list[Plan | None]:
    """Asks for the two parts in turn, so that the teacher needs no format. Counts why requests failed."""
    speak = teacher.sit(rows, False)

    def ask(question: Callable[[int], View], asked: Sequence[int]) -> dict[int, str]:
        replies = speak({row: question(row) for row in asked}) if asked else {}
        failures.update(reply.reason for reply in replies.values() if isinstance(reply, Failure))
        texts = {row: _words(reply) for row, reply in replies.items() if isinstance(reply, Turn) and not reply.dropped}
        return {row: text for row, text in texts.items() if text}

    thoughts = ask(lambda row: _interview(batch[row], seed), range(len(batch)))
    strategies = ask(lambda row: _interview(batch[row], seed, thoughts[row]), list(thoughts))
    return [Plan(thoughts[row], strategies[row]) if row in strategies else None for row in range(len(batch))]


def _words(reply: Turn) -> str:
    """A reply that was cut off ends with its last whole sentence, if it has one."""
    text = plans.without_tags(reply.text)
    return whole[0] if reply.truncated and (whole := re.match(r".*[.!?]", text)) else text


def _interview(moment: Moment, seed: int, thought: str = "") -> View:
    """The teacher sees what the speaker saw, and what it said."""
    seen = view(moment.history, moment.turn.seat, (seed, "plans", "strategy" if thought else "think"))
    said = {"role": "assistant", "content": write_turn(moment.turn)}
    case = seats_case(dataclasses.replace(seen, heard=[*seen.heard, said][-_RECENT_TURNS:]))
    texts = [f"{case['briefing']}\n\nThe talk, up to your last turn:\n{case['transcript']}\n\n{_THINK}"]
    texts += [thought, _STRATEGY] if thought else []
    heard = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return dataclasses.replace(seen, briefing=_ROLE, heard=heard)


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
