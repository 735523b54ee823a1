"""Several levels of samples in one tree, against plain sequences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.requests import Completion
from socialjax.model.policy import Policy
from socialjax.rl.update import Optimizer, gradient
from socialjax.runtime.metrics import Stopwatch
from socialjax.training.groups import Group, depth_first
from socialjax.training.grpo import GrpoSettings, learn
from tests.small import small_model

PROMPTS = [[3, 4, 5, 6], [7], [8, 9]]
STEMS = [[[10, 11], [12]], [[13], [14, 15, 16]], [[17], [18]]]


class GradientProbe:
    def __init__(self, policy):
        self.policy = policy

    def update(self, objective, batches, *_):
        self.grads, _, outputs = gradient(self.policy.model, objective, self.policy.variables, {}, batches)
        return {}, outputs


@pytest.mark.parametrize(("depth", "masked"), [(2, False), (3, True)])
def test_each_level_gets_its_own_advantage_in_its_own_context_and_stems_get_none(depth, masked):
    model, variables = small_model()
    rng = np.random.default_rng(0)

    def group(prompt, size, longest, branches=()):
        samples = [rng.integers(3, 64, rng.integers(1, longest)).tolist() for _ in range(size)]
        completions = [Completion(tokens, [0.0] * len(tokens), False) for tokens in samples]
        masks = [rng.random(len(tokens)) < 0.6 for tokens in samples] if masked and size > 2 else None
        return Group("", prompt, completions, np.zeros(size), {}, rng.normal(size=size), branches, masks=masks)

    def branch(prompt):
        return group(prompt, 3, 6, [group(prompt + stem, 4, 5) for stem in ([20], [21, 22]) if depth > 2])

    roots = [group(p, 2, 24, [branch(p + stem) for stem in own]) for p, own in zip(PROMPTS, STEMS, strict=True)]
    roots[0].branches[1].rewards[2] = np.nan
    probe = GradientProbe(Policy(model, variables, None))
    learn(probe, None, roots, GrpoSettings(1, 3, 2, 2, Optimizer(0), 0), SamplerSettings(24), Stopwatch())

    leaves = [(own, index) for own in depth_first(roots) for index in range(len(own.completions))]
    tokens, weights = np.zeros((len(leaves), 32), np.int32), np.zeros((len(leaves), 32), np.float32)
    for row, (own, index) in enumerate(leaves):
        whole = own.prompt + own.completions[index].tokens
        mask = np.ones(len(whole) - len(own.prompt)) if own.masks is None else own.masks[index]
        tokens[row, : len(whole)] = whole
        share = np.isfinite(own.rewards[index]) * own.advantages[index] / max(mask.sum(), 1)
        weights[row, len(own.prompt) : len(whole)] = mask * share

    def loss(variables):
        logprobs = jax.nn.log_softmax(model.apply(variables, tokens))[:, :-1]
        return -(jnp.take_along_axis(logprobs, tokens[:, 1:, None], -1)[..., 0] * weights[:, 1:]).sum()

    expected = jax.jit(jax.grad(loss))(variables)
    jax.tree.map(lambda ours, plain: np.testing.assert_allclose(ours, plain, atol=2e-4), probe.grads, expected)
