"""Who rates which items, in what order, and with which side first.

The raters' loads differ by one item at most, and an item goes to raters who have few in common so far. Each page has
its own order. Each source of a pair stands first for half of a rater's items, and for half of an item's raters.
"""

import collections
import random
from collections.abc import Hashable, Mapping, Sequence

from socialjax.report.rating.items import stratum
from socialjax.report.rating.study import Item, Shown

_Strata = Mapping[Hashable, Sequence[str]]  # the ids of the items in each


def assign(
    items: Mapping[str, Item], raters: Sequence[str], per_item: int, rng: random.Random
) -> dict[str, list[Shown]]:
    strata: dict[Hashable, list[str]] = collections.defaultdict(list)
    for id_ in rng.sample(list(items), len(items)):
        strata[stratum(items[id_])].append(id_)
    shares = _share_out(strata, raters, per_item, rng)
    swapped: set[tuple[str, str]] = set()
    for name, ids in strata.items():
        if len(items[ids[0]].sides) == 2:
            swapped |= _swap([(rater, id_) for rater in raters for id_ in shares[rater][name]], rng)
    return {rater: [Shown(id_, (rater, id_) in swapped) for id_ in _order(shares[rater], rng)] for rater in raters}


def _share_out(strata: _Strata, raters: Sequence[str], per_item: int, rng: random.Random) -> Mapping[str, _Strata]:
    """An item goes to those who have the fewest, then the fewest of its stratum, then the fewest in common."""
    shares: dict[str, dict[Hashable, list[str]]] = {rater: {name: [] for name in strata} for rater in raters}
    loads: collections.Counter[str] = collections.Counter()
    common: collections.Counter[tuple[str, str]] = collections.Counter()
    for name, ids in strata.items():
        for id_ in ids:
            chosen: list[str] = []
            for _ in range(per_item):
                costs = {
                    rater: (loads[rater], len(shares[rater][name]), sum(common[rater, other] for other in chosen))
                    for rater in rng.sample(raters, len(raters))
                    if rater not in chosen
                }
                chosen.append(min(costs, key=costs.__getitem__))
            loads.update(chosen)
            common.update((rater, other) for rater in chosen for other in chosen)
            for rater in chosen:
                shares[rater][name].append(id_)
    return shares


def _swap(showings: Sequence[tuple[str, str]], rng: random.Random) -> set[tuple[str, str]]:
    """Of these pairs of a rater and an item, half of each rater's and half of each item's, to within one.

    They are the edges of a graph. A walk leaves a node as often as it enters it, except at its two ends, so the edges
    that are walked from rater to item are such a half. Walks begin at nodes of odd degree, so each ends only one.
    """
    neighbours = collections.defaultdict(list)
    for rater, id_ in rng.sample(showings, len(showings)):
        neighbours[rater].append(id_)
        neighbours[id_].append(rater)
    nodes, walked = rng.sample(list(neighbours), len(neighbours)), set()

    def walk(node: str) -> None:
        while neighbours[node]:
            following = neighbours[node].pop()
            neighbours[following].remove(node)
            walked.add((node, following))
            node = following

    for node in nodes:
        if len(neighbours[node]) % 2:
            walk(node)
    for node in nodes:
        walk(node)
    return walked.intersection(showings)


def _order(strata: _Strata, rng: random.Random) -> list[str]:
    """Each stratum is spread over the whole page, so that practice, fatigue and giving up touch all alike."""
    places: dict[str, float] = {}
    for ids in strata.values():
        # By the quarter and no finer, or whoever recognises one item's source would know its neighbour's.
        parts = min(len(ids), 4)
        places |= {
            id_: (rank * parts // len(ids) + rng.random()) / parts for rank, id_ in enumerate(rng.sample(ids, len(ids)))
        }
    return sorted(places, key=places.__getitem__)
