"""What the engine is asked, and what it answers."""

import dataclasses
from collections.abc import Hashable, Sequence


@dataclasses.dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    identity: tuple[int | str, ...]  # all that its randomness follows from
    session: Hashable = None  # keeps the prompt and the first sample cached, until its next request
    limits: Sequence[int] = ()  # on each sample's tokens, where they are lower than that of the settings


@dataclasses.dataclass(frozen=True)
class Completion:
    tokens: list[int]  # with the end token, unless truncated
    logprobs: list[float]
    truncated: bool
