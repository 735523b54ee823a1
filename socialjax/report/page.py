"""The HTML page, which holds all it needs, and the files that are written with it."""

import base64
import functools
import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from socialjax.report import curves, drawing, explorer, formats, tables
from socialjax.report.comparison import Comparison, Row, compare
from socialjax.report.measures import Measure
from socialjax.report.runs import RunRecord
from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError
from socialjax.runtime.outputs import LEDGER, write_own
from socialjax.runtime.paths import AnyPath, as_path, modified
from socialjax.runtime.run_folder import CONTENTS
from socialjax.runtime.text import encodable

log = logging.getLogger(__name__)

_MARKS = {
    "report.html": " · socialjax</title>".encode(),
    "table.txt": "───".encode(),
    "table.md": b"| --- | ---:",
    "table.csv": b"variant,part,measure,runs,values,",
    "table.tex": rb"% Needs \usepackage{booktabs}",
    "comparison.png": b"Matplotlib",
}
# Bytes of samples and dialogues. A notebook stores every output, and sends it through its server.
_ROOM = {"page.html": 20_000_000, "report.html": 1_000_000}


def write_report(folder: str | AnyPath) -> None:
    """Writes a run's or a sweep's report.html, and for a sweep also the tables and the plot. All hosts call it."""

    def write() -> None:
        try:
            comparison = compare([folder])
            save(comparison, as_path(folder), page_only=comparison.run is not None)
            log.info("The report is in %s", as_path(folder) / "report.html")
        except UserError as error:
            log.warning("No report was written. %s The results are safe.", error)
        except Exception as error:  # the work is done and saved, whatever went wrong here
            log.warning("No report was written (%r). The results are safe, and `socialjax report` tries again.", error)

    hosts.on_first(write)


def save(comparison: Comparison, folder: AnyPath, page_only: bool = False, label: str | None = None) -> None:
    texts = {"report.html": render(comparison, "page.html")}
    if not page_only:
        texts |= {
            f"table.{suffix}": formats.written(comparison, name, label) for name, suffix in formats.SUFFIXES.items()
        }
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    if not page_only:
        from socialjax.report.figure import comparison_png  # matplotlib's figures take a second to import

        files["comparison.png"] = comparison_png(comparison)
    write_own(folder, files, _is_from_first_release)


def _is_from_first_release(path: AnyPath) -> bool:
    """Version 0.1.0 kept no ledger. Its files bear a mark, and were written within seconds of the page."""
    page = path.parent / "report.html"
    if (path.parent / LEDGER).exists() or not (page.is_file() and path.is_file()):
        return False
    marked = all(_MARKS[file.name] in file.read_bytes() for file in (page, path))
    return marked and abs(modified(path) - modified(page)) < 10


def render(comparison: Comparison, template: str) -> str:
    """`page.html` is a document, and `report.html` its body, whose styles apply only within it."""
    run, rows, headline = comparison.run, comparison.rows, comparison.headline
    differences = [
        tables.scaled(change, headline) if (change := row.differences.get(headline)) else None for row in rows
    ]
    context: dict[str, Any] = {
        "comparison": comparison,
        "about": _about(comparison),
        "tables": tables.tables(comparison),
        "whiskers": drawing.whiskers(differences) if any(differences) else None,
        "panels": curves.panels(comparison),
        "standalone": template == "page.html",
        "views": _as_json(explorer.views(comparison, _ROOM[template])),
    }
    if run:
        context |= {"held_out": _held_out(run), "own_tables": _own_tables(run), "analyses": _analyses(run)}
    else:
        context["variants"] = [(row.variant.name, _fields(row, comparison.reference)) for row in rows]
    return encodable(templates().get_template(template).render(context))


def _as_json(views: Sequence[explorer.View]) -> str | None:
    """With every `<` escaped, so that no text can end the element that holds it."""
    compact = functools.partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
    return htmlsafe_json_dumps([view._asdict() for view in views], compact) if views else None


@functools.cache
def templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("socialjax.report")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"drawing": drawing, "colour": curves.colour, "dashed": curves.dashed}
    files = (loader.get_source(environment, name)[0] for name in ("explorer_cards.js", "explorer.js"))
    script = '(() => {{\n"use strict";\n{}\n{}}})();'.format(*files)  # a notebook's page gets none of its names
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # no other script may run
    environment.globals |= {"alarm": tables.ALARM, "script": script, "script_digest": digest}
    return environment


def _about(comparison: Comparison) -> str:
    runs = [run for row in comparison.rows[: 1 if comparison.run else None] for run in row.variant.runs.values()]
    parts = []
    for label, names in (("method", ["method"]), ("model", ["model.name", "model"]), ("partner", ["partner.model"])):
        values = {str(value) for run in runs for name in names if (value := run.config.get(name))}
        parts += [f"{label} {value.rpartition('>:')[2]}" for value in values if len(values) == 1]
    if not comparison.run:
        parts.append(f"{sum(bool(run.evaluations) for run in runs)} of {len(runs)} runs finished")
    return " · ".join(parts)


def _held_out(run: RunRecord) -> tables.Table | None:
    """How good the reward model is."""
    rows = []
    for name, found in run.results.get("heads", {}).items():
        is_error = "error" in name or not isinstance(found, Mapping)  # the others are shares of pairs
        found = found if isinstance(found, Mapping) else {"mean": found}
        estimate: Any = {key: float("nan") if found.get(key) is None else found[key] for key in ("mean", "low", "high")}
        measure = Measure(name) if is_error else Measure(f"better one preferred: {name}", digits=1, percent=True)
        shown = tables.cell(None if found["mean"] is None else estimate, measure)
        rows.append([tables.Cell(measure.label.replace("_", " ")), shown])
    return tables.Table("The reward model on held-out data", [], rows) if rows else None


def _own_tables(run: RunRecord) -> list[tables.Table]:
    return [
        tables.Table(table["title"], table["header"], [list(map(tables.Cell, row)) for row in table["rows"]])
        for table in run.results.get("tables", ())
    ]


def _analyses(run: RunRecord) -> dict[str, str]:
    """The plots that `eval` drew, as addresses that hold them."""
    paths = {name: run.folder / "plots" / f"{name}.png" for name in run.results.get("analyses", {})}
    found = {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items() if path.exists()}
    return {name: f"data:image/png;base64,{data}" for name, data in found.items()}


def _fields(row: Row, reference: Row) -> Mapping[str, Any]:
    """What sets a row apart."""
    if row.variant.fields is not None:
        return row.variant.fields
    ours, theirs = (next(iter(compared.variant.runs.values())).config for compared in (row, reference))
    hidden = ("weights_written", "reuse", f"{CONTENTS}.")
    return {name: x for name, x in ours.items() if theirs.get(name, x) != x and not name.startswith(hidden)}
