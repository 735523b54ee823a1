"""`socialjax eval` on several models or benchmarks: each on each, and then their table."""

import argparse
import contextlib
import gc
import io
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from socialjax.report import benchmark_tables
from socialjax.report.benchmarks import AVERAGE, main_table
from socialjax.report.variants import read_member
from socialjax.runtime import hosts, table_folder
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.files import write_json
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import AnyPath, as_path, children, in_bucket
from socialjax.runtime.run_folder import locked
from socialjax.runtime.sweep_folder import is_sweep, read_sweep
from socialjax.runtime.table_folder import Source, TableFolder, TableRow, is_table, read_table

log = logging.getLogger(__name__)

_OWN_ROW = {"step": None, "shots": 0, "votes": 1}  # flags that make another row of one model, unless they are this
_SCRAPS = (".lock", f"{table_folder.FILE}.partial")

Models = dict[int | None, str | None]  # of a row, by seed. None for a run that has not finished.
Value = TypeVar("Value")
Step = Callable[[argparse.Namespace], object]


def is_wanted(args: argparse.Namespace) -> bool:
    models = args.model or []
    if len(models) > 1 or len(args.data) > 1 or is_table(as_path(args.workdir)):
        return True
    return any(_is_sweep(model, args) for model in models)


def evaluate(args: argparse.Namespace, check: Step, run: Step) -> None:
    """`check` and `run` get the flags of one cell. All cells are checked before the first runs."""
    folder, rows = as_path(args.workdir), _rows(args)
    sources = _once({_source(without_keys(data)): data for data in args.data}, args.data, "--data")
    before = _stored(folder)
    row_names = _names(list(rows), {row.source: name for name, row in before.rows.items()})
    columns = _names(list(sources), {source: name for name, source in before.benchmarks.items()}, AVERAGE)
    added = {row_names[source]: TableRow(source, list(models)) for source, models in rows.items()}
    table = TableFolder(folder, {**before.rows, **added}, {name: source for source, name in columns.items()})
    cells = {
        f"{row_names[row]}{'' if seed is None else f', seed {seed},'} on {columns[source]}": vars(args)
        | {"model": model, "data": data, "workdir": str(table.cell(row_names[row], columns[source], seed))}
        for row, models in rows.items()
        for seed, model in models.items()
        for source, data in sources.items()
        if model
    }
    for name, flags in cells.items():
        try:
            check(argparse.Namespace(**flags))
        except UserError as error:
            raise type(error)(f"{name}: {error}") from None
    with locked(folder):
        if _stored(folder) != before:
            raise UserError(f"Another command has just added to {folder}. Run this one again.")
        table.save()
        failures = []
        for number, (name, flags) in enumerate(cells.items(), 1):
            log.info("Evaluation %d of %d: %s", number, len(cells), name)
            try:
                with contextlib.redirect_stdout(io.StringIO()):  # its scores are in the table
                    run(argparse.Namespace(**flags))
            except Unreachable:
                raise
            except UserError as error:
                log.warning("%s failed: %s", name, error)
                failures.append(f"{name}: {error}")
            gc.collect()  # the next model needs this one's memory
        _report(folder)
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {len(cells)} evaluations failed.", *failures]))


def _stored(folder: AnyPath) -> TableFolder:
    if is_table(folder):
        return read_table(folder)
    if folder.is_file() or any(path.name not in _SCRAPS for path in children(folder)):
        raise UserError(f"{folder} holds other work. Give several models or benchmarks a --workdir of their own.")
    return TableFolder(folder)


def _rows(args: argparse.Namespace) -> dict[Source, Models]:
    if not args.model:
        raise UserError("A table of benchmarks has a row for each model. Add --model.")
    flags = "".join(
        f",{flag}={x}" for flag, usual in _OWN_ROW.items() if (x := getattr(args, flag)) not in (None, usual)
    )
    rows: list[tuple[Source, Models]] = []
    for model in args.model:
        if _is_sweep(model, args):
            rows += _variants(as_path(model))
        else:
            rows.append(((model,) if args.url else _source(model), {None: model}))
    return _once({(*source[:-1], source[-1] + flags): models for source, models in rows}, rows, "--model")


def _variants(folder: AnyPath) -> list[tuple[Source, Models]]:
    """A run that has not finished would be scored at another step than the rest."""
    sweep, rows = read_sweep(folder), []
    for name in sweep.variants:
        runs = {seed: read_member(sweep.run(name, seed)) for seed in sweep.seeds}
        for run in (run for run in runs.values() if run.trouble):
            log.warning("%s is left out: %s. Finish the sweep, and run this command again.", run.folder, run.trouble)
        models: Models = {seed: None if run.trouble else str(run.folder) for seed, run in runs.items()}
        rows.append(((*folder.parts, without_keys(name)), models))
    if not any(model for _, models in rows for model in models.values()):
        raise UserError(f"No run of the sweep {folder} has finished. Let it go on first.")
    return rows


def _is_sweep(model: str, args: argparse.Namespace) -> bool:
    return not args.url and is_sweep(as_path(model))


def _source(name: str) -> Source:
    """A path is the same from any working directory."""
    return tuple(as_path(name).parts) if in_bucket(name) or os.path.exists(os.path.expanduser(name)) else (name,)


def _once(found: dict[Source, Value], given: Sequence[object], flag: str) -> dict[Source, Value]:
    if len(found) < len(given):
        raise UserError(f"{flag} names one thing twice. Name each once.")
    return found


def _names(sources: Sequence[Source], known: Mapping[Source, str], *reserved: str) -> dict[Source, str]:
    """A new one gets as much of the end of its path as tells it apart. Names stay, since folders have them."""
    names = dict(known)
    for source in (source for source in sources if source not in known):
        others = {*sources, *known} - {source}
        ends = [source[-depth:] for depth in range(1, len(source) + 1)]
        name = "/".join(next((end for end in ends if all(other[-len(end) :] != end for other in others)), source))
        while name in (*names.values(), *reserved):
            name += "+"
        names[source] = name
    return names


def _report(folder: AnyPath) -> None:
    def write() -> None:
        table = main_table([folder])
        write_json(folder / "results.json", {"scores": list(benchmark_tables.records(table))})
        print(benchmark_tables.written(table, "terminal"), end="")
        try:
            benchmark_tables.save(table, folder)
            log.info("The page and the tables are in %s", folder)
        except UserError as error:
            log.warning("No report was written. %s The results are safe.", error)

    hosts.on_first(write)
