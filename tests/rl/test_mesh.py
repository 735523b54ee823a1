import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.training.loop import draw
from tests.small import GROUP, mean_gradient, ragged_groups, small_model


def run_workers(*argument_lists):
    command = [sys.executable, "-m", "tests.rl.mesh_worker"]
    root = Path(__file__).parents[2]
    workers = [subprocess.Popen([*command, *map(str, arguments)], cwd=root) for arguments in argument_lists]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0] * len(workers)
    finally:
        for worker in workers:
            worker.kill()


@pytest.fixture(scope="module")
def one_device():
    model, variables = small_model()
    prompts, groups, advantages = ragged_groups()
    loss, grads = mean_gradient(model, variables, prompts, groups, advantages, size=3)
    samples = generate(model, variables, prompts, [(0,), (1,), (2,)], SamplerSettings(8), (), group_size=GROUP)
    return loss, grads, [[one.tokens for one in group] for group in samples]


@pytest.fixture(scope="module")
def eight_devices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mesh")
    run_workers([folder, 8, 2])
    return folder


def assert_same(results, one_device):
    loss, grads, samples = one_device
    assert np.abs(grads).max() > 1e-2
    assert results["loss"] == pytest.approx(loss, abs=1e-5)
    np.testing.assert_allclose(results["grads"], grads, atol=1e-5)
    assert results["samples"].tolist() == samples
    assert results["order"].tolist() == draw(range(50), 10, 1, 0)


def test_four_by_two_devices_give_the_gradient_and_samples_of_one(eight_devices, one_device):
    results = np.load(eight_devices / "0.npz")
    assert results["shard"].tolist() == [2, 48 // 2, 32 // 4]
    assert_same(results, one_device)


@pytest.mark.slow
def test_two_processes_give_the_gradient_and_samples_of_one(tmp_path, one_device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run_workers(*([tmp_path, 2, 2, port, process] for process in range(2)))
    for process in range(2):
        results = np.load(tmp_path / f"{process}.npz")
        assert results["shard"].tolist() == [2, 48 // 2, 32 // 2]
        assert_same(results, one_device)


@pytest.mark.parametrize("how", ["pmap", "shard_map"])
def test_a_group_split_over_devices_has_one_mean_and_spread(eight_devices, how):
    advantages = np.load(eight_devices / "0.npz")[how]
    np.testing.assert_allclose(advantages[:2], [[-0.866, -0.866, 0.866, 0.866], [1, -1, 0, 0]], atol=1e-4)
    assert not advantages[2:].any()


def test_a_checkpoint_from_eight_devices_opens_on_one(eight_devices):
    restored = Checkpoints(eight_devices / "checkpoints").restore(1, "weights", small_model(seed=5)[1])
    jax.tree.map(np.testing.assert_array_equal, restored, small_model()[1])
