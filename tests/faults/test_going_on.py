"""What the same command does with a folder that has been used before, or that has come to harm."""

import re
import shutil

import jax
import numpy as np
import pytest

from socialjax.cli.main import main
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.files import read_json
from tests.faults import processes
from tests.faults.runs import assert_same_run, failure, train, weights
from tests.methods.negotiators import metrics

pytestmark = pytest.mark.slow

# The disk is enlarged after each refusal. Argument 1 is where it is mounted, and 2 gets what it held at the end.
ON_A_SMALL_DISK = """
import shutil, subprocess, sys
from socialjax.cli.main import main
disk, kept, *argv = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk], check=True)
for size in ("400k", "1200k", "64m"):
    try:
        main(argv)
    except SystemExit as stop:
        print("status", stop.code)
    subprocess.run(["mount", "-o", f"remount,size={size}", "tmpfs", disk], check=True)
main(argv)
shutil.copytree(disk, kept)
"""


@pytest.fixture
def expected(unbroken):
    return unbroken("social_r1")[0]


@pytest.fixture
def run(expected, tmp_path):
    return shutil.copytree(expected, tmp_path / "run")


def test_another_config_is_refused_with_the_difference_and_more_steps_go_on(run, expected, capsys):
    message = failure(capsys, train("social_r1", run, seed=1, **{"grpo.steps": 9, "sft.steps": 61}))
    assert "(seed: 0 -> 1; sft.steps: 60 -> 61)" in message
    assert (run / "config.json").read_bytes() == (expected / "config.json").read_bytes()
    main(train("social_r1", run, **{"grpo.steps": 9}))
    assert metrics(run)[:-2] == metrics(expected) and [line["step"] for line in metrics(run)[-2:]] == [8, 9]
    assert "already taken 9 grpo steps" in failure(capsys, train("social_r1", run))


@pytest.mark.parametrize("stage", ["sft", "heads", "grpo"])
def test_a_damaged_checkpoint_is_named_and_made_again_once_deleted(stage, run, expected, capsys):
    [step] = (run / "checkpoints" / stage).iterdir()
    for path in (step / "weights").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert f"{step} cannot be read" in failure(capsys, train("social_r1", run))
    shutil.rmtree(step)
    main(train("social_r1", run))
    assert read_json(run / "results.json") == read_json(expected / "results.json")
    assert metrics(run, stage) == metrics(expected, stage)
    jax.tree.map(np.testing.assert_array_equal, weights(step.parent), weights(expected / "checkpoints" / stage))


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_checkpoint(expected, tmp_path, capsys):
    argv = train("social_r1", tmp_path, reuse=expected, **{"grpo.optimizer.learning_rate": 1e30, "checkpoint.every": 1})
    message = failure(capsys, argv)
    step = int(re.search(r"not finite at grpo step (\d+)\.", message)[1])
    assert Checkpoints(tmp_path / "checkpoints" / "grpo").steps() == [step - 1]
    assert metrics(tmp_path)[-1]["step"] == step - 1 and not (tmp_path / "results.json").exists()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(weights(tmp_path / "checkpoints" / "grpo")))


def test_a_real_disk_that_is_full_three_times(expected, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    ended = processes.isolated(ON_A_SMALL_DISK, disk, tmp_path / "kept", *train("social_r1", disk))
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    assert ended.stdout.count("status 2") == 3
    assert len(re.findall(f"error: .*No space left on device: '{disk}/.*Make room", ended.stderr)) == 3, ended.stderr
    assert_same_run(tmp_path / "kept", expected)
