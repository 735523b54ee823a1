"""Scores in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from socialjax.evaluation.intervals import percent

RATES = ("accuracy", "format", "no_answer", "truncated")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)  # names from data stay text
    console.width = max(console.width, 120)
    console.print(f"\n{title}", table)


def print_scores(title: str, summaries: Mapping[str, Mapping[str, Any]], rates: Sequence[str] = RATES) -> None:
    print_table(
        f"{title}, in percent with 95% intervals",
        ["", "items", *(name.replace("_", " ") for name in rates)],
        ([name, _count(summary), *(percent(summary[rate]) for rate in rates)] for name, summary in summaries.items()),
    )


def _count(summary: Mapping[str, Any]) -> str:
    return str(summary["accuracy"]["count"]) + (f" (+{summary['failed']} failed)" if summary.get("failed") else "")
