"""The smallest runs in which every stage of a method learns something, and what must be equal between two of them."""

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from socialjax.cli.main import main
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.files import read_json, read_lines
from tests.methods.negotiators import SMALL, flags, metrics

_GRPO = {"grpo.steps": 7, "grpo.prompts": 4, "grpo.group_size": 4, "eval.every": 2, "checkpoint.every": 5}
_EVAL = {"eval.limit": 8, "eval.validation_size": 4, "eval.batch_size": 4}
_WARM_START = {"sft.steps": 60, "sft.batch_size": 4, "sft.optimizer.learning_rate": 0.01}
_HEADS = {"heads.steps": 7, "heads.batch_size": 2, "heads.validation_size": 2}
_SHARED = {"model.scratch.layers": 1, "model.scratch.width": 32} | _WARM_START | _GRPO | _EVAL

FIELDS = {
    "social_r1": _SHARED | _HEADS | {"heads.micro_batch": 2},
    "savoir": SMALL | _SHARED | _HEADS | {"credit.episodes": 10, "credit.batch_size": 2},
    "tsr": SMALL | _SHARED | {"planning.contexts": 4, "planning.responses": 2, "sft.steps": 120, "sft.batch_size": 8},
}


def train(method, workdir, **changes):
    return ["train", f"--config={method}:tiny", f"--workdir={workdir}", *flags(FIELDS[method] | changes)]


def failure(capsys, argv, status=2):
    """The one line with which a command ends."""
    with pytest.raises(SystemExit) as stop:
        main(argv)
    message = capsys.readouterr().err.splitlines()[-1]
    assert stop.value.code == status and message.startswith("error: "), message
    return message


def assert_same_run(folder, expected):
    assert read_json(folder / "results.json") == read_json(expected / "results.json")
    assert metrics(folder) == metrics(expected)
    assert _records(folder) == _records(expected)
    for stage in (expected / "checkpoints").iterdir():
        jax.tree.map(np.testing.assert_array_equal, weights(folder / "checkpoints" / stage.name), weights(stage))


def _records(folder):
    files = [path for path in folder.rglob("*.jsonl") if path.name != "metrics.jsonl"]
    return {path.relative_to(folder): read_lines(path) for path in files}


def weights(stage):
    step = Checkpoints(stage).latest()
    with ocp.PyTreeCheckpointer() as reader:
        return {step: reader.restore(stage / str(step) / "weights")}
