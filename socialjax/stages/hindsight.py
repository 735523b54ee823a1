"""A teacher model explains turns after the fact, so that a warm start can teach reasoning that no log holds."""

import collections
import dataclasses
import math
import re
from collections.abc import Mapping, Sequence

from socialjax.agents.players import Player
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Turn
from socialjax.envs import plans
from socialjax.envs.rules import view
from socialjax.envs.views import View
from socialjax.judges.episodes import seats_case
from socialjax.plan.costs import Cost
from socialjax.runtime import usage
from socialjax.runtime.files import read_lines
from socialjax.runtime.replies import Failure
from socialjax.runtime.resumable import work_through
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.tasks import Moment

Parts = Mapping[str, str]  # questions or their answers, by name and in their order
Interview = tuple[Moment, Parts]

_RECENT_TURNS = 8  # that the teacher reads
_ROLE = "You explain what went on in a speaker's mind. Write as that speaker, in plain sentences without tags."


class Hindsight:
    """Each answer has at most `tokens` tokens, and all are kept in the run folder's `NAME.jsonl`."""

    def __init__(self, dialogues: DialogueStages, name: str, tokens: int) -> None:
        self._dialogues, self._name, self._tokens = dialogues, name, max(tokens, 1)
        self._failures: collections.Counter[str] = collections.Counter()

    @property
    def has_teacher(self) -> bool:
        """A script cannot be asked."""
        return bool((teacher := self._dialogues.roles.teacher) and not teacher.script)

    @property
    def failure(self) -> str:
        """The commonest cause of a missing answer."""
        failures = self._failures.most_common(1)
        return failures[0][0] if failures else "it had no words, or data.max_prompt_tokens is too low"

    def ask(self, interviews: Sequence[Interview]) -> dict[str, Parts]:
        """The answers by the id of each moment's history. A moment with a missing answer is left out."""
        dialogues, teacher = self._dialogues, self._dialogues.roles.teacher
        assert teacher
        path = dialogues.job.folder / f"{self._name}.jsonl"
        sampler = dataclasses.replace(dialogues.settings.sampler, max_new_tokens=self._tokens)
        size = min(dialogues.config.eval.batch_size, len(interviews))
        written: dict[str, Parts | None] = work_through(
            {moment.history.id: (moment, questions) for moment, questions in interviews},
            {line.pop("moment"): line for line in read_lines(path)},
            lambda batch: self._answers(dialogues.roles.open(teacher, sampler), batch, size),
            size,
            path,
            lambda id_, answers: answers and {"moment": id_, **answers},
            label=self._name,
        )
        return {id_: answers for id_, answers in written.items() if answers}

    def cost(self, questions: float) -> list[Cost]:
        """Of so many questions about each turn of the episodes."""
        config, costs = self._dialogues.config, self._dialogues.costs
        if not self.has_teacher:
            return []
        seat, rows = costs.seat("teacher", self._dialogues.roles.teacher), config.eval.batch_size
        calls = costs.dialogues([seat], rows, "eval.batch_size")  # whose cost is that of a whole dialogue
        asked, resident = math.ceil(questions * config.episodes.count), {"teacher": seat and seat.network.variables}
        return [Cost(self._name, resident, calls, math.ceil(asked / rows), rollouts=asked * costs.turns)]

    def _answers(self, teacher: Player, batch: Sequence[Interview], rows: int) -> list[Parts | None]:
        """Asks for the parts in turn, so that the teacher needs no format."""
        speak, answers = teacher.sit(rows, False), {row: dict[str, str]() for row in range(len(batch))}
        while due := [row for row, given in answers.items() if len(given) < len(batch[row][1])]:
            usage.count("rollouts", len(due))
            for row, reply in speak({row: self._view(*batch[row], answers[row]) for row in due}).items():
                if isinstance(reply, Failure):
                    self._failures[reply.reason] += 1
                if isinstance(reply, Turn) and not reply.dropped and (words := _words(reply)):
                    answers[row][list(batch[row][1])[len(answers[row])]] = words
                else:
                    del answers[row]
        return list(map(answers.get, range(len(batch))))

    def _view(self, moment: Moment, questions: Parts, answers: Parts) -> View:
        """The teacher sees what the speaker saw, what it said, and its own answers so far."""
        names = list(questions)
        seen = view(moment.history, moment.turn.seat, (self._dialogues.job.seed, self._name, names[len(answers)]))
        said = {"role": "assistant", "content": write_turn(moment.turn)}
        case = seats_case(dataclasses.replace(seen, heard=[*seen.heard, said][-_RECENT_TURNS:]))
        texts = [
            f"{case['briefing']}\n\nThe talk, up to your last turn:\n{case['transcript']}\n\n{questions[names[0]]}"
        ]
        for answer, name in zip(answers.values(), names[1:], strict=False):
            texts += [answer, questions[name]]
        heard = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
        return dataclasses.replace(seen, briefing=_ROLE, heard=heard)


def _words(reply: Turn) -> str:
    """A reply that was cut off ends with its last whole sentence, if it has one."""
    text = plans.without_tags(reply.text)
    return whole[0] if reply.truncated and (whole := re.match(r".*[.!?]", text)) else text
