"""Answering a set of questions, resumably, and turning the records into scores."""

import collections
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.benchmarks.protocols import AuthorsQuestion
from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions.answers import Reading, is_right, read_answer, with_servers_opening
from socialjax.envs.questions.choices import same_text
from socialjax.envs.questions.prompting import describe
from socialjax.evaluation import answer_judging, intervals, voting
from socialjax.evaluation.responders import Responder, Response, together
from socialjax.judges import Judge
from socialjax.runtime.files import read_lines, write_lines
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data

Record = dict[str, Any]


def answer_all(
    respond: Responder,
    questions: Sequence[Question],
    tag: str,
    batch_size: int,
    path: AnyPath | None = None,
    judge: Judge | None = None,
) -> list[Record]:
    """A record per question, saved to `path` as they come. A `judge` marks the open answers that do not match.

    Replies that are already there are read again from their text, so no score outlives the reader that gave it.
    """
    digests = {question.id: _digest_of(question) for question in questions}
    saved = read_lines(path) if path else []
    # Those of questions that are not asked this time stay in the file.
    records = {
        record["id"]: record if record["id"] in digests else record | {"asked": False}
        for record in saved
        if "text" in record and record["digest"] == digests.get(record["id"], record["digest"])
    }
    if path and path.exists():
        write_lines(path, records.values())
    records |= {q.id: _record(q, _saved_response(records[q.id]), tag) for q in questions if q.id in records}
    # Neighbours in length share a batch, which saves padding.
    records = work_through(
        {question.id: question for question in sorted(questions, key=lambda question: len(describe(question)))},
        records,
        lambda batch: [_record(question, reply, tag) for question, reply in zip(batch, respond(batch), strict=True)],
        batch_size,
        path,
        lambda _, record: record,
        label=f"eval {path.stem}" if path else "validation",
    )
    if judge:
        records |= _judged(judge, questions, records)
    if path:
        write_lines(path, records.values())
    return [records[question.id] for question in questions]


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    """Accuracy counts a group of parts as one item. Failed questions are counted, and left out of every rate."""
    records = asked(records)
    answered = [record for record in records if not record["failed"]]
    items = list(items_of(records).values())
    categories = sorted({item["category"] for item in items})
    accuracy, chance = rate(items, "correct"), statistics.fmean([item["chance"] for item in items] or [math.nan])
    return {
        "protocol": records[0].get("protocol", "default") if records else "default",
        "accuracy": accuracy,
        "chance": chance,
        "below_chance": accuracy["mean"] < chance - 1e-9,
        **{name: rate(answered, name) for name in ("format", "no_answer", "truncated")},
        "positions": _positions([record for record in answered if record.get("options")]),
        "by_category": {name: rate([i for i in items if i["category"] == name], "correct") for name in categories},
        "failed": len(records) - len(answered),
    }


def paired_gain(before: Sequence[Record], after: Sequence[Record]) -> intervals.Estimate:
    """The change in accuracy on the items that both answered."""
    old, new = items_of(before), items_of(after)
    shared = [key for key in old if key in new]
    gains = [new[key]["correct"] - old[key]["correct"] for key in shared]
    return intervals.paired(gains, [old[key]["cluster"] for key in shared])


def rate(records: Sequence[Mapping[str, Any]], field: str) -> intervals.Estimate:
    return intervals.rate([record[field] for record in records], [record["cluster"] for record in records])


def asked(records: Sequence[Record]) -> list[Record]:
    """Without those that a file keeps from an earlier command with a higher limit."""
    return [record for record in records if record.get("asked", True)]


def items_of(records: Sequence[Record]) -> dict[tuple[str, str], Record]:
    """What accuracy counts: a question, a group of parts that must all be right, or a vote among askings."""
    groups = collections.defaultdict(list)
    for record in asked(records):
        kind = next(kind for kind in ("vote_on", "group", "id") if record.get(kind) or kind == "id")
        groups["group" if kind == "group" else "id", record[kind]].append(record)
    return {key: _item(parts) for key, parts in groups.items() if not any(part["failed"] for part in parts)}


def _item(parts: Sequence[Record]) -> Record:
    if parts[0].get("vote_on"):
        # A tie goes to the answer that was given first. No answer is an answer too, and a wrong one.
        parts = sorted(parts, key=lambda part: part["id"])
        winner = statistics.mode(part["vote"] for part in parts)
        return next(part for part in parts if part["vote"] == winner)
    chance = math.prod(part.get("chance", math.nan) for part in parts)
    return parts[0] | {"correct": all(part["correct"] for part in parts), "chance": chance}


def _positions(records: Sequence[Record]) -> dict[str, dict[str, float]]:
    """For each letter, the shares of the replies that chose it and of their questions for which it is right."""
    return {
        letter: {
            name: statistics.fmean(letter in record[field] for record in records)
            for name, field in (("chosen", "choice"), ("right", "gold"))
        }
        for letter in LETTERS[: max((record["options"] for record in records), default=0)]
    }


def _record(question: Question, response: Response | None, tag: str) -> Record:
    record: Record = {
        "id": question.id,
        "digest": _digest_of(question),
        "category": question.category,
        "group": question.group,
        "cluster": question.cluster or _digest(question.story or question.id),
        "options": len(question.options),
        "chance": _chance(question),
        "gold": sorted(question.gold),
        "failed": response is None,
    }
    if isinstance(question, AuthorsQuestion):
        record |= {"protocol": "authors", "vote_on": question.vote_on}
    if response is None:
        return record
    samples = [response, *response.others]
    readings, winner = [_read(question, sample, tag) for sample in samples], 0
    if response.others:
        winner, record["tied"], record["unreadable"] = voting.vote(question, readings)
        record["replies"] = [{name: x for name, x in vars(sample).items() if name != "others"} for sample in samples]
    response, reading = samples[winner], readings[winner]
    lengths = [sample.tokens for sample in samples if sample.tokens is not None]
    if record.get("vote_on"):
        record["vote"] = "".join(same_text(question.options[LETTERS.index(letter)]) for letter in reading.choice)
    if response.served:
        record["thought"] = response.thought
    return record | {
        **({"answer": reading.answer} if question.is_open else {}),
        "choice": sorted(reading.choice),
        "correct": is_right(question, reading),
        "format": reading.well_formed,
        "no_answer": not (reading.answer if question.is_open else reading.choice),
        "truncated": response.truncated,
        "tokens": sum(lengths) if len(lengths) == len(samples) else None,
        "reasoning": reading.reasoning,
        "text": response.text,
    }


def _read(question: Question, response: Response, tag: str) -> Reading:
    text = response.text
    if response.served and not response.thought:
        text = with_servers_opening(question, text, tag, response.truncated)
    return read_answer(question, text, tag, response.thought)


def _saved_response(record: Record) -> Response:
    if "replies" in record:
        return together([Response(**reply) for reply in record["replies"]])
    # The first release marked a server's reply only by not counting its tokens.
    served = "thought" in record or (record["tokens"] is None and "chance" not in record)
    return Response(record["text"], record["truncated"], record["tokens"], record.get("thought", ""), served)


def _judged(judge: Judge, questions: Sequence[Question], records: Mapping[str, Record]) -> dict[str, Record]:
    """Where the judge fails, so does the record. It keeps its reply, so only the judge is asked again."""
    answers = [(question, records[question.id].get("answer", "")) for question in questions]
    doubtful = [(question, answer) for question, answer in answers if answer_judging.needs_judge(question, answer)]
    return {
        question.id: records[question.id] | {"judged": True, "correct": right == 1, "failed": math.isnan(right)}
        for (question, _), right in zip(doubtful, answer_judging.verdicts(judge, doubtful), strict=True)
    }


def _chance(question: Question) -> float:
    """How often a blind guess is right: at one option, at one for each part, or at any set of options."""
    if question.is_open:
        return 0.0
    if isinstance(question, AuthorsQuestion) and question.parts:
        return 1 / math.prod(question.parts)
    if not isinstance(question.answer, str):
        return 1 / (2 ** len(question.options) - 1)
    texts = [same_text(option) for option in question.options]
    return texts.count(texts[LETTERS.index(question.answer)]) / len(texts)


def _digest_of(question: Question) -> str:
    """So that an edited question is answered again."""
    return _digest(describe(question), *sorted(question.gold))


def _digest(*texts: str) -> str:
    return key_data(*texts).tobytes().hex()
