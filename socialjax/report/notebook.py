"""The report in Jupyter and Colab."""

import dataclasses
import os

from socialjax.report import formats
from socialjax.report.comparison import compare
from socialjax.report.page import render


@dataclasses.dataclass(frozen=True, repr=False)
class _Shown:
    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def show(*folders: str | os.PathLike[str]) -> _Shown:
    """The report on a run, a sweep or several folders, of which the first is the reference. It writes nothing.

    As the last line of a cell it displays tables, curves and examples. Printed, it gives the tables.
    """
    comparison = compare([os.fspath(folder) for folder in folders])
    return _Shown(render(comparison, "report.html"), formats.terminal(comparison))
