"""Generated stories whose mental states, and so whose answers and reasoning, are known exactly."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import overload

from socialjax.data.questions import Question
from socialjax.data.stories import hard, simple, twins
from socialjax.data.stories.perturb import corruptions, with_distractors
from socialjax.runtime.errors import UserError, suggest

__all__ = ["NAMES", "SPLITS", "corruptions", "load", "with_distractors"]

_GENERATORS: dict[str, Callable[[str, int], Question]] = {
    "easy-stories": functools.partial(simple.generate, easy=True),
    "stories": simple.generate,
    "open-stories": simple.generate_open,
    "easy-twin-stories": functools.partial(twins.generate, easy=True),
    "twin-stories": twins.generate,
    "hard-stories": hard.generate,
}
_COUNTS = {"train": 100_000, "validation": 1_200, "test": 2_400}

NAMES = tuple(_GENERATORS)
SPLITS = tuple(_COUNTS)


@dataclasses.dataclass(frozen=True)
class _Stories(Sequence[Question]):
    """Makes each question when it is asked for."""

    generate: Callable[[str, int], Question]
    split: str
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Question: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Question]: ...
    def __getitem__(self, index: int | slice) -> Question | Sequence[Question]:
        if isinstance(index, slice):
            return dataclasses.replace(self, indices=self.indices[index])
        return self.generate(self.split, self.indices[index])


def load(name: str, split: str, count: int | None = None) -> Sequence[Question]:
    """The first `count` questions of an endless split. Question i depends on nothing but the name, the split and i."""
    if name not in NAMES:
        raise UserError(f"There is no story generator {name!r}. {suggest(name, NAMES)}")
    if split not in SPLITS:
        raise UserError(f"{name} has no split {split!r}. {suggest(split, SPLITS)}")
    if count is not None and count < 0:
        raise UserError(f"Cannot make {count} stories. Ask for 0 or more.")
    return _Stories(_GENERATORS[name], split, range(_COUNTS[split] if count is None else count))
