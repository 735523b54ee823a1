"""A judge behind an OpenAI-compatible server: one call per case, all dimensions in one JSON object."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from socialjax.judges.rubric import Case, Rubric
from socialjax.runtime.http import ChatClient, Reply, Request

# What a server that does not enforce the schema may put around the object: the model's thinking and a code fence.
_WRAPPED = re.compile(r"(?:<think>.*?</think>)?\s*(?:```(?:json)?(.*)```|(.*))", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class ServerJudge:
    client: ChatClient
    max_tokens: int = 1024  # the scores need few; a reasoning model spends the rest before it answers

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        """Whole-number scores, and a row of NaN for each case that got no valid reply."""
        schema = _schema(rubric)
        requests = [
            Request([{"role": "user", "content": _prompt(rubric, case)}], self.max_tokens, schema=schema)
            for case in cases
        ]
        replies = self.client.complete(requests, valid=lambda reply: _read(rubric, reply) is not None)
        scores = np.full((len(cases), len(rubric.dimensions)), np.nan, dtype=np.float32)
        for row, reply in enumerate(replies):
            if reply is not None:
                scores[row] = _read(rubric, reply)
        return scores


def _prompt(rubric: Rubric, case: Case) -> str:
    # Servers do not show the schema to the model, and some ignore it, so the prompt also says what it demands.
    keys = [f'"{d.name}" (a whole number from {d.low} to {d.high}): {d.question}' for d in rubric.dimensions]
    return "\n".join([rubric.render(case), "", "Reply with one JSON object and nothing else. Its keys:", *keys])


def _schema(rubric: Rubric) -> dict[str, Any]:
    properties = {d.name: {"type": "integer", "enum": list(d.scale)} for d in rubric.dimensions}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _read(rubric: Rubric, reply: Reply) -> list[float] | None:
    """The scores, if the whole reply is the object asked for. Searching in it could find a score the policy wrote."""
    match = _WRAPPED.fullmatch(reply.text.strip())
    if reply.truncated or match is None:
        return None
    try:
        pairs = json.loads(match[1] or match[2] or "", object_pairs_hook=tuple)  # a dict would hide a repeated key
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, tuple) or len(pairs) != len(rubric.dimensions):
        return None
    given = dict(pairs)
    sound = all(type(given.get(d.name)) in (int, float) and given[d.name] in d.scale for d in rubric.dimensions)
    return [given[d.name] for d in rubric.dimensions] if sound else None
