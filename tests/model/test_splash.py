"""The fused kernel, interpreted on the CPU and compiled for a TPU. What needs other devices runs in a process apart."""

import dataclasses
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import topologies

from socialjax.model import partition, splash
from socialjax.model.architecture import Architecture
from socialjax.model.attention import TreeAttention, pack
from socialjax.model.decoder import Decoder
from socialjax.runtime.mesh import make_mesh, sharding

ARCH = Architecture.from_config(
    {
        "model_type": "qwen3",
        "vocab_size": 32,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 64,
        "max_position_embeddings": 4096,
        "tie_word_embeddings": True,
    }
)


def interpreted():
    return mock.patch.object(splash, "serves", return_value=True)


def ragged_masks(layout, trees):
    """Each level is (nodes, time). The first tree is full, the last is all padding, and others have holes too."""
    random = np.random.default_rng(0)
    masks = []
    for nodes, time in layout:
        lengths = random.integers(time + 1, size=(trees * nodes, 1))
        mask = (np.arange(time) < lengths) & (random.random((trees * nodes, time)) < 0.9)
        mask[:nodes], mask[-nodes:] = True, False
        masks.append(mask)
    return tuple(masks)


def assert_close(fused, plain, tolerance):
    for ours, theirs in zip(jax.tree.leaves(fused), jax.tree.leaves(plain), strict=True):
        ours, theirs = np.asarray(ours, np.float32), np.asarray(theirs, np.float32)
        assert np.abs(theirs).max() > 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(), equal_nan=False)


def compare_attention(layout, mesh, childless=(), trees=3, kv_heads=2, head_dim=64, dtype=jnp.float32):
    masks = ragged_masks(layout, trees)
    real = pack(masks, trees)[..., None, None]
    random = np.random.default_rng(1)
    q, k, v, cotangent = (
        random.normal(size=(*real.shape[:2], heads, head_dim)).astype(dtype) for heads in (4, kv_heads, kv_heads, 4)
    )

    def run(mesh):
        @jax.jit
        def values_and_gradients(masks, q, k, v):
            attention = TreeAttention(masks, childless, mesh)
            out, backward, _ = jax.vjp(lambda *qkv: attention(*qkv, None), q, k, v, has_aux=True)
            # A product, unlike a selection, lets a NaN on the padding show.
            return out * real, backward(cotangent * real)

        return values_and_gradients(masks, q, k, v)

    with interpreted() as serves:
        fused = run(mesh)
    serves.assert_called()
    plain = run(None)
    assert_close(fused, plain, 1e-5 if dtype == jnp.float32 else 2e-2)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        pytest.param([(1, 272), (3, 112)], {"head_dim": 128}, id="prompt-and-samples"),
        pytest.param([(1, 80), (2, 48), (2, 32), (6, 16)], {"childless": (1,)}, id="branched"),
        pytest.param([(1, 160), (2, 32), (6, 3)], {"kv_heads": 1, "dtype": jnp.bfloat16}, id="judge-in-bfloat16"),
    ],
)
def test_values_and_gradients_are_those_of_the_plain_path(layout, options, monkeypatch):
    monkeypatch.setattr(splash, "_LARGEST_BLOCK", 128)  # so that some blocks are hidden, some whole and some cut
    compare_attention(layout, make_mesh(), **options)


def test_the_mask_is_that_of_a_tree_drawn_by_hand():
    levels = (splash.Level(1, 2, ()), splash.Level(1, 1, (0,)), splash.Level(2, 1, (0,)), splash.Level(4, 1, (0, 2)))
    drawn = [
        "#.........",
        "##........",
        "###.......",
        "##.#......",
        "##..#.....",
        "##.#.#....",
        "##.#..#...",
        "##..#..#..",
        "##..#...#.",
        ".........#",
    ]
    assert ["".join(row) for row in np.where(splash.TreeMask(levels, 10)[:, :], "#", ".")] == drawn


@pytest.mark.parametrize(
    ("platform", "packed", "head_dim", "dtype", "fused"),
    [
        ("tpu", 256, 64, jnp.bfloat16, True),
        ("tpu", 1000, 128, jnp.bfloat16, True),
        ("tpu", 255, 128, jnp.bfloat16, False),
        ("tpu", 1000, 32, jnp.bfloat16, False),
        ("tpu", 1000, 128, jnp.float32, False),
        ("gpu", 1000, 128, jnp.bfloat16, False),
        ("cpu", 1000, 128, jnp.bfloat16, False),
    ],
)
def test_the_kernel_is_for_long_trees_in_bfloat16_on_a_tpu(platform, packed, head_dim, dtype, fused):
    mesh = mock.Mock(devices=np.array([mock.Mock(platform=platform)]))
    assert splash.serves(jax.ShapeDtypeStruct((1, packed, 4, head_dim), dtype), mesh) == fused


def gradient(model):
    def loss(params, tokens, masks):
        hidden = model.bind({"params": params}).read_trees(tokens, masks)
        return (hidden[-1][..., 0] * masks[-1]).sum()

    return jax.jit(jax.value_and_grad(loss))


def on_four_devices():
    jax.config.update("jax_num_cpu_devices", 4)
    mesh, layout = make_mesh(tp=2), [(1, 48), (2, 32)]
    compare_attention(layout, mesh, trees=3, kv_heads=1)  # neither axis divides

    model, random = Decoder(ARCH, remat=True), np.random.default_rng(2)
    shapes = jax.eval_shape(model.init_params, jax.random.key(0))
    params = jax.tree.map(lambda x: random.normal(0, 0.3, x.shape).astype(x.dtype), shapes)
    masks = ragged_masks(layout, trees=4)
    tokens = [random.integers(ARCH.vocab, size=mask.shape) for mask in masks]
    with interpreted() as serves:
        fused = gradient(model.clone(mesh=mesh))(params, tokens, masks)
    serves.assert_called()
    assert_close(fused, gradient(model)(params, tokens, masks), 1e-4)


def for_a_tpu():
    mesh = make_mesh(2, topologies.get_topology_desc("v5e:2x2", "tpu").devices)
    model = Decoder(dataclasses.replace(ARCH, head_dim=128), jnp.bfloat16, mesh, remat=True)
    shapes = jax.eval_shape(model.clone(mesh=None).init_params, jax.random.key(0))
    params = jax.tree.map(
        lambda x, split: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=split),
        shapes,
        partition.shardings(shapes, mesh),
    )
    tokens, masks = (
        [jax.ShapeDtypeStruct(x, dtype, sharding=sharding(mesh, x, ["fsdp"])) for x in [(2, 896), (10, 1280)]]
        for dtype in (jnp.int32, bool)
    )
    compiled = gradient(model).lower(params, tokens, masks).compile()
    assert set(re.findall(r"splash_mha_(fwd|dq|dkv)", compiled.as_text())) == {"fwd", "dq", "dkv"}
    scores_on_one_chip = 2 * 5 * 1280 * (896 + 1280) * 4
    assert compiled.memory_analysis().temp_size_in_bytes < scores_on_one_chip / 2


def run_apart(check, **environment):
    command = [sys.executable, "-c", f"from tests.model import test_splash; test_splash.{check.__name__}()"]
    return subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | environment, timeout=300).returncode


def test_a_mesh_gives_the_gradient_of_the_plain_path_on_one_device():
    assert run_apart(on_four_devices) == 0


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="libtpu is not installed")
def test_a_decoders_gradient_compiles_for_a_tpu_and_stores_no_scores():
    # Unless forced to act as on a TPU machine, JAX 0.12 writes kernels in a format too new for the libtpu it pins.
    as_on_a_tpu = {"JAX_FORCE_TPU_INIT": "1", "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0"}
    assert run_apart(for_a_tpu, ALLOW_MULTIPLE_LIBTPU_LOAD="1", TPU_LOG_DIR="disabled", **as_on_a_tpu) == 0
