"""What `socialjax report` does, and `socialjax sweep` at its end."""

import logging
from collections.abc import Sequence

from socialjax.report import benchmark_tables
from socialjax.report.benchmarks import main_table
from socialjax.report.comparison import compare
from socialjax.report.formats import written
from socialjax.report.page import save
from socialjax.report.rating import tables_formats, tables_study
from socialjax.report.rating.answers_files import read_answers
from socialjax.report.rating.judging_files import read_judges
from socialjax.report.rating.study import is_study, read_study
from socialjax.report.selection import EVERYTHING, Selection
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.table_folder import is_table

log = logging.getLogger(__name__)


def report(folders: Sequence[str], format_name: str, to: str | None, selection: Selection = EVERYTHING) -> None:
    paths, label = list(map(as_path, folders)), selection.label
    if studies := list(dict.fromkeys(filter(is_study, paths))):
        if len(studies) > 1:
            raise UserError(f"{studies[0]} and {studies[1]} are two studies. Report on one at a time.")
        if selection != Selection(label=label):
            raise UserError("--rows, --columns, --reference and --rename are not for a study. Leave them out.")
        report_study(studies[0], [path for path in paths if path not in studies], format_name, to, label)
        return
    if files := [path for path in paths if path.is_file()]:
        raise UserError(f"{files[0]} is a file. Name a run's folder or, before files of ratings, their study's folder.")
    if any(map(is_table, paths)):
        table = main_table(paths, selection)
        print(benchmark_tables.written(table, format_name, label), end="")
        if to:
            benchmark_tables.save(table, as_path(to), label)
            log.info("The page and the tables are in %s", to)
        return
    comparison = compare(folders, selection)
    print(written(comparison, format_name, label), end="")
    if to:
        save(comparison, as_path(to), label=label)
        log.info("The page, the tables and the plot are in %s", to)


def report_study(
    folder: AnyPath, files: Sequence[AnyPath], format_name: str, to: str | None, label: str | None = None
) -> None:
    study = read_study(folder)
    found = tables_study.findings(study, read_answers(study, folder, files), read_judges(study, folder))
    print(tables_formats.written(found, format_name, label), end="")
    if to:
        tables_formats.save(found, folder.name, as_path(to), label)
        log.info("The page and the tables are in %s", to)
