"""Getting the process rewards ready: training or loading the heads, and opening the judge."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.questions import Question
from socialjax.judges import Case, Judge, Rubric
from socialjax.methods.social_r1 import ratings, sip_heads, structure
from socialjax.methods.social_r1.datasets import Datasets
from socialjax.methods.social_r1.rewards import Sample, Term, outcome
from socialjax.methods.social_r1.settings import Settings
from socialjax.methods.social_r1.sip_heads import Pools
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.server_log import require_scores
from socialjax.stages import Job, QuestionStages
from socialjax.training import heads

log = logging.getLogger(__name__)

_HELD_OUT_EVERY = 10  # of the rated questions
_FEW_SETS = 100  # so few are learned by heart


def rate_samples(questions: QuestionStages, policy: Policy, rated: Sequence[Question]) -> list[dict]:
    """A judge's ratings of the policy's samples, for the heads to learn from."""
    job = questions.job
    if heads.finished(job.folder):
        return []

    def sample(batch: Sequence[Question]) -> list[Sample]:
        groups = questions.sample_for(policy, batch, [(job.seed, "rated", question.id) for question in batch])
        return [sample for group in groups for sample in group.samples]

    path, size = job.folder / "heads" / "ratings.jsonl", job.settings.grpo.prompts
    started = (job.folder / "checkpoints" / "heads").exists()  # then the pairs must stay as they were
    records = ratings.rate_samples(path, rated, sample, lambda: questions.judge, size, retry=not started)
    log.info("heads: %s", ratings.describe_ratings(records))
    return records


def reward_heads(job: Job, settings: Settings, data: Datasets, records: Sequence[dict]) -> Policy:
    own = settings.heads
    assert own
    folder = own.saved_in or job.folder
    if heads.finished(folder):
        scorer = sip_heads.load(folder, job.mesh)
    else:
        scorer = sip_heads.train(job.workspace, own.backbone, own.schedule, job.mesh, *_pairs(settings, data, records))
    if held_out := heads.report(folder):
        job.results["heads"] = held_out
    return scorer


def prepare_terms(questions: QuestionStages, settings: Settings, scorer: Policy | None) -> dict[str, Term]:
    """The terms that need more than a rule. A judge or a head whose weight is 0 is not paid for."""
    terms = judged_terms(settings, lambda: _WatchedJudge(questions.judge, questions.job.folder))
    if scorer and settings.heads:
        if settings.weights["content"]:
            terms["content"] = sip_heads.content(scorer, settings.heads.schedule.micro_batch)
        if settings.weights["structure"] and settings.structure == "head":
            terms["structure"] = sip_heads.structure(scorer, settings.heads.schedule.micro_batch)
    if settings.structure == "rule":
        terms["structure"] = structure.by_rule
    return terms


def judged_terms(settings: Settings, judge: Callable[[], Judge]) -> dict[str, Term]:
    terms: dict[str, Term] = {}
    if settings.outcome == "judge":
        terms["outcome"] = functools.partial(outcome, judge=judge())
    if settings.weights["structure"] and settings.structure == "judge":
        terms["structure"] = structure.by_judge(judge())
    return terms


@dataclasses.dataclass
class _WatchedJudge:
    """Ends a run whose judge fails on a whole step and has never scored anything: nothing would be learned."""

    judge: Judge
    folder: AnyPath
    scored: int = 0

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        scores = self.judge.score(rubric, cases)
        self.scored += int(np.isfinite(scores).all(-1).sum())
        if not (self.folder / "checkpoints" / "grpo").exists():  # or it has passed this check in an earlier start
            require_scores(self.scored, self.folder)
        return scores


def _pairs(settings: Settings, data: Datasets, records: Sequence[dict]) -> tuple[Pools, Pools]:
    """Pools to train the heads on, and pools held out."""
    corrupted = data.corruptible(settings) if settings.corrupts else ([], [])
    training, held_out = (sip_heads.corruption_pools(questions) if questions else [] for questions in corrupted)
    if not data.rated:
        return training, held_out
    kept: list[tuple[Question, dict]] = []
    held: list[tuple[Question, dict]] = []
    for number, rated in enumerate(zip(data.rated, records, strict=True), start=1):
        (kept if number % _HELD_OUT_EVERY else held).append(rated)
    content, order = ratings.pools(kept, settings.rated.margin)
    if min(len(content), len(order)) < _FEW_SETS:
        problem = f"The ratings give only {len(content)} sets of pairs for content and {len(order)} for structure"
        if not (training or (content and order)):
            raise UserError(f"{problem}. Rate more questions, lower heads.rated.margin, or set heads.corruptions=True.")
        log.warning("%s. More questions or a lower heads.rated.margin would give more.", problem)
    return [*training, *filter(None, (content, order))], [*held_out, *ratings.pools(held, settings.rated.margin)]
