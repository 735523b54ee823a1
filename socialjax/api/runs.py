"""A run folder for a user's script."""

import os
from typing import Any

from socialjax.report.runs import latest
from socialjax.runtime import table_folder
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, read_lines
from socialjax.runtime.paths import as_path
from socialjax.runtime.run_folder import is_run, read_config


class Run(os.PathLike[str]):
    """A folder of `train` or `eval`, read anew at each access. Each list of records is ready for `pandas.DataFrame`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(os.fspath(folder))
        self._is_table = table_folder.is_table(self.folder)
        (table_folder.read_table if self._is_table else read_config)(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Run({str(self)!r})"

    @property
    def config(self) -> dict[str, Any]:
        return read_json(self.folder / table_folder.FILE) if self._is_table else read_config(self.folder)

    @property
    def results(self) -> dict[str, Any]:
        if not (path := self.folder / "results.json").exists():
            raise UserError(f"{self} has no results yet. Start it again with the same settings to let it finish.")
        return read_json(path)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """A record for each step of each stage."""
        return read_lines(self.folder / "metrics.jsonl")

    @property
    def rollouts(self) -> list[dict[str, Any]]:
        """A record for each sample that GRPO drew."""
        files = sorted(self.folder.glob("rollouts/*.jsonl"))
        return [{"step": int(path.stem), **sample} for path in files for sample in read_lines(path)]

    @property
    def records(self) -> list[dict[str, Any]]:
        """A record for each question or episode of each evaluation."""
        if self._is_table:
            table = table_folder.read_table(self.folder)
            return [
                {"variant": row, "benchmark": benchmark, "seed": seed, **record}
                for row, benchmark, seed in table.cells()
                if is_run(cell := table.cell(row, benchmark, seed))
                for record in Run(cell).records
            ]
        if "method" in self.config:
            files = sorted(self.folder.glob("evals/*.jsonl"))
        else:
            files = [self.folder / "records.jsonl", self.folder / "episodes.jsonl"]
        return [{"evaluation": path.stem, **record} for path in files for record in latest(read_lines(path))]
