"""Why a served judge scored as it did. Scores are arrays and pass through many hands, so reasons go beside them."""

import contextlib
import contextvars
from collections.abc import Iterator

from socialjax.judges.rubric import Case, Rubric

_CHARACTERS = 2000  # of a reason, from its end, where a long thought concludes


class Reasons:
    def __init__(self) -> None:
        self._given: dict[tuple, str] = {}

    def add(self, rubric: Rubric, case: Case, reason: str) -> None:
        self._given[rubric, *case.items()] = reason if len(reason) <= _CHARACTERS else f"... {reason[-_CHARACTERS:]}"

    def of(self, rubric: Rubric, case: Case) -> str:
        """Empty where the judge gave none, or was not asked."""
        return self._given.get((rubric, *case.items()), "")


_listener: contextvars.ContextVar[Reasons | None] = contextvars.ContextVar("reasons", default=None)


@contextlib.contextmanager
def noted() -> Iterator[Reasons]:
    """Collects the reasons that judges give within the block."""
    token = _listener.set(reasons := Reasons())
    try:
        yield reasons
    finally:
        _listener.reset(token)


def note(rubric: Rubric, case: Case, reason: str) -> None:
    if reason and (reasons := _listener.get()):
        reasons.add(rubric, case, reason)
