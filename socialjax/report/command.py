"""What `socialjax report` does, and `socialjax sweep` at its end."""

import logging
from collections.abc import Sequence

from socialjax.report.comparison import compare
from socialjax.report.formats import FORMATS
from socialjax.report.page import save
from socialjax.runtime.paths import as_path

log = logging.getLogger(__name__)


def report(folders: Sequence[str], format_name: str, to: str | None) -> None:
    comparison = compare(folders)
    print(FORMATS[format_name](comparison), end="")
    if to:
        save(comparison, as_path(to))
        log.info("The page, the tables and the plot are in %s", to)
