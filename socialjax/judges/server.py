"""A judge behind an OpenAI-compatible server: one call per case, all dimensions in one JSON object."""

import dataclasses
import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from socialjax.judges.reasons import note
from socialjax.judges.rubric import Case, Rubric
from socialjax.runtime import thinking, usage
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import ChatClient
from socialjax.runtime.replies import Reply, Request
from socialjax.runtime.server_log import describe

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.I)
_TOKENS = 1024  # the scores need few; a reasoning model spends the rest before it answers
_TOKENS_PER_REASON = 256
_HOPELESS = 16  # cases that a judge may fail before its first score


@dataclasses.dataclass(frozen=True)
class ServerJudge:
    client: ChatClient
    max_tokens: int | None = None
    reasons: bool = False  # writes down its reasoning before each score

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        """Whole-number scores, and a row of NaN for each case that got no valid reply."""
        scores = np.full((len(cases), len(rubric.dimensions)), np.nan, dtype=np.float32)
        usage.count("judge_calls", len(cases))
        marked = list(map(_has_markers, cases))
        for wary in sorted(set(marked)):
            rows = [row for row in range(len(cases)) if marked[row] == wary]
            scores[rows] = self._score(rubric, [cases[row] for row in rows], wary)
        if self.client.failures.total() >= _HOPELESS and self.client.cache.is_empty():
            raise UserError(f"The judge has scored nothing. It {describe(self.client.failures)}.")
        return scores

    def start(self, rubric: Rubric, cases: Sequence[Case]) -> None:
        """Sends the cases that `score` will be given. See `asking_ahead`."""
        for case in cases:
            valid = functools.partial(self._is_valid, rubric, _has_markers(case))
            self.client.start(self._request(rubric, case), valid)

    def _request(self, rubric: Rubric, case: Case) -> Request:
        limit = self.max_tokens or _TOKENS + (_TOKENS_PER_REASON * len(rubric.dimensions) if self.reasons else 0)
        messages = [{"role": "user", "content": _prompt(rubric, case, self.reasons)}]
        return Request(messages, limit, schema=_schema(rubric, self.reasons))

    def _read(self, rubric: Rubric, wary: bool, reply: Reply) -> list[float] | None:
        return None if reply.truncated else _scores(rubric, _said(reply.text, wary), self.reasons)

    def _is_valid(self, rubric: Rubric, wary: bool, reply: Reply) -> bool:
        return self._read(rubric, wary, reply) is not None

    def _score(self, rubric: Rubric, cases: Sequence[Case], wary: bool) -> list[list[float]]:
        requests = [self._request(rubric, case) for case in cases]
        replies = self.client.ask(requests, functools.partial(self._is_valid, rubric, wary))
        rows = [self._read(rubric, wary, reply) if isinstance(reply, Reply) else None for reply in replies]
        for case, reply, row in zip(cases, replies, rows, strict=True):
            if row and isinstance(reply, Reply):
                note(rubric, case, _reason(reply, _said(reply.text, wary), self.reasons))
        return [row or [np.nan] * len(rubric.dimensions) for row in rows]


@dataclasses.dataclass(frozen=True)
class Starter:
    """Stands in for a judge in a rehearsal of the scoring: it sends the cases off, and scores none."""

    judge: ServerJudge

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        self.judge.start(rubric, cases)
        return np.full((len(cases), len(rubric.dimensions)), np.nan, np.float32)


def _has_markers(case: Case) -> bool:
    return any(thinking.blocks(text) for text in case.values())


def _prompt(rubric: Rubric, case: Case, reasons: bool) -> str:
    # Servers do not show the schema to the model, and some ignore it, so the prompt also says what it demands.
    keys = [f'"{d.name}" (a whole number from {d.low} to {d.high}): {d.question}' for d in rubric.dimensions]
    if reasons:
        keys.append('Under each key put an object: first "reasoning", a few sentences, and then "score", the number.')
    return "\n".join([rubric.render(case), "", "Reply with one JSON object and nothing else. Its keys:", *keys])


def _schema(rubric: Rubric, reasons: bool) -> dict[str, Any]:
    scores: dict[str, Any] = {d.name: {"type": "integer", "enum": list(d.scale)} for d in rubric.dimensions}
    if reasons:
        scores = {name: _object({"reasoning": {"type": "string"}, "score": score}) for name, score in scores.items()}
    return _object(scores)


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _said(text: str, wary: bool) -> str:
    """The reply after the judge's thinking. `wary` is for a case with markers of thinking, which a judge may quote."""
    text = text.strip()
    if _pairs(text) is not None:
        return text
    if wary and [(block.start, block.has_opening) for block in thinking.blocks(text)] != [(0, True)]:
        return ""
    return thinking.split(text).said


def _scores(rubric: Rubric, said: str, reasons: bool) -> list[float] | None:
    """The scores, if all that is said is the object asked for. Searching in it could find a score the policy wrote."""
    pairs = _pairs(said)
    if pairs is None or len(pairs) != len(rubric.dimensions):
        return None
    given = {name: _after_reasoning(value) if reasons else value for name, value in pairs}
    sound = all(type(given.get(d.name)) in (int, float) and given[d.name] in d.scale for d in rubric.dimensions)
    return [given[d.name] for d in rubric.dimensions] if sound else None


def _reason(reply: Reply, said: str, reasons: bool) -> str:
    """Of a valid reply: the reasons that were asked for or, failing those, the judge's own thinking."""
    if reasons:
        return "\n".join(f"{name}: {dict(given)['reasoning']}" for name, given in _pairs(said) or ())
    blocks = [] if said == reply.text.strip() else thinking.blocks(reply.text)
    return (reply.reasoning or "\n".join(block.content for block in blocks)).strip()


def _pairs(text: str) -> tuple[tuple[str, Any], ...] | None:
    """A JSON object, which may stand in a code fence. A dict would hide a repeated key."""
    fenced = _FENCED.fullmatch(text)
    try:
        pairs = json.loads(fenced[1] if fenced else text, object_pairs_hook=tuple, strict=False)
    except (ValueError, RecursionError):
        return None
    return pairs if isinstance(pairs, tuple) else None


def _after_reasoning(pairs: Any) -> Any:
    match pairs:
        case tuple([("reasoning", str()), ("score", score)]):
            return score
    return None
