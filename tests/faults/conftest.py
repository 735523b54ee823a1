import functools
import shutil

import pytest

from socialjax.model import scratch
from tests.faults import processes
from tests.faults.runs import train
from tests.methods.negotiators import metrics


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """For a method, the folder of a run that met no fault, and the moments at which it could have."""

    @functools.cache
    def run(method):
        folder = tmp_path_factory.mktemp(method)
        ended = processes.run(train(method, folder), folder, fresh=True)
        assert ended.status == 0, ended.output
        assert any(line["grad_norm"] > 0.01 for line in metrics(folder, "grpo"))
        return folder, ended.moments[: ended.moments.index("open results.json.partial") + 1]

    return run


@pytest.fixture(scope="session")
def sound_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    scratch.create(folder, scratch.ScratchSize(layers=1, width=16, heads=2, vocab=300), ["Hello."], [], seed=0)
    return folder


@pytest.fixture
def model(sound_model, tmp_path):
    """A model folder that a test may spoil."""
    return shutil.copytree(sound_model, tmp_path / "model")
