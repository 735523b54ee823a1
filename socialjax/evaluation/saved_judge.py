"""A judge whose scores are kept in a file, so that a command pays for each once."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from socialjax.judges import Case, Judge, Rubric
from socialjax.runtime.files import read_lines
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data


@dataclasses.dataclass(frozen=True)
class SavedJudge:
    open: Callable[[], Judge]  # called only if a case has no score yet, and let go afterwards
    batch_size: int
    path: AnyPath  # holds this one judge's scores, and no failures

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        # Of all that the judge reads, so that another reply or a reworded rubric is scored again.
        digests = [key_data(repr(rubric), rubric.render(case)).tobytes().hex() for case in cases]
        judge = functools.cache(self.open)
        scores = work_through(
            dict(zip(digests, cases, strict=True)),
            {line["digest"]: line["scores"] for line in read_lines(self.path)},
            lambda batch: judge().score(rubric, batch).tolist(),
            self.batch_size,
            self.path,
            lambda digest, row: {"digest": digest, "scores": row} if all(map(math.isfinite, row)) else None,
            label="judge",
        )
        table = np.array([scores[digest] for digest in digests], float).reshape(len(cases), len(rubric.dimensions))
        return np.where(np.isfinite(table).all(-1, keepdims=True), table, np.nan)
