import jax
import jax.numpy as jnp
import numpy as np
import pytest

import socialjax
from socialjax.rl import group_advantages

NAN = float("nan")


@pytest.mark.parametrize("normalize", [True, False])
def test_flat_groups_get_exactly_zero(normalize):
    rewards = np.repeat(np.arange(1, 101, dtype=np.float32)[:, None] / 10, 7, axis=1)
    assert not group_advantages(rewards, normalize=normalize).any()
    assert not jax.jit(group_advantages)(rewards).any()


def test_a_missing_reward_is_not_a_zero():
    advantages = socialjax.rl.group_advantages([[-1, -3, NAN, -2], [NAN, 4, NAN, NAN], [NAN] * 4])
    np.testing.assert_allclose(advantages[0], [1, -1, 0, 0], atol=1e-5)
    assert not advantages[1:].any()


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.normal(rng.normal(0, 10), 2, (6, 8))
    rewards[:, 2:][rng.random((6, 6)) < 0.3] = NAN
    centred = rewards - np.nanmean(rewards, axis=1, keepdims=True)
    scaled = centred / (np.nanstd(rewards, axis=1, ddof=1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(group_advantages(rewards), np.nan_to_num(scaled), atol=1e-4)
    np.testing.assert_allclose(group_advantages(rewards, normalize=False), np.nan_to_num(centred), atol=1e-4)


def test_computes_in_float32():
    assert group_advantages(jnp.array([[0, 1]], jnp.bfloat16)).dtype == jnp.float32
