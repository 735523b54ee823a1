"""What is stored with a sample so that a reward function can be asked about it again, and the way back."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from socialjax.data.episodes import Episode, Turn, to_json
from socialjax.data.questions import Question
from socialjax.envs.files.native import read_record
from socialjax.envs.questions.answers import read_answer
from socialjax.runtime.errors import UserError
from socialjax.stages.questions import Sample
from socialjax.training.stored_rollouts import Line

Record = dict[str, Any]


def of_replies(samples: Sequence[Sample], opening: str, weights: Mapping[str, float]) -> list[Record]:
    """`opening` is what the chat template wrote of each reply."""
    question = samples[0].question
    records: list[Record] = [
        {
            "gold": sorted(question.gold),
            "answer": sample.answer if question.is_open else ", ".join(sorted(sample.choice)),
            "tokens": len(sample.tokens),
        }
        for sample in samples
    ]
    fields = json.loads(json.dumps(question.to_json(), default=str))  # a user's `meta` may hold anything
    records[0] |= {"weights": dict(weights), "question": fields} | ({"opening": opening} if opening else {})
    return records


def of_history(history: Episode, weights: Mapping[str, float]) -> Record:
    return {"weights": dict(weights), "history": to_json(history)}


def of_turn(turn: Turn) -> Record:
    given = {field.name: getattr(turn, field.name) for field in dataclasses.fields(turn)}
    defaults = vars(Turn(-1))
    return {"turn": {name: value for name, value in given.items() if value != defaults[name]}}


def of_turns(history: Episode, turns: Sequence[Turn], weights: Mapping[str, float]) -> list[Record]:
    first, *others = map(of_turn, turns)
    return [first | of_history(history, weights), *others]


def with_reasons(record: Record, reasons: Mapping[str, str]) -> Record:
    """`reasons` are a judge's, by term."""
    given = {name: reason for name, reason in reasons.items() if reason}
    return record | ({"reasons": given} if given else {})


def read_reply(context: Line, line: Line, tag: str) -> Sample:
    fields: Record = {
        name: tuple(value) if isinstance(value, list) else value for name, value in context["question"].items()
    }
    question, text = Question(**fields), context.get("opening", "") + line["text"]
    read = read_answer(question, text, tag)
    return Sample(question, text, _Count(line["tokens"]), read.reasoning, read.choice, read.well_formed, read.answer)


def read_episodes(context: Line, lines: Sequence[Line]) -> list[Episode]:
    """The history with each of the sampled turns."""
    history = read_record(context["history"], "")
    return [history.then(Turn(**line["turn"] | {"to": tuple(line["turn"].get("to", ()))})) for line in lines]


@dataclasses.dataclass(frozen=True)
class _Count(Sequence[int]):
    """Stands in for a sample's tokens, whose ids would double the size of the files."""

    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, _: Any) -> NoReturn:
        raise UserError("Rollouts store only the number of a sample's tokens. Use len(sample.tokens) or sample.text.")
