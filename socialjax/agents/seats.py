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
    _name: object = dataclasses.field(default_factory=object)  # the seat itself would keep its engine alive

    def generate(
        self,
        prompts: Mapping[int, Sequence[int]],
        identities: Mapping[int, tuple[int | str, ...]],
        settings: SamplerSettings,
    ) -> dict[int, Completion]:
        requests = [Request(prompts[row], identities[row], (self._name, row)) for row in prompts]
        groups = self.engine.complete(requests, dataclasses.replace(settings, micro_batch=0), batch_size=self.rows)
        return {row: completion for row, (completion,) in zip(prompts, groups, strict=True)}
