"""How fast the devices can go, as measured and not as advertised."""

import functools
import time

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_PRODUCTS, _TRIES = 4, 3


@functools.cache
def peak_flops(dtype: DTypeLike) -> float:
    """Of one device, per second, in products of large matrices. It takes under a second."""
    size = 1024 if jax.default_backend() == "cpu" else 4096
    matrix, seconds = jnp.full((size, size), 1 / size, dtype), []
    for _ in range(1 + _TRIES):
        start = time.perf_counter()
        _power(matrix).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return _PRODUCTS * 2 * size**3 / min(seconds)


@jax.jit
def _power(matrix: Float[Array, "size size"]) -> Float[Array, "size size"]:
    result, precision = matrix, "highest" if matrix.dtype == jnp.float32 else None
    for _ in range(_PRODUCTS):
        # A CPU has instructions for bfloat16 only where the sum is float32.
        result = jnp.matmul(result, matrix, precision=precision, preferred_element_type=jnp.float32)
        result = result.astype(matrix.dtype)
    return result
