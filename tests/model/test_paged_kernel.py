"""The TPU's kernel for decoding, interpreted on the CPU and lowered for a TPU."""

import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas import tpu as pallas_tpu

from socialjax.model import paged_kernel
from socialjax.model.paged import PAGE_TOKENS, PagedAttention, Pages
from socialjax.runtime.mesh import make_mesh

POSITIONS, MASK = np.array([[0], [15], [300], [40]]), np.array([[True], [True], [True], [False]])


def step(heads):
    random = np.random.default_rng(0)
    table = random.permutation(np.arange(1, 129, dtype=np.int32)).reshape(4, 32)
    table[2, :2] = table[3, :2]
    pages = Pages(*random.normal(size=(2, 1, 2, 1, 129, PAGE_TOKENS, 128)).astype(jnp.bfloat16))
    q, k, v = (random.normal(size=(4, 1, count, 128)).astype(jnp.bfloat16) for count in (heads, 2, 2))

    mesh = make_mesh(1, jax.devices()[:1])

    def attend(q, k, v, pages):
        attention = PagedAttention(jnp.array(table), jnp.array(POSITIONS), jnp.array(MASK), None, mesh)
        return attention(q, k, v, (pages, 0))[0]

    return jax.jit(attend), (q, k, v, pages)


def compare(heads):
    attend, arguments = step(heads)
    plain = np.asarray(attend(*arguments), np.float32)
    with mock.patch.object(paged_kernel, "on_tpu", return_value=True), pallas_tpu.force_tpu_interpret_mode():
        fused = np.asarray(step(heads)[0](*arguments), np.float32)
    assert np.isfinite(fused).all() and (fused != plain).any()
    np.testing.assert_allclose(fused[:3], plain[:3], atol=2e-2)


def test_it_gives_what_the_plain_path_gives():
    """Apart, with more devices and so more threads: on one, the interpreter's callbacks would wait for themselves."""
    command = [sys.executable, "-c", "from tests.model.test_paged_kernel import compare; compare(4); compare(16)"]
    subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, timeout=120, check=True
    )


def test_it_lowers_for_a_tpu():
    attend, arguments = step(8)
    with mock.patch.object(paged_kernel, "on_tpu", return_value=True):
        assert "tpu_custom_call" in attend.trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()
