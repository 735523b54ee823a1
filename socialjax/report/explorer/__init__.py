"""The samples, test items and credits of a page, as the data that its script shows.

They share about 20 MB, or 1 MB in a notebook, while tables and curves count everything. Each step gets an equal share,
first for the groups in which a wrong answer beats a right one, so they are no random sample. Test items are evenly
spaced. A page on 20,000 episodes opens in under 2 seconds (experiments/speed/large_report.py).
"""

from collections.abc import Sequence

from socialjax.report.comparison import Comparison
from socialjax.report.explorer import credits, samples, tested
from socialjax.report.explorer.cards import View, size
from socialjax.report.runs import RunRecord

_STEPS_OF_EACH = 5  # where runs are compared, since every step is a file to read


def views(comparison: Comparison, room: int) -> list[View]:
    """Those that have something to show. `room` is in bytes, for all of them."""
    runs = _runs(comparison)
    steps, share = None if comparison.run else _STEPS_OF_EACH, room // len(runs)
    sampled = _joined([samples.view(run, name, share * 3 // 5, steps) for name, run in runs])
    credited = _joined([credits.view(run, name, share // 7) for name, run in runs])
    tests = tested.view(_columns(comparison), max(room - size([sampled, credited]), room // 4))
    return [view for view in (sampled, tests, credited) if view.cards]


def _runs(comparison: Comparison) -> list[tuple[str, RunRecord]]:
    """For each row its first finished run or, without one, its first. A run by itself needs no name."""
    if comparison.run:
        return [("", comparison.run)]
    runs = []
    for variant in (row.variant for row in comparison.rows):
        seed, run = min(variant.runs.items(), key=lambda item: not item[1].evaluations)
        runs.append((variant.name if seed is None else f"{variant.name}, seed {seed}", run))
    return runs


def _columns(comparison: Comparison) -> list[tested.Column]:
    if run := comparison.run:
        return [tested.Column(evaluation.name, run, evaluation) for evaluation in run.evaluations]
    return [tested.Column(name, run, run.evaluations[-1]) for name, run in _runs(comparison) if run.evaluations]


def _joined(views: Sequence[View]) -> View:
    cards, notes = [card for view in views for card in view.cards], [note for view in views for note in view.held]
    return views[0]._replace(cards=cards, held=notes)
