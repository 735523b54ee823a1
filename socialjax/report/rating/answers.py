"""What a rater said of an item, in the terms of the study's key and no longer in those of the page."""

import dataclasses
from collections.abc import Mapping

from socialjax.data.episodes import Dimension
from socialjax.report.rating.study import CHOICES, Shown
from socialjax.runtime.errors import UserError

# The one score of a pair: 1 if the item's first side in the key is preferred, 0 if its second is, and 0.5 for a tie.
CHOICE = "choice"
_UNDECIDED = 0.05  # an expectation this near to a tie is one


@dataclasses.dataclass(frozen=True)
class Answer:
    scores: Mapping[str, float]  # without what was skipped
    comment: str = ""


Answers = dict[str, dict[str, Answer]]  # by rater and item


def preference(choice: object, shown: Shown) -> float:
    if choice not in CHOICES:
        raise UserError(f"the choice is {str(choice)[:40]!r}. Write first, second or tie, by the order on the page.")
    if choice == "tie":
        return 0.5
    return float((choice == "first") != shown.swapped)


def as_choice(value: float) -> float:
    """A judge's share of a win as a win, a tie or a loss."""
    return 0.5 if abs(value - 0.5) < _UNDECIDED else float(value > 0.5)


def on_scale(score: object, dimension: Dimension) -> float:
    if isinstance(score, bool) or not isinstance(score, int | float) or not dimension.low <= score <= dimension.high:
        raise UserError(
            f"{dimension.name} is {str(score)[:40]!r}. "
            f"Give a number from {dimension.low} to {dimension.high}, or nothing if it was skipped."
        )
    return float(score)


def merged(earlier: Answer, later: Answer) -> Answer:
    """Two records of one rater's answer to one item, which may complete but not contradict each other."""
    for name, score in later.scores.items():
        if earlier.scores.get(name, score) != score:
            raise UserError(f"this rater's answer to this item was already given, with another {name}. Remove one.")
    comments = dict.fromkeys(filter(None, (earlier.comment, later.comment)))
    return Answer({**earlier.scores, **later.scores}, "\n".join(comments))
