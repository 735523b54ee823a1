"""What a change of reward does to the samples, in figures."""

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from socialjax.report.spans import shortened
from socialjax.report.tables import ABSENT
from socialjax.stages.rescoring import Level

_SAME = 1e-4  # rewards are summed in float32
_LISTED = 8


class Change(NamedTuple):
    """Of one sample. A pair is before and after."""

    step: int
    level: str
    group: int  # of that level
    id: str
    text: str
    outcome: float | None  # on questions: 1 if the answer is right
    stored: float
    reward: tuple[float, float]
    advantage: tuple[float, float]

    def to_json(self) -> dict[str, object]:
        before = {"reward_before": self.reward[0], "advantage_before": self.advantage[0]}
        after = {"reward": self.reward[1], "advantage": self.advantage[1]}
        return {"step": self.step, "id": self.id, "text": self.text} | before | after


def changes(step: int, before: Level, after: Level) -> Iterator[Change]:
    for row, group in enumerate(before.groups):
        for index, line in enumerate(group.samples):
            old, new = (float(level.rewards[row, index]) for level in (before, after))
            gains = float(before.advantages[row, index]), float(after.advantages[row, index])
            stored = math.nan if line["reward"] is None else line["reward"]
            yield Change(
                step, before.name, row, line["id"], line["text"], line.get("outcome"), stored, (old, new), gains
            )


def differ(first: float, second: float) -> bool:
    return not (math.isclose(first, second, rel_tol=_SAME, abs_tol=_SAME) or math.isnan(first) and math.isnan(second))


def compared(samples: Sequence[Change]) -> list[list[str]]:
    """Rows of a measure, its value before and its value after."""
    groups = _groups(samples)
    measures: dict[str, Callable[[int], str]] = {
        "mean reward": lambda side: _mean([sample.reward[side] for sample in samples]),
        "missing rewards": lambda side: _share([math.isnan(sample.reward[side]) for sample in samples]),
        "flat groups": lambda side: _share([not any(_sign(sample, side) for sample in group) for group in groups]),
    }
    if wrong := [sample for sample in samples if sample.outcome == 0]:
        measures["wrong answers with an advantage"] = lambda side: _share([_sign(s, side) > 0 for s in wrong])
    return [[name, measure(0), measure(1)] for name, measure in measures.items()]


def effects(samples: Sequence[Change]) -> list[str]:
    turned = [_sign(sample, 0) * _sign(sample, 1) < 0 for sample in samples]
    return [
        f"Another reward: {_share([differ(*sample.reward) for sample in samples])}.",
        f"Another advantage: {_share([differ(*sample.advantage) for sample in samples])}.",
        f"An advantage of the opposite sign: {_share(turned)}.",
        f"Groups with other samples in the lead: {_share([_best(g, 0) != _best(g, 1) for g in _groups(samples)])}.",
    ]


def largest(samples: Sequence[Change]) -> list[list[str]]:
    """Rows of the step, the id, the reward, the advantage and the text."""
    moved = [sample for sample in samples if differ(*sample.advantage)]
    moved.sort(key=lambda sample: -abs(sample.advantage[1] - sample.advantage[0]))
    return [
        [str(s.step), s.id, _arrow(s.reward, "z.2f"), _arrow(s.advantage, "+z.2f"), shortened(s.text, 70)]
        for s in moved[:_LISTED]
    ]


def _groups(samples: Sequence[Change]) -> list[list[Change]]:
    groups = collections.defaultdict(list)
    for sample in samples:
        groups[sample.step, sample.group].append(sample)
    return list(groups.values())


def _sign(sample: Change, side: int) -> int:
    return (sample.advantage[side] > _SAME) - (sample.advantage[side] < -_SAME)


def _best(group: Sequence[Change], side: int) -> list[bool]:
    highest = max(sample.advantage[side] for sample in group)
    return [not differ(sample.advantage[side], highest) for sample in group]


def _mean(values: Sequence[float]) -> str:
    return f"{np.nanmean(values):z.3f}" if np.isfinite(values).any() else ABSENT


def _share(marks: Sequence[bool]) -> str:
    return f"{sum(marks):,} of {len(marks):,}"


def _arrow(pair: tuple[float, float], form: str) -> str:
    return " -> ".join(ABSENT if math.isnan(value) else format(value, form) for value in pair)
