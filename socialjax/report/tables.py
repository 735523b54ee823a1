"""A comparison as tables, which every format but CSV lays out."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from socialjax.evaluation.intervals import Estimate
from socialjax.report import caveats, partners
from socialjax.report.comparison import Comparison, Row
from socialjax.report.measures import Measure

ABSENT = "n/a"
CLEAR, UNLIKE = "*", "†"
ALARM = "Warning: "  # begins a note

_OWN_REWARD = "The reward is what each row trained on, and its terms are unweighted."
_COLUMNS = 8  # measures side by side, which fit a page
_TITLES = {
    "test": "Other measures",
    "training": "Rewards over the last tenth of GRPO",
    "position": "Positions chosen, in percent of the replies",
    "category": "Accuracy by category, in percent",
}


class Cell(NamedTuple):
    text: str
    interval: str = ""
    mark: str = ""
    is_number: bool = False  # any other text may come from outside


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    brief: bool = False  # in print, its intervals are left out
    labels: Sequence[str] = ()  # the columns of text, if not the first alone
    prose: str | None = None  # a column that is wrapped
    stacked: bool = False  # on a page its intervals stand below their means, for room


def tables(comparison: Comparison) -> list[Table]:
    """The headline's comes first."""
    found = [_scores(comparison)]
    if grid := partners.grid(comparison):
        found.append(_against_partners(grid, comparison.headline))
    for part, title in _TITLES.items():
        measures = comparison.measures(part)
        count = math.ceil(len(measures) / _COLUMNS)
        for index in range(count):
            shown = measures[index * len(measures) // count : (index + 1) * len(measures) // count]
            found.append(_means(comparison, f"{title}, continued" if index else title, shown))
    return found


def _scores(comparison: Comparison) -> Table:
    rows, headline, reference = comparison.rows, comparison.headline, comparison.reference
    columns = {"": [_name(row) for row in rows]}
    if any(None not in row.variant.runs for row in rows):
        columns["seeds"] = [Cell(_seeds(row)) for row in rows]
    columns[headline.label] = [cell(row.means.get(headline), headline) for row in rows]
    if any(row.gain for row in rows):
        columns["gain over its start"] = [_change(row.gain, headline) for row in rows]
    if len(rows) > 1:
        columns[f"difference from {reference.variant.name}"] = [
            Cell("") if row is reference else _change(row.differences.get(headline), headline) for row in rows
        ]
    sources = dict.fromkeys(caveats.source(row.variant) for row in rows if row.variant.scored)
    title = headline.name.capitalize() + (f" on {' and '.join(sources)}" if sources else "")
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), _notes(comparison))


def _notes(comparison: Comparison) -> list[str]:
    rows, reference = comparison.rows, comparison.reference.variant.name
    counts = {len(row.variant.scored) for row in rows} - {0}
    notes = [f"{ALARM}{row.variant.name}: {alarm}." for row in rows for alarm in row.alarms]
    if counts == {1}:
        notes.append("Means with 95% intervals over clustered items. They say nothing of other seeds.")
    elif counts:
        lone = " Those of a single run are over items only." if 1 in counts else ""
        notes.append(f"Means with 95% intervals over seeds and clustered items.{lone}")
    if any(row.gain or row.differences for row in rows):
        paired = "seed and item" if max(counts) > 1 else "item"
        notes.append(f"Changes are paired by {paired}. {CLEAR} marks one whose interval excludes 0.")
    for row in rows:
        notes += [f"{UNLIKE} {row.variant.name}, unlike {reference}, has {'; '.join(row.unlike)}."] * bool(row.unlike)
        notes += [f"{row.variant.name}: {'; '.join(row.missing)}."] * bool(row.missing)
    return notes


def _against_partners(grid: partners.Grid, headline: Measure) -> Table:
    def shown(pairing: partners.Pairing | None) -> Cell:
        return cell(pairing.mean, headline)._replace(mark=UNLIKE * bool(pairing.unlike)) if pairing else Cell(ABSENT)

    rows = [
        [Cell(model), *(shown(own.get(name)) for name in grid.partners), cell(grid.overall.get(model), headline)]
        for model, own in grid.pairings.items()
    ]
    pairings = [pairing for own in grid.pairings.values() for pairing in own.values()]
    notes = [
        "A row is a model and a column its partner. The scores are the model's, with 95% intervals over scenarios.",
        *(
            f"{UNLIKE} {pairing.folder}, unlike {pairings[0].folder}, has {'; '.join(pairing.unlike)}."
            for pairing in pairings
            if pairing.unlike
        ),
    ]
    return Table(
        f"{headline.name.capitalize()} against each partner", ["", *grid.partners, "all partners"], rows, notes
    )


def _means(comparison: Comparison, title: str, measures: Sequence[Measure]) -> Table:
    rows = [
        [
            _name(row),
            *(
                cell(row.means.get(measure), measure)._replace(mark=_mark(row.differences.get(measure)))
                for measure in measures
            ),
        ]
        for row in comparison.rows
        if row.means.keys() & set(measures)
    ]
    marked = any(cell.mark == CLEAR for row in rows for cell in row)
    note = f"{CLEAR} marks a paired difference from {comparison.reference.variant.name} whose 95% interval excludes 0."
    header = [
        "",
        *(measure.name if measure.part in ("category", "position") else measure.label for measure in measures),
    ]
    own = len(rows) > 1 and any((measure.part, measure.name) == ("training", "reward") for measure in measures)
    notes = [note] * marked + [_OWN_REWARD] * own + _right_positions(comparison, measures)
    return Table(title, header, rows, notes, brief=True)


def _right_positions(comparison: Comparison, measures: Sequence[Measure]) -> list[str]:
    """What to hold the chosen positions against."""
    reference = comparison.reference.variant
    right = next((scored.right_positions for scored in reference.scored.values()), {})
    letters = [measure.name for measure in measures if measure.part == "position"]
    shares = [f"{letter} {100 * right[letter]:.1f}" for letter in letters if letter in right]
    return [f"For {reference.name}, the right answers lie at {', '.join(shares)}."] if shares else []


def _name(row: Row) -> Cell:
    return Cell(row.variant.name, mark=UNLIKE if row.unlike else "")


def _seeds(row: Row) -> str:
    done, planned = len(row.variant.scored), len(row.variant.runs)
    return str(done) if done == planned else f"{done} of {planned}"


def cell(estimate: Estimate | None, measure: Measure, sign: str = "") -> Cell:
    if estimate is None:
        return Cell(ABSENT)
    mean, low, high = scaled(estimate, measure)
    form = f"{sign}z.{measure.digits}f"
    return Cell(f"{mean:{form}}", "" if math.isnan(low) else f"[{low:{form}}, {high:{form}}]", is_number=True)


def scaled(estimate: Estimate, measure: Measure) -> tuple[float, float, float]:
    """The mean and the ends of its interval, in the measure's unit."""
    scale = 100 if measure.percent else 1
    return scale * estimate["mean"], scale * estimate["low"], scale * estimate["high"]


def _change(estimate: Estimate | None, measure: Measure) -> Cell:
    return cell(estimate, measure, "+")._replace(mark=_mark(estimate))


def _mark(change: Estimate | None) -> str:
    return CLEAR if change and (change["low"] > 0 or change["high"] < 0) else ""
