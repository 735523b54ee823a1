"""Several sources of training data, each drawn in proportion to its weight: `mix:3*SOURCE+1*SOURCE`."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from socialjax.runtime.errors import UserError

PREFIX = "mix:"

_WEIGHT = r"-?[\d.]+(?:e[-+]?\d+)?"
_MOST_DRAWS = 5_000_000  # in one round through a mixture

Item = TypeVar("Item")


class Part(NamedTuple):
    source: str
    share: float


def write(weighted: Sequence[tuple[str, float]]) -> str:
    return PREFIX + "+".join(f"{weight!r}*{source}" for source, weight in weighted)


def parts(source: str) -> list[Part]:
    """Without those of weight 0. A source that is no mixture is its own one part."""
    if not source.startswith(PREFIX):
        return [Part(source, 1)]
    terms = [term.partition("*") for term in re.split(rf"\s*\+\s*(?={_WEIGHT}\s*\*)", source.removeprefix(PREFIX))]
    try:
        weights = [float(weight) for weight, _, _ in terms]
    except ValueError:
        weights = [math.nan]
    if not (0 < sum(weights) < math.inf and min(weights) >= 0 and all(name.strip() for _, _, name in terms)):
        raise UserError(
            f"{source!r} is not understood. Give each source a weight from 0 up, as in mix:3*socialiqa:train+1*own.csv."
        )
    return [
        Part(name.strip(), weight / sum(weights)) for weight, (_, _, name) in zip(weights, terms, strict=True) if weight
    ]


def refuse(source: str) -> None:
    if source.startswith(PREFIX):
        raise UserError("Only data.train can be a mixture. Name one source here.")


def blend(sources: Sequence[Sequence[Item]], shares: Sequence[float]) -> list[Item]:
    """Every item at least once, and those of the smaller sources as often as their shares ask."""
    total = max(len(items) / share for items, share in zip(sources, shares, strict=True))
    if total > _MOST_DRAWS:
        raise UserError(
            f"Meeting every item of the mixture once would take {total:,.0f} draws, and the limit is {_MOST_DRAWS:,}. "
            "Raise the weight of its large sources, or use a part of them."
        )
    return [
        items[index % len(items)]
        for items, share in zip(sources, shares, strict=True)
        for index in range(round(total * share))
    ]
