"""A judge in JAX. Nothing is generated or parsed: a score is the expectation over the labels of its scale."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from socialjax.judges.rubric import Case, Dimension, Rubric
from socialjax.model.padding import pad, round_up
from socialjax.model.policy import Policy
from socialjax.rl.trees import Trees, leaf_logprobs
from socialjax.runtime import usage
from socialjax.runtime.mesh import batch_shards, fetch, put_batch

Prompts = list[list[int]]  # one case's prompt for each dimension


@dataclasses.dataclass(frozen=True)
class LocalJudge:
    policy: Policy
    batch_size: int = 8

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> Float[np.ndarray, "case dimension"]:
        """Expected scores, and a row of NaN for a case that is longer than the model can read."""
        usage.count("judge_calls", len(cases))
        chat, model = self.policy.chat, self.policy.model
        # With the end token, or "1" would be credited with the probability of "10".
        labels = [[chat.reply(str(point)) for point in dimension.scale] for dimension in rubric.dimensions]
        prompts = [
            [
                chat.direct_prompt([{"role": "user", "content": _ask(rubric, case, dimension)}])
                for dimension in rubric.dimensions
            ]
            for case in cases
        ]
        lengths = [max(map(len, case)) for case in prompts]
        room = model.arch.max_positions - max(len(label) for scale in labels for label in scale)
        order = sorted((index for index, length in enumerate(lengths) if length <= room), key=lengths.__getitem__)
        size = round_up(self.batch_size, batch_shards(model.mesh))
        scores = np.full((len(cases), len(labels)), np.nan, np.float32)
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            trees = case_trees([prompts[row] for row in rows], labels, size)
            logprobs, _ = fetch(leaf_logprobs(model, self.policy.variables, put_batch(trees, model.mesh), 1.0))
            by_label = (logprobs * trees.masks[-1]).sum(-1).reshape(size, len(labels), -1)[: len(rows)]
            for column, dimension in enumerate(rubric.dimensions):
                probabilities = special.softmax(by_label[:, column, : len(dimension.scale)], axis=-1)
                scores[rows, column] = probabilities @ np.array(dimension.scale)
        return scores


def _ask(rubric: Rubric, case: Case, dimension: Dimension) -> str:
    scale = f"Reply with one whole number from {dimension.low} to {dimension.high} and nothing else."
    return f"{rubric.render(case)}\n\n{dimension.question}\n{scale}"


def case_trees(cases: Sequence[Prompts], labels: Sequence[Sequence[list[int]]], count: int) -> Trees:
    """case -> dimensions -> labels, so that a case is read once and each question once."""
    width, longest = max(map(len, labels)), max(len(label) for scale in labels for label in scale)
    roots, questions, inputs, targets = [], [], [], []
    for prompts in cases:
        shared = os.path.commonprefix([prompt[:-1] for prompt in prompts])
        roots.append(shared)
        for prompt, scale in zip(prompts, labels, strict=True):
            questions.append(prompt[len(shared) : -1])
            filled = [*scale, *[[]] * (width - len(scale))]
            inputs += [[prompt[-1], *label][:-1] for label in filled]
            targets += filled
    nodes = count * len(labels)
    # Labels are a few tokens long, and their length is fixed by the rubric: a bucket would be mostly padding.
    leaves = tuple(array[:, :longest] for array in pad(inputs, nodes * width))
    tokens, masks = zip(pad(roots, count), pad(questions, nodes), leaves, strict=True)
    return Trees(tokens, masks, pad(targets, nodes * width)[0][:, :longest])  # type: ignore[arg-type]
