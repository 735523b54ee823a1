import jax
import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.rl.losses import Mean
from socialjax.rl.trees import Trees, leaf_logprobs, make_trees
from socialjax.rl.update import Optimizer, update
from tests.small import GROUP, mean_gradient, ragged_groups, small_model


def plain_logprobs(model, variables, prompt, completion):
    tokens = np.zeros((1, 48), int)
    tokens[0, : len(prompt) + len(completion)] = prompt + completion
    logprobs = jax.nn.log_softmax(jax.jit(model.apply)(variables, tokens)[0] / 0.7)
    return np.asarray(logprobs)[len(prompt) - 1 + np.arange(len(completion)), completion]


@pytest.mark.parametrize("chunk", [7, 256])
def test_trees_give_the_logprobs_of_plain_sequences(chunk):
    model, variables = small_model()
    prompts, groups, _ = ragged_groups()
    logprobs, _ = leaf_logprobs(model, variables, make_trees(prompts, groups, 4), 0.7, chunk)
    assert np.isfinite(logprobs).all()
    for row, completion in enumerate(sum(groups, [])):
        expected = plain_logprobs(model, variables, prompts[row // GROUP], completion)
        np.testing.assert_allclose(logprobs[row, : len(completion)], expected, atol=1e-5)


def test_three_levels():
    model, variables = small_model()
    tokens = (np.array([[5, 6, 0]]), np.array([[7, 0], [8, 9]]), np.array([[10, 11], [12, 13], [14, 15], [16, 17]]))
    trees = Trees(tokens, tuple(level > 0 for level in tokens), tokens[2] + 1)
    logprobs, _ = leaf_logprobs(model, variables, trees, 0.7)
    for row, prompt in enumerate([[5, 6, 7, 10], [5, 6, 7, 12], [5, 6, 8, 9, 14], [5, 6, 8, 9, 16]]):
        expected = plain_logprobs(model, variables, prompt, [prompt[-1] + 1, prompt[-1] + 2])
        np.testing.assert_allclose(logprobs[row], expected, atol=1e-5)


@pytest.mark.parametrize("average", ["token", "sequence"])
def test_the_gradient_ignores_micro_batches_sharing_and_remat(average):
    model, variables = small_model()
    prompts, groups, advantages = ragged_groups()
    loss, grads = mean_gradient(model, variables, prompts, groups, advantages, 3, average)
    unshared = [p for p in prompts for _ in range(GROUP)], [[c] for g in groups for c in g], advantages.reshape(-1, 1)
    assert np.abs(grads).max() > 1e-2
    for other_loss, other_grads in [
        mean_gradient(model.clone(remat=True), variables, prompts, groups, advantages, 2, average),
        mean_gradient(model, variables, *unshared, 4, average),
    ]:
        assert other_loss == pytest.approx(loss, abs=1e-5)
        np.testing.assert_allclose(other_grads, grads, atol=1e-5)


def sum_of_weights(model, variables, _):
    return {"loss": Mean(variables["params"]["w"].astype(model.dtype).sum().astype(jnp.float32), jnp.float32(1))}, None


def test_master_weights_keep_updates_that_bfloat16_would_lose():
    model, optimizer = small_model(dtype=jnp.bfloat16)[0], Optimizer(1e-5)
    weights = {"params": {"w": jnp.ones(1)}}
    state = optimizer.init(weights, None)
    for _ in range(1000):
        weights, state, _, _ = update(model, sum_of_weights, optimizer, weights, {}, state, [None])
    assert weights["params"]["w"][0] == pytest.approx(0.99, abs=1e-4)


def test_the_schedule_warms_up_and_decays_to_a_tenth():
    rates = [float(Optimizer(1.0, warmup_steps=3, decay_steps=10).schedule(jnp.int32(i))) for i in (0, 3, 8, 13, 99)]
    assert rates == pytest.approx([0.25, 1, 0.55, 0.1, 0.1])
