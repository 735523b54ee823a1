"""What `socialjax report` does, and `socialjax sweep` at its end."""

import logging
from collections.abc import Sequence

from socialjax.report.comparison import compare
from socialjax.report.formats import written
from socialjax.report.page import save
from socialjax.report.rating import tables_formats, tables_study
from socialjax.report.rating.answers_files import read_answers
from socialjax.report.rating.judging_files import read_judges
from socialjax.report.rating.study import is_study, read_study
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, as_path

log = logging.getLogger(__name__)


def report(folders: Sequence[str], format_name: str, to: str | None) -> None:
    paths = list(map(as_path, folders))
    if studies := list(dict.fromkeys(filter(is_study, paths))):
        if len(studies) > 1:
            raise UserError(f"{studies[0]} and {studies[1]} are two studies. Report on one at a time.")
        report_study(studies[0], [path for path in paths if path not in studies], format_name, to)
        return
    if files := [path for path in paths if path.is_file()]:
        raise UserError(f"{files[0]} is a file. Name a run's folder or, before files of ratings, their study's folder.")
    comparison = compare(folders)
    print(written(comparison, format_name), end="")
    if to:
        save(comparison, as_path(to))
        log.info("The page, the tables and the plot are in %s", to)


def report_study(folder: AnyPath, files: Sequence[AnyPath], format_name: str, to: str | None) -> None:
    study = read_study(folder)
    found = tables_study.findings(study, read_answers(study, folder, files), read_judges(study, folder))
    print(tables_formats.written(found, format_name), end="")
    if to:
        tables_formats.save(found, folder.name, as_path(to))
        log.info("The page and the tables are in %s", to)
