import jax
import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.model.decoder import in_compute_dtype
from socialjax.model.products import project
from tests.small import small_model


@pytest.mark.parametrize("batch", [(5,), (3, 1), (2, 7)])
@pytest.mark.parametrize("outputs", [4, 24])
@pytest.mark.parametrize(("dtype", "result"), [("float32", None), ("bfloat16", None), ("bfloat16", "float32")])
def test_every_way_round_gives_numpys_values_and_gradients(batch, outputs, dtype, result):
    rng = np.random.default_rng(0)
    # Small whole numbers, whose products and sums are exact in bfloat16 too.
    x, weight, cotangent = (rng.integers(-2, 3, shape) for shape in ((*batch, 8), (outputs, 8), (*batch, outputs)))
    y, pull_back = jax.vjp(lambda *pair: project(*pair, result), jnp.asarray(x, dtype), jnp.asarray(weight, "float32"))
    to_x, to_weight = pull_back(jnp.asarray(cotangent, y.dtype))
    assert (y.dtype, to_x.dtype, to_weight.dtype) == (result or dtype, dtype, "float32")
    np.testing.assert_array_equal(y, x @ weight.T)
    np.testing.assert_array_equal(to_x, cotangent @ weight)
    np.testing.assert_array_equal(to_weight, cotangent.reshape(-1, outputs).T @ x.reshape(-1, 8))


@pytest.mark.parametrize("stored", ["float32", "bfloat16"])
def test_a_rounded_product_rounds_its_operands_and_nothing_else(stored):
    rng = np.random.default_rng(0)
    x, weight, cotangent = (rng.normal(size=shape).astype(np.float32) for shape in ((2, 7, 8), (24, 8), (2, 7, 24)))
    y, pull_back = jax.vjp(lambda *pair: project(*pair, rounded=True), x, jnp.asarray(weight, stored))
    to_x, to_weight = pull_back(cotangent)
    assert (y.dtype, to_x.dtype, to_weight.dtype) == ("float32", "float32", stored)
    x, weight, cotangent = (value.astype(jnp.bfloat16).astype(float) for value in (x, weight, cotangent))
    np.testing.assert_allclose(y, x @ weight.T, atol=1e-5)
    np.testing.assert_allclose(to_x, cotangent @ weight, atol=1e-5)
    expected = cotangent.reshape(-1, 24).T @ x.reshape(-1, 8)
    np.testing.assert_allclose(to_weight.astype("float32"), expected, atol=1e-5, rtol=2**-8 * (stored == "bfloat16"))


def test_the_rounded_copy_that_sampler_and_reference_take_computes_what_the_learners_weights_do():
    model, variables = small_model(dtype=jnp.bfloat16, products_only=True)
    tokens, logits = np.arange(24).reshape(2, 12), jax.jit(model.apply)
    np.testing.assert_allclose(logits(in_compute_dtype(model, variables), tokens), logits(variables, tokens), atol=1e-5)
