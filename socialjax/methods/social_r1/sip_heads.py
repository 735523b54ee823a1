"""The SIP reward heads: their stage of training, their held-out check, and the rewards they give.

A head's score is an MLP on the text's last hidden state, less a learned multiple of the backbone's surprise at the
text, and its sigmoid is the reward. The loss is Bradley-Terry, plus a small penalty that centres the scores, plus the
cross-entropy of the better text. A content head sees only the question and its own stage, so it holds the stage against
the story and not against its neighbours.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence

import grain
import numpy as np
from jax.sharding import Mesh
from scipy import special

from socialjax.data.questions import Question
from socialjax.envs.questions.prompting import describe
from socialjax.evaluation import intervals
from socialjax.methods.social_r1 import pairs
from socialjax.methods.social_r1.rewards import Sample, Scores, Term
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_json
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import read_config
from socialjax.training import heads
from socialjax.training.heads import Backbone, Preferences, Text
from socialjax.training.loop import Schedule, Workspace

log = logging.getLogger(__name__)

Pools = Sequence[Sequence[Preferences]]


def corruption_pools(questions: Sequence[Question]) -> Pools:
    source = grain.MapDataset.source(questions)  # made on demand, like generated stories
    content = source.map_with_index(
        lambda index, question: pairs.corrupted_content(question, far_from(index, questions))
    )
    return [content, source.map(pairs.corrupted_structure)]


def far_from(index: int, questions: Sequence[Question]) -> Question:
    """Neighbours in a file often share their story."""
    return questions[(index + len(questions) // 2) % len(questions)]


def train(
    workspace: Workspace, backbone: Backbone, schedule: Schedule, mesh: Mesh | None, training: Pools, held_out: Pools
) -> Policy:
    scorer = heads.learn_preferences(
        workspace, backbone.load(workspace.folder, pairs.HEAD_COUNT, mesh, workspace.seed), schedule, training
    )
    write_json(heads.report_file(workspace.folder), accuracy_by_kind(scorer, held_out, schedule.micro_batch))
    return scorer


def saved_in(folder: AnyPath) -> AnyPath:
    """The run that trained the heads that the run in `folder` used."""
    config = read_config(folder)
    if source := config.get("heads", {}).get("load"):
        return saved_in(as_path(source))
    if not heads.finished(folder):
        raise UserError(f"{folder} holds no finished reward heads. Let that run go on, or leave heads.load empty.")
    return folder


def load(folder: AnyPath, mesh: Mesh | None) -> Policy:
    return heads.load_trained_scorer(folder, pairs.HEAD_COUNT, mesh)


def accuracy_by_kind(scorer: Policy, pools: Pools, micro_batch: int) -> dict[str, intervals.Estimate]:
    """How often the better text scores higher. A tie or a missing score counts against the heads."""
    outcomes = defaultdict(list)
    for pool in pools:
        for item, pair, margin in heads.margins(scorer, list(pool), micro_batch):
            for kind in ("all", pair.kind):
                outcomes[kind].append((bool(margin > 0), item.context))
    return {kind: intervals.rate(*zip(*rows, strict=True)) for kind, rows in sorted(outcomes.items())}


def content(scorer: Policy, micro_batch: int) -> Term:
    """The mean over the four stages of the sigmoid of the score, 0 for a missing stage."""
    return _term(scorer, pairs.stages, micro_batch)


def structure(scorer: Policy, micro_batch: int) -> Term:
    return _term(scorer, lambda reasoning: [pairs.whole(reasoning)], micro_batch)


def _term(scorer: Policy, read: Callable[[str], Sequence[Text | None]], micro_batch: int) -> Term:
    def score(samples: Sequence[Sample]) -> Scores:
        parts = [(describe(sample.question), read(sample.reasoning)) for sample in samples]
        groups: dict[str, list[Text]] = defaultdict(list)
        for context, texts in parts:
            groups[context] += filter(None, texts)
        scores = dict(zip(groups, heads.score(scorer, list(groups), list(groups.values()), micro_batch), strict=True))
        logits = [[scores[context][text] if text else -np.inf for text in texts] for context, texts in parts]
        return special.expit(logits).mean(-1)

    return score
