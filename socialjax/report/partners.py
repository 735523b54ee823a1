"""Every model against every partner, from folders of `eval` on dialogues."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import Estimate
from socialjax.report import caveats
from socialjax.report.comparison import Comparison, Row
from socialjax.report.measures import Measure


class Pairing(NamedTuple):
    mean: Estimate | None
    folder: str
    unlike: Sequence[str]  # the first pairing, in more than the partner


class Grid(NamedTuple):
    partners: Sequence[str]
    pairings: Mapping[str, Mapping[str, Pairing]]  # by model, then by partner
    overall: Mapping[str, Estimate]  # of the models that met every partner under like conditions


def grid(comparison: Comparison) -> Grid | None:
    """None unless there are several partners, or it would repeat the headline."""
    rows = [row for row in comparison.rows if _is_of_eval(row)]
    met: dict[str, dict[str, Row]] = {}
    for row in rows:
        model, partner = _model(row), row.variant.scored[None].conditions["partner"]
        if partner in met.get(model, ()):  # the same two again, as under another judge
            model = f"{model} ({row.variant.name})"
        met.setdefault(model, {})[partner] = row
    partners = list(dict.fromkeys(partner for own in met.values() for partner in own))
    if len(partners) < 2:
        return None
    headline = comparison.headline
    pairings = {
        model: {partner: _pairing(row, rows[0], headline) for partner, row in own.items()} for model, own in met.items()
    }
    overall = {
        model: _pooled(list(met[model].values()), headline)
        for model, own in pairings.items()
        if len(own) == len(partners) and all(pairing.mean and not pairing.unlike for pairing in own.values())
    }
    return Grid(partners, pairings, overall)


def _is_of_eval(row: Row) -> bool:
    scored = row.variant.scored.get(None)
    return bool(scored and scored.player and "method" not in row.variant.runs[None].config)


def _model(row: Row) -> str:
    config = row.variant.runs[None].config
    name = config.get("model") or row.variant.scored[None].player
    return name if config.get("step") in (None, "") else f"{name} at step {config['step']}"


def _pairing(row: Row, first: Row, headline: Measure) -> Pairing:
    unlike = [note for note in caveats.unlike(row.variant, first.variant) if not note.startswith("another partner (")]
    return Pairing(row.means.get(headline), row.variant.name, unlike)


def _pooled(rows: Sequence[Row], headline: Measure) -> Estimate:
    """A scenario's episodes with all partners form one cluster."""
    values = [item for row in rows for item in row.variant.scored[None].values[headline].items()]
    return intervals.mean([value for _, value in values], [item.cluster for item, _ in values])
