"""Sotopia-RL's direct attribution: a judge who reads the whole episode rates each utterance's part in each score.

An utterance gets score * rating / 3, with ratings from 0 to 3. That is rescaled across the data for each dimension
whose weight is not 0, and the dimensions are averaged equally.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.episodes import Episode, Scores
from socialjax.judges import Dimension, Rubric
from socialjax.judges.episodes import dimensions, judges_case
from socialjax.methods.savoir.histories import utterances
from socialjax.methods.savoir.utility import Utility, rescale
from socialjax.methods.savoir.values import Values
from socialjax.runtime.files import read_lines
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data
from socialjax.training.roles import judged_file

_MOST = 3
_MEANINGS = {"points": "earns points", "partner_points": "lets the other earn points"}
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
    meanings = _MEANINGS | {dimension.name: dimension.question for dimension in dimensions(episode.scenario)}
    question = "How much did turn {} decide how far character {} {}?"
    asked = [
        Dimension(
            f"{name}_turn_{turn + 1}",
            question.format(turn + 1, seat + 1, meanings.get(name, f"earns {name}")),
            0,
            _MOST,
        )
        for name in names
        for turn in utterances(episode, seat)
    ]
    return Rubric("direct", _INSTRUCTIONS, tuple(asked))


def _rate(episodes: Sequence[Episode], rubrics: Sequence[Rubric], values: Values) -> list[Float[np.ndarray, "asked"]]:
    assert values.roles.judge
    path = judged_file(values.job.folder / "futures" / "direct", values.roles.judge)
    asked = list(zip(rubrics, map(judges_case, episodes), strict=True))
    digests = [key_data(repr(pair)).tobytes().hex() for pair in asked]
    ratings = work_through(
        dict(sorted(zip(digests, asked, strict=True), key=lambda item: repr(item[1][0]))),
        {line["digest"]: line["ratings"] for line in read_lines(path)},
        lambda batch: values.roles.open_judge().score(batch[0][0], [case for _, case in batch]).tolist(),
        values.settings.batch_size,
        path,
        lambda digest, row: {"digest": digest, "ratings": row} if np.isfinite(row).all() else None,
        kind=lambda pair: pair[0],
    )
    return [np.array(ratings[digest]) for digest in digests]
