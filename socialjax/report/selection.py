"""Which rows and columns a report shows, and under what names."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

from socialjax.runtime.errors import UserError, suggest


@dataclasses.dataclass(frozen=True)
class Selection:
    """Rows and columns go by the names that they have without it."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    reference: str | None = None
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    label: str | None = None  # of the first table, in LaTeX

    def __post_init__(self) -> None:
        if self.label is not None and not re.fullmatch(r"[\w:.-]+", self.label, re.ASCII):
            raise UserError(f"--label is {self.label!r}. Use letters, digits and any of : . _ -, as in tab:main.")

    def pick_rows(self, known: Sequence[str]) -> list[str]:
        rows = _picked("--rows", self.rows, known)
        _picked("--reference", [] if self.reference is None else [self.reference], rows)
        return rows

    def pick_columns(self, known: Sequence[str]) -> list[str]:
        return _picked("--columns", self.columns, known)

    def check_names(self, *kinds: Collection[str]) -> None:
        """`kinds` are all the rows and, if they can be renamed, all the columns."""
        _picked("--rename", list(self.names), [name for kind in kinds for name in kind])
        for old, new in self.names.items():
            others = [self.name(name) for kind in kinds if old in kind for name in kind if name != old]
            if not new.strip() or new in others:
                raise UserError(f"--rename would call {old} {new!r}. Give each a name of its own.")

    def name(self, known_as: str) -> str:
        return self.names.get(known_as, known_as)


EVERYTHING = Selection()


def _picked(flag: str, wanted: Sequence[str], known: Sequence[str]) -> list[str]:
    for name in wanted:
        if name not in known:
            raise UserError(f"{flag} names {name!r}, which the report does not have. {suggest(name, known)}")
    return list(dict.fromkeys(wanted or known))
