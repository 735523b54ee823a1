"""One table of models and tests, with the published figures beside ours where the test is the published one."""

import statistics
from collections.abc import Mapping

import published
from scoring import Test

from socialjax.evaluation.tables import print_table
from socialjax.report import comparison, tables
from socialjax.report.page import write_report
from socialjax.runtime.files import write_json
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.sweep_folder import Sweep


def compare(scored: Mapping[Test, Sweep], figures: published.Figures, note: str, folder: AnyPath) -> None:
    """Prints the table and writes it to `folder`/study.json. Each test's own folder gets a whole report."""
    lines, missing = [], []
    for test, sweep in scored.items():
        write_report(sweep.folder)
        found = comparison.compare([sweep.folder])
        for row in found.rows:
            name, estimate = row.variant.name, row.means.get(found.headline)
            mean, low, high = tables.scaled(estimate, found.headline) if estimate else (None,) * 3
            cell = tables.cell(estimate, found.headline)
            theirs = figures.get(name, {}).get(test.name) if test.as_published else None
            line = {"test": test.name, "model": name, "mean": mean, "low": low, "high": high, "published": theirs}
            lines.append(line | {"shown": f"{cell.text} {cell.interval}".strip()})
            missing += [f"{name} on {test.name}: {words}" for words in row.missing]
    lines += _means(lines, figures if all(test.as_published for test in scored) else {})
    write_json(folder / "study.json", {"note": note, "scores": lines})

    rows = [[line["test"], line["model"], line["shown"], str(line["published"] or "")] for line in lines]
    header = ["test", "model", "ours, with a 95% interval", "published"]
    print_table("Accuracy in percent, a negotiation's points or a dialogue's goal score", header, rows)
    compared = any(line["published"] for line in lines)
    print(note if compared else "No published figure is for these models on these whole tests.", *missing, sep="\n")
    print(f"Paired differences and examples are in each test's report.html, under {folder}")
    if not all((run / "results.json").exists() for sweep in scored.values() for run in sweep.runs()):
        raise SystemExit("error: Some runs failed. The same command tries them again.")


def _means(lines: list[dict], figures: published.Figures) -> list[dict]:
    """Social-R1's headline, for the models that have all eight of its benchmarks."""
    means = []
    for name in dict.fromkeys(line["model"] for line in lines):
        own = {line["test"]: line["mean"] for line in lines if line["model"] == name and line["mean"] is not None}
        if own.keys() >= set(published.BENCHMARKS):
            mean = statistics.fmean(own[test] for test in published.BENCHMARKS)
            line = {"test": published.MEAN, "model": name, "mean": mean, "low": None, "high": None}
            means.append(line | {"published": figures.get(name, {}).get(published.MEAN), "shown": f"{mean:.1f}"})
    return means
