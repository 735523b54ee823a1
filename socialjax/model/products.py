"""The model's matrix products. On a CPU some have their operands turned round; barriers stop XLA turning them back."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

Inputs = Float[Array, "*batch inputs"]
Weight = Float[Array, "outputs inputs"]
Outputs = Float[Array, "*batch outputs"]

_FEW_ROWS = 64


def product(spec: str, x: Array, y: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """An einsum for which float32 means float32: by default an accelerator would round its inputs."""
    precision = "highest" if x.dtype == jnp.float32 else None
    return jnp.einsum(spec, x, y, precision=precision, preferred_element_type=dtype)


def project(x: Inputs, weight: Weight, dtype: DTypeLike | None = None, rounded: bool = False) -> Outputs:
    """With `rounded`, the operands alone are bfloat16. Only so does XLA use a CPU's instructions for that type."""
    if rounded:
        return _rounded(x, weight)
    weight, dtype = weight.astype(x.dtype), dtype or x.dtype
    if x.ndim == 3 and x.shape[1] == 1 and len(x) <= _FEW_ROWS:
        return jax.lax.platform_dependent(
            cpu=lambda: _weight_first(dtype, x, weight), default=lambda: _plain(dtype, x, weight)
        )
    return (_widen if len(weight) > x.shape[-1] else _plain)(dtype, x, weight)


def _plain(dtype: DTypeLike, x: Inputs, weight: Weight) -> Outputs:
    return product("...i,oi->...o", x, weight, dtype)


def _weight_first(dtype: DTypeLike, x: Float[Array, "rows 1 inputs"], weight: Weight) -> Outputs:
    """For a few rows, XLA's CPU kernel is over twice as fast this way round."""
    columns = jax.lax.optimization_barrier(x[:, 0].T)
    return jax.lax.optimization_barrier(product("oi,ib->ob", weight, columns, dtype)).T[:, None]


def _widen_backward(dtype: DTypeLike, saved: tuple[Inputs, Weight], cotangent: Outputs) -> tuple[Inputs, Weight]:
    """For the weight's gradient a CPU copies the first operand transposed, so that should be the narrower one."""
    x, weight = saved
    _, pull_back = jax.vjp(functools.partial(_plain, dtype), x, weight)

    def inputs_first() -> Weight:
        columns = jax.lax.optimization_barrier(x.reshape(-1, x.shape[-1]).T)
        turned = product("ib,bo->io", columns, cotangent.reshape(-1, len(weight)), dtype)
        return jax.lax.optimization_barrier(turned).T.astype(weight.dtype)

    return pull_back(cotangent)[0], jax.lax.platform_dependent(
        cpu=inputs_first, default=lambda: pull_back(cotangent)[1]
    )


_widen = jax.custom_vjp(_plain, nondiff_argnums=(0,))
_widen.defvjp(lambda dtype, x, weight: (_plain(dtype, x, weight), (x, weight)), _widen_backward)


@jax.custom_vjp
def _rounded(x: Inputs, weight: Weight) -> Outputs:
    return _plain(jnp.float32, x.astype(jnp.bfloat16), weight.astype(jnp.bfloat16))


def _rounded_backward(saved: tuple[Inputs, Weight], cotangent: Outputs) -> tuple[Inputs, Weight]:
    """JAX's own rule would leave the cotangent in float32, and with it both products."""
    (x, weight), narrow = saved, cotangent.astype(jnp.bfloat16)
    columns = jax.lax.optimization_barrier(narrow.reshape(-1, len(weight)).T)
    of_weight = product("ob,bi->oi", columns, x.reshape(-1, x.shape[-1]).astype(jnp.bfloat16))
    return product("...o,oi->...i", narrow, weight.astype(jnp.bfloat16)), of_weight.astype(weight.dtype)


_rounded.defvjp(lambda x, weight: (_rounded.fun(x, weight), (x, weight)), _rounded_backward)
