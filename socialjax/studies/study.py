"""What a study fixes before it runs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from socialjax.api.runs import Run


@dataclasses.dataclass(frozen=True)
class Study:
    dial: str  # the label of the plot's axis
    points: Sequence[float]
    seeds: Sequence[int]  # on which nothing was tuned
    config: Callable[[float], ConfigDict]
    variants: Mapping[str, Mapping[str, Any]]  # the fields that each one sets; the first is the method
    measures: Callable[[Run, float], Mapping[str, float]]  # the first one decides the hypothesis
    simpler: Sequence[str]  # the variants that the plot shows
    costs: Sequence[str] = ()  # further measures that are paired, in which less is better
