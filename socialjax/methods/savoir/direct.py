"""Sotopia-RL's direct attribution: a judge who reads the whole episode rates each utterance's part in each score."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.episodes import Episode, Scores
from socialjax.dialogue import judging
from socialjax.dialogue.views import judges_case
from socialjax.judges import Dimension, Rubric
from socialjax.methods.savoir.histories import utterances
from socialjax.methods.savoir.utility import Utility, rescale
from socialjax.methods.savoir.values import Values
from socialjax.runtime.files import append_lines, read_lines
from socialjax.runtime.seeds import key_data
from socialjax.training.seats import judged_file

_MOST = 3
_MEANINGS = {dimension.name: dimension.question for dimension in judging.DIMENSIONS} | {
    "points": "earns points",
    "partner_points": "lets the other earn points",
}
_INSTRUCTIONS = (
    "You read a whole conversation and rate how much single turns brought about its result, "
    f"from 0 (no part in it) to {_MOST} (decisive)."
)

Side = tuple[Episode, int, Scores]  # with the seat and its scores


def attribute(sides: Sequence[Side], values: Values, utility: Utility) -> list[Float[np.ndarray, "utterance"]]:
    """score * rating / 3 for each dimension with a weight, each rescaled over all sides, and then their plain mean."""
    names = [list(utility.terms(episode)) for episode, _, _ in sides]
    rubrics = [_rubric(episode, seat, own) for (episode, seat, _), own in zip(sides, names, strict=True)]
    ratings = _rate([episode for episode, _, _ in sides], rubrics, values)
    shares = [
        dict(
            zip(
                own,
                np.array([[scores.get(name)] for name in own], float) * rated.reshape(len(own), -1) / _MOST,
                strict=True,
            )
        )
        for (_, _, scores), own, rated in zip(sides, names, ratings, strict=True)
    ]
    for name in {name for own in names for name in own}:
        having = [own for own in shares if name in own]
        for own, scaled in zip(having, rescale([own[name] for own in having]), strict=True):
            own[name] = scaled
    return [np.mean(list(own.values()), axis=0) for own in shares]


def _rubric(episode: Episode, seat: int, names: Sequence[str]) -> Rubric:
    question = "How much did turn {} decide how far character {} {}?"
    asked = [
        Dimension(f"{name}_turn_{turn + 1}", question.format(turn + 1, seat + 1, _MEANINGS[name]), 0, _MOST)
        for name in names
        for turn in utterances(episode, seat)
    ]
    return Rubric("direct", _INSTRUCTIONS, tuple(asked))


def _rate(episodes: Sequence[Episode], rubrics: Sequence[Rubric], values: Values) -> list[Float[np.ndarray, "asked"]]:
    assert values.settings.judge
    path = judged_file(values.folder / "futures" / "direct", values.settings.judge)
    cases = list(map(judges_case, episodes))
    ratings = {line["digest"]: line["ratings"] for line in read_lines(path)}
    digests = [key_data(repr(asked)).tobytes().hex() for asked in zip(rubrics, cases, strict=True)]
    for rubric in dict.fromkeys(rubrics):
        pending = [row for row, own in enumerate(rubrics) if own == rubric and digests[row] not in ratings]
        for start in range(0, len(pending), values.batch_size):
            rows = pending[start : start + values.batch_size]
            table = values.roles.judge.score(rubric, [cases[row] for row in rows]).tolist()
            new = {digests[row]: rated for row, rated in zip(rows, table, strict=True)}
            append_lines(path, ({"digest": key, "ratings": one} for key, one in new.items() if np.isfinite(one).all()))
            ratings |= new
    return [np.array(ratings[digest]) for digest in digests]
