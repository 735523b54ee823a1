"""`socialjax plan` with the real TPU compiler, on a full-size preset."""

import importlib.util
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest

from socialjax.plan.published import PUBLISHED
from socialjax.runtime.files import read_lines

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("libtpu"), reason="libtpu is not installed")


def plan(folder, *arguments):
    env = os.environ | {"XDG_CACHE_HOME": str(folder), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    env |= {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0", "TPU_LOG_DIR": "disabled"}
    command = [sys.executable, "-m", "tests.plan.recording", folder / "programs.jsonl", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], env=env, stdout=subprocess.PIPE, check=True).stdout


def test_a_slice_too_small_for_the_arrays_alone_gets_advice_without_compiling(tmp_path):
    output = plan(tmp_path, "--config=social_r1:qwen3-8b", "--tpu=v5e-4").decode()
    assert "does not fit v5e-4: at least" in output and "larger slice" in output
    assert not (tmp_path / "programs.jsonl").exists()


@pytest.mark.slow
def test_qwen3_4b_fits_v5e_16_without_whole_logits_or_whole_matrices(tmp_path):
    result = json.loads(plan(tmp_path, "--config=social_r1:qwen3-4b", "--tpu=v5e-16", "--json"))
    assert result["fits"] and not result["lower_bound"]
    assert 16 * 4e9 / 16 < result["peak_bytes"] <= result["capacity_bytes"] < 16 * 2**30
    programs = read_lines(tmp_path / "programs.jsonl")
    assert {"jit_read", "jit_decode", "jit_accumulate", "jit_leaf_scores"} < {one["name"] for one in programs}
    for arch in (PUBLISHED["Qwen/Qwen3-4B"], PUBLISHED["Qwen/Qwen3-8B"]):
        for program in programs:
            for shape in program["shapes"]:
                assert not ({arch.width, arch.mlp_width} <= set(shape) or arch.vocab in shape[:-1]), program["name"]
                # A group has 5 x 2,560 tokens, and is the least that a chip takes.
                if {arch.vocab, arch.vocab // 2, arch.vocab // 4, arch.vocab // 8} & set(shape):
                    assert math.prod(shape) < 5 * 2560 * arch.vocab / 8, (program["name"], shape)
