"""Answering a set of questions, resumably, and turning the records into scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.questions import Question
from socialjax.evaluation import intervals
from socialjax.evaluation.answers import read_reply
from socialjax.evaluation.prompting import describe
from socialjax.evaluation.responders import Responder, Response
from socialjax.runtime.files import append_lines, read_lines, write_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.seeds import key_data

Record = dict[str, Any]


def answer_all(
    respond: Responder, questions: Sequence[Question], tag: str, batch_size: int, path: AnyPath | None = None
) -> list[Record]:
    """A record per question, saved to `path` as they come. Those already there are kept; failed ones are retried."""
    digests = {question.id: _digest(describe(question), *sorted(question.gold)) for question in questions}
    saved = read_lines(path) if path else []
    # Those of questions that are not asked this time stay in the file.
    records = {r["id"]: r for r in saved if not r["failed"] and r["digest"] == digests.get(r["id"], r["digest"])}
    # A question that was only filed differently keeps its answer.
    records |= {q.id: records[q.id] | _filing(q) for q in questions if q.id in records}
    if path and path.exists():
        write_lines(path, records.values())
    # Neighbours in length share a batch, which saves padding.
    pending = sorted((q for q in questions if q.id not in records), key=lambda q: len(describe(q)))
    progress = Progress(f"eval {path.stem}" if path else "validation", len(questions), len(questions) - len(pending))
    for start in range(0, len(pending), batch_size):
        batch = pending[start : start + batch_size]
        new = [_record(q, response, tag, digests[q.id]) for q, response in zip(batch, respond(batch), strict=True)]
        records |= {record["id"]: record for record in new}
        if path:
            append_lines(path, new)
        progress.advance(len(batch))
    return [records[question.id] for question in questions]


def summarise(records: Sequence[Record]) -> dict[str, Any]:
    """Accuracy counts a group of parts as one item. Failed questions are counted, and left out of every rate."""
    answered = [record for record in records if not record["failed"]]
    items = list(items_of(records).values())
    categories = sorted({item["category"] for item in items})
    return {
        "accuracy": rate(items, "correct"),
        **{name: rate(answered, name) for name in ("format", "no_answer", "truncated")},
        "by_category": {name: rate([i for i in items if i["category"] == name], "correct") for name in categories},
        "failed": len(records) - len(answered),
    }


def paired_gain(before: Sequence[Record], after: Sequence[Record]) -> intervals.Estimate:
    """The change in accuracy on the items that both answered."""
    old, new = items_of(before), items_of(after)
    shared = [key for key in old if key in new]
    gains = [new[key]["correct"] - old[key]["correct"] for key in shared]
    return intervals.mean(gains, [old[key]["cluster"] for key in shared])


def rate(records: Sequence[Mapping[str, Any]], field: str) -> intervals.Estimate:
    return intervals.rate([record[field] for record in records], [record["cluster"] for record in records])


def items_of(records: Sequence[Record]) -> dict[tuple[str, str], Record]:
    groups = defaultdict(list)
    for record in records:
        groups[("group", record["group"]) if record["group"] else ("id", record["id"])].append(record)
    return {
        key: parts[0] | {"correct": all(part["correct"] for part in parts)}
        for key, parts in groups.items()
        if not any(part["failed"] for part in parts)
    }


def _record(question: Question, response: Response | None, tag: str, digest: str) -> Record:
    record = {
        "id": question.id,
        "digest": digest,  # so that an edited question is answered again
        **_filing(question),
        "gold": sorted(question.gold),
        "failed": response is None,
    }
    if response is None:
        return record
    reading = read_reply(response.text, question.options, tag)
    return record | {
        "choice": sorted(reading.choice),
        "correct": reading.choice == question.gold,
        "format": reading.well_formed,
        "no_answer": not reading.choice,
        "truncated": response.truncated,
        "tokens": response.tokens,
        "reasoning": reading.reasoning,
        "text": response.text,
    }


def _filing(question: Question) -> Record:
    cluster = question.cluster or _digest(question.story or question.id)
    return {"category": question.category, "group": question.group, "cluster": cluster}


def _digest(*texts: str) -> str:
    return key_data(*texts).tobytes().hex()
