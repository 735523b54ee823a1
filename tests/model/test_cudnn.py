"""Without a GPU, XLA stands in for cuDNN behind `jax.nn.dot_product_attention`, and cuDNN is only lowered for."""

import contextlib
import functools
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

from socialjax.model import cudnn
from socialjax.model.attention import TreeAttention, pack
from socialjax.model.decoder import Decoder
from socialjax.model.paged import PAGE_TOKENS, PagedAttention, Pages
from socialjax.runtime.mesh import make_mesh
from tests.model.test_splash import ARCH, assert_close, gradient, ragged_masks

HAS_KERNEL = cudnn.serves(jnp.zeros((1, 1, 1, 64), jnp.bfloat16), make_mesh())
DTYPE, TOLERANCE = (jnp.bfloat16, 2e-2) if HAS_KERNEL else (jnp.float32, 1e-5)


@contextlib.contextmanager
def fused():
    kernel = cudnn._kernel if HAS_KERNEL else functools.partial(jax.nn.dot_product_attention, implementation="xla")
    with (
        mock.patch.object(cudnn, "serves", return_value=True),
        mock.patch.object(cudnn, "_kernel", wraps=kernel) as own,
    ):
        yield
    own.assert_called()


def compare_trees(layout, mesh, childless=(), trees=3, kv_heads=2):
    masks, random = ragged_masks(layout, trees), np.random.default_rng(1)
    real = pack(masks, trees)[..., None, None]
    q, k, v, cotangent = (
        random.normal(size=(*real.shape[:2], heads, 64)).astype(DTYPE) for heads in (4, kv_heads, kv_heads, 4)
    )

    def run(mesh):
        @jax.jit
        def values_and_gradients(masks, q, k, v):
            attention = TreeAttention(masks, childless, mesh)
            out, backward, _ = jax.vjp(lambda *qkv: attention(*qkv, None), q, k, v, has_aux=True)
            return out * real, backward(cotangent * real)

        return values_and_gradients(masks, q, k, v)

    with fused():
        ours = run(mesh)
    assert_close(ours, run(None), TOLERANCE)


def decoding_step(mesh, longest, shards=1, dtype=DTYPE):
    """The last row is padding."""
    random = np.random.default_rng(0)
    table = random.integers(1, 40, (4, 48)).astype(np.int32)
    positions, mask = np.array([[0], [15], [longest - 1], [700]]), np.arange(4)[:, None] < 3
    pages = Pages(*random.normal(size=(2, shards, 2, 2, 40, PAGE_TOKENS, 64)).astype(dtype))
    q, k, v = (random.normal(size=(4, 1, count, 64)).astype(dtype) for count in (6, 2, 2))

    def attend(q, k, v, pages):
        attention = PagedAttention(jnp.array(table), jnp.array(positions), jnp.array(mask), None, mesh)
        return attention(q, k, v, (pages, jnp.int32(1)))[0]

    return jax.jit(attend), (q, k, v, pages)


def compare_decoding(mesh, longest, shards=1):
    attend, arguments = decoding_step(mesh, longest, shards)
    with fused():
        ours = attend(*arguments)
    assert jnp.isfinite(ours).all()
    assert_close(ours[:3], decoding_step(None, longest, shards)[0](*arguments)[:3], TOLERANCE)


@pytest.mark.parametrize(
    ("layout", "childless"), [([(1, 48), (3, 32)], ()), ([(1, 32), (2, 16), (2, 16), (6, 3)], (1,))]
)
def test_trees_have_the_values_and_gradients_of_the_plain_path(layout, childless):
    compare_trees(layout, make_mesh(1, jax.devices()[:1]), childless)


@pytest.mark.parametrize("longest", [256, 257, 768])
def test_decoding_gives_what_the_plain_path_gives_on_both_sides_of_a_size(longest):
    compare_decoding(make_mesh(1, jax.devices()[:1]), longest)


def on_four_devices():
    mesh = make_mesh(tp=2)
    compare_trees([(1, 16), (2, 16)], mesh, trees=4)
    compare_trees([(1, 16), (2, 16)], mesh, trees=3, kv_heads=1)  # neither axis divides
    compare_decoding(mesh, 300, shards=2)


def test_both_agree_on_a_mesh():
    command = [sys.executable, "-c", "from tests.model.test_cudnn import on_four_devices; on_four_devices()"]
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run(command, cwd=Path(__file__).parents[2], env=variables, timeout=200, check=True)


def test_both_lower_to_cudnns_kernels():
    mesh, masks = make_mesh(1, jax.devices()[:1]), ragged_masks([(1, 48), (2, 32)], trees=2)
    model = Decoder(ARCH, jnp.bfloat16, mesh, remat=True)
    params = jax.eval_shape(model.clone(mesh=None).init_params, jax.random.key(0))
    attend, arguments = decoding_step(mesh, 300, dtype=jnp.bfloat16)
    with (
        mock.patch.object(cudnn, "serves", return_value=True),
        mock.patch.object(fused_attention_stablehlo, "check_cudnn_version", return_value=91000),
    ):
        traced = gradient(model).trace(params, [mask.astype(int) for mask in masks], masks), attend.trace(*arguments)
        update, decoding = (program.lower(lowering_platforms=("cuda",)).as_text() for program in traced)
    assert "__cudnn$fmhaSoftmaxBackward" in update and "__cudnn$fmhaSoftmax" in decoding


@pytest.mark.parametrize(
    ("kind", "capability", "head_dim", "dtype", "serves"),
    [
        ("NVIDIA H100 80GB HBM3", "9.0", 128, jnp.bfloat16, True),
        ("NVIDIA L4", "8.9", 64, jnp.bfloat16, True),
        ("NVIDIA L4", "8.9", 64, jnp.float32, False),
        ("NVIDIA L4", "8.9", 256, jnp.bfloat16, False),
        ("NVIDIA TITAN RTX", "7.5", 128, jnp.bfloat16, False),
        ("AMD Instinct MI300X", "gfx942", 128, jnp.bfloat16, False),
    ],
)
def test_the_kernel_is_for_bfloat16_since_ampere(kind, capability, head_dim, dtype, serves):
    mesh = mock.Mock(devices=np.array([mock.Mock(platform="gpu", device_kind=kind, compute_capability=capability)]))
    assert cudnn.serves(jax.ShapeDtypeStruct((1, 16, 4, head_dim), dtype), mesh) == serves
