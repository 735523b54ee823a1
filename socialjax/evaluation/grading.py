"""Whether each SIP stage of a reply is right: by a judge, or by the question's own reasoning."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Callable, Sequence

from socialjax.data.questions import Question
from socialjax.evaluation import sip
from socialjax.evaluation.scoring import Record
from socialjax.judges import Judge
from socialjax.runtime.files import append_lines, read_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.seeds import key_data


@dataclasses.dataclass(frozen=True)
class Grades:
    judge: str | None  # None where the question's own reasoning was the standard
    right: dict[str, list[bool] | None]  # by question id, a value per stage; None where the judge failed


def by_reference(questions: Sequence[Question], records: Sequence[Record]) -> Grades:
    """Right means the same words, so a sound paraphrase is wrong. A reference must label all four stages."""
    right: dict[str, list[bool] | None] = {}
    for question, record in zip(questions, records, strict=True):
        reference = _bare_stages(question.reasoning or "")
        if record.get("reasoning") and all(reference):
            right[question.id] = [a == b for a, b in zip(_bare_stages(record["reasoning"]), reference, strict=True)]
    return Grades(None, right)


def by_judge(
    open_judge: Callable[[], Judge],
    name: str,
    questions: Sequence[Question],
    records: Sequence[Record],
    batch_size: int,
    path: AnyPath,
) -> Grades:
    """Right means a score above the middle of the scale. `path` keeps this one judge's scores; failures are retried."""
    rubric = sip.rubric(*sip.CONTENT)
    cases = {
        question.id: sip.case(question, record["reasoning"])
        for question, record in zip(questions, records, strict=True)
        if record.get("reasoning")
    }
    # Of all that the judge reads, so that another reply or a reworded rubric is scored again.
    digests = {id: key_data(repr(rubric), rubric.render(case)).tobytes().hex() for id, case in cases.items()}
    scores = {line["digest"]: line["scores"] for line in read_lines(path)}
    if pending := [id for id in cases if digests[id] not in scores]:
        judge, progress = open_judge(), Progress("judge", len(cases), len(cases) - len(pending))
        for start in range(0, len(pending), batch_size):
            batch = pending[start : start + batch_size]
            rows = zip(batch, judge.score(rubric, [cases[id] for id in batch]).tolist(), strict=True)
            new = [{"id": id, "digest": digests[id], "scores": row} for id, row in rows if all(map(math.isfinite, row))]
            append_lines(path, new)
            scores |= {line["digest"]: line["scores"] for line in new}
            progress.advance(len(batch))
    return Grades(name, {id: _above_middle(scores[key]) if key in scores else None for id, key in digests.items()})


def _above_middle(scores: Sequence[float]) -> list[bool]:
    return [score > (scale.low + scale.high) / 2 for score, scale in zip(scores, sip.CONTENT, strict=True)]


def _bare_stages(reasoning: str) -> list[str]:
    stages = sip.stage_texts(unicodedata.normalize("NFKC", reasoning))
    return [re.sub(r"[\W_]+", "", stage.casefold()) for stage in stages]
