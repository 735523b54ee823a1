import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from socialjax.cli.plan import ENVIRONMENT
from socialjax.model import partition, scratch
from socialjax.model.policy import PolicySettings
from socialjax.plan.published import PUBLISHED
from socialjax.plan.slices import SLICES, devices_of
from socialjax.rl.update import Optimizer
from socialjax.runtime.mesh import make_mesh
from socialjax.training import heads
from socialjax.training.loop import Schedule, Workspace


def on_sixteen_devices():
    def tp(name, least=1):
        mesh = partition.mesh_for(PUBLISHED[f"Qwen/{name}"], make_mesh(least))
        assert mesh.size == 16
        return mesh.shape["tp"]

    assert [tp("Qwen3-0.6B"), tp("Qwen3-4B"), tp("Qwen3-8B")] == [1, 4, 8]
    assert tp("Qwen2.5-7B-Instruct") == 4  # its four key and value heads
    assert [tp("Qwen3-0.6B", 2), tp("Qwen3-4B", 8), tp("Qwen3-8B", 16)] == [2, 8, 16]


def on_reordered_devices(folder):
    scratch.create(Path(folder, "base"), scratch.ScratchSize(1, 16, 2, 300), ["hello world"], [], 0)
    partition.WEIGHTS_PER_DEVICE = 1
    mesh = make_mesh(1, [jax.devices()[index] for index in (0, 1, 3, 2)])  # a TPU's order follows the mesh's shape
    values, settings = [], PolicySettings(lora_rank=2, remat=True)
    for where in (None, mesh):
        scorer = heads.load_scorer(Path(folder, "base"), settings, 1, where, surprise=False)
        example = [3, 4], heads.Text(0, "hello"), 1.0
        run, schedule = Workspace(Path(folder, str(len(values))), 0, 2), Schedule(2, 2, 1, Optimizer(0.01))
        scorer = heads.learn_targets(run, scorer, schedule, [0, 1], lambda _, example=example: example)
        values.append(heads.score(scorer, ["hello"], [[text := heads.Text(0, "world")]], 1)[0][text])
    assert dict(scorer.model.mesh.shape) == {"fsdp": 2, "tp": 2}
    np.testing.assert_allclose(*values, rtol=1e-3)
    assert abs(values[0]) > 1e-3


def on_every_slice():
    os.environ.update(ENVIRONMENT)
    for tpu in SLICES:
        for arch in PUBLISHED.values():
            assert partition.mesh_for(arch, make_mesh(1, devices_of(tpu))).size == tpu.chips


def run_apart(check, *arguments, devices):
    code = f"from tests.model import test_partition; test_partition.{check.__name__}(*{arguments!r})"
    env = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=env).returncode


def test_a_large_model_is_split_further_and_never_less_than_asked():
    assert run_apart(on_sixteen_devices, devices=16) == 0


def test_a_reward_model_on_a_mesh_of_its_own_learns_as_on_one_device(tmp_path):
    assert run_apart(on_reordered_devices, str(tmp_path), devices=4) == 0


@pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="libtpu is not installed")
def test_each_presets_model_has_a_mesh_on_every_slice():
    assert run_apart(on_every_slice, devices=1) == 0
