"""The folder of `eval` on several models or benchmarks: `benchmarks.json`, and an ordinary folder for each cell."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.sweep_folder import folder_name

FORMAT_VERSION = 1
FILE = "benchmarks.json"

Source = tuple[str, ...]  # the parts of a path, or a name. A later command finds its rows and columns by it.


class TableRow(NamedTuple):
    source: Source
    seeds: Sequence[int | None]  # None alone, unless it is a sweep's variant


@dataclasses.dataclass(frozen=True)
class TableFolder:
    folder: AnyPath
    rows: Mapping[str, TableRow] = dataclasses.field(default_factory=dict)
    benchmarks: Mapping[str, Source] = dataclasses.field(default_factory=dict)

    def cell(self, row: str, benchmark: str, seed: int | None) -> AnyPath:
        folder = self.folder / "evals" / folder_name(benchmark) / folder_name(row)
        return folder if seed is None else folder / f"seed-{seed}"

    def cells(self) -> Iterator[tuple[str, str, int | None]]:
        for name, row in self.rows.items():
            yield from ((name, benchmark, seed) for benchmark in self.benchmarks for seed in row.seeds)

    def save(self) -> None:
        rows = [{"name": name, **row._asdict()} for name, row in self.rows.items()]
        benchmarks = [{"name": name, "source": source} for name, source in self.benchmarks.items()]
        write_json(self.folder / FILE, {"format_version": FORMAT_VERSION, "rows": rows, "benchmarks": benchmarks})


def is_table(folder: AnyPath) -> bool:
    return (folder / FILE).is_file() and "format_version" in read_json(folder / FILE)


def read_table(folder: AnyPath) -> TableFolder:
    stored = read_json(folder / FILE)
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} has format {stored['format_version']}, from a newer socialjax. Upgrade to open it.")
    rows = {row["name"]: TableRow(tuple(row["source"]), row["seeds"]) for row in stored["rows"]}
    return TableFolder(folder, rows, {column["name"]: tuple(column["source"]) for column in stored["benchmarks"]})
