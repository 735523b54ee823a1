"""A model's place in a batch of dialogues."""

import dataclasses
from collections.abc import Mapping, Sequence

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Completion, Request


@dataclasses.dataclass(frozen=True, eq=False)
class Seat:
    """Each of its rows is a session of the engine, so a turn reads only what is new in its prompt."""

    engine: Engine
    rows: int
    steady: bool  # the batch keeps its size
    _name: object = dataclasses.field(default_factory=object)  # the seat itself would keep its engine alive

    def generate(
        self,
        prompts: Mapping[int, Sequence[int]],
        identities: Mapping[int, tuple[int | str, ...]],
        settings: SamplerSettings,
    ) -> dict[int, Completion]:
        requests = [Request(prompts[row], identities[row], (self._name, row), place=row) for row in prompts]
        settings = dataclasses.replace(settings, micro_batch=0)
        groups = self.engine.complete(requests, settings, batch_size=self.rows, shrink=not self.steady)
        return {row: completion for row, (completion,) in zip(prompts, groups, strict=True)}
