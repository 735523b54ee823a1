"""One folder is broken off ten times in a row, in every stage, and must end exactly as a run that never was."""

import itertools
import random
import signal

import pytest

from socialjax.runtime.checkpoints import Checkpoints
from tests.faults import processes
from tests.faults.runs import assert_same_run, train
from tests.methods.negotiators import metrics

pytestmark = pytest.mark.slow

BREAKS = 10
# Each stage by the first file that it writes.
FIRST_FILES = {
    "social_r1": ["base/", "evals/base", "board/sft", "evals/warm", "board/heads", "checkpoints/best", "evals/grpo"],
    "savoir": [
        *("episodes", "base/", "board/sft", "futures/", "credits", "evals/warm", "checkpoints/best", "evals/grpo"),
    ],
    "tsr": ["episodes", "base/", "board/sft", "contexts", "evals/warm", "checkpoints/best", "evals/grpo"],
}


def draw_moments(method, moments, rng):
    """One from each stage, and the rest from anywhere."""
    starts = [next(index for index, moment in enumerate(moments) if name in moment) for name in FIRST_FILES[method]]
    chosen = [rng.randrange(*stage) for stage in itertools.pairwise([*starts, len(moments)])]
    rest = [index for index in range(len(moments)) if index not in chosen]
    return sorted(chosen + rng.sample(rest, BREAKS - len(chosen)))


def broken_off(method, fault, folder, unbroken):
    """Yields each attempt that `fault` ended, then lets the run finish and compares it."""
    expected, moments = unbroken(method)
    for index in draw_moments(method, moments, random.Random(f"{method} {fault}")):
        ended = processes.run(train(method, folder), folder, fault, moments[index:])
        print(f"{fault} before {moments[index]}: status {ended.status}")
        assert "Traceback" not in ended.output, ended.output
        yield ended
    ended = processes.run(train(method, folder), folder)
    assert ended.status == 0, ended.output
    assert_same_run(folder, expected)


@pytest.mark.parametrize("method", FIRST_FILES)
def test_killed_at_ten_random_moments(method, unbroken, tmp_path):
    for ended in broken_off(method, "kill", tmp_path, unbroken):
        assert ended.status == -signal.SIGKILL, ended.output
        for name in {moment.split()[1] for moment in ended.moments if moment.startswith("append")}:
            with (tmp_path / name).open("ab") as file:  # as if it had come in the middle of a line, and of a letter
                file.write('{"text": "é'.encode()[:-1])


def test_a_disk_that_fills_at_ten_random_moments(unbroken, tmp_path):
    for ended in broken_off("social_r1", "full_disk", tmp_path, unbroken):
        message = ended.output.splitlines()[-1]
        assert ended.status == 2 and "File too large" in message and str(tmp_path) in message, ended.output


def test_ctrl_c_at_ten_random_moments_loses_no_step(unbroken, tmp_path):
    for ended in broken_off("social_r1", "ctrl_c", tmp_path, unbroken):
        assert ended.status == 130 and ended.output.splitlines()[-1].startswith("Interrupted."), ended.output
        for stage, step in {line["stage"]: line["step"] for line in metrics(tmp_path)}.items():
            assert Checkpoints(tmp_path / "checkpoints" / stage).latest() == step
