"""Version 0.1.0 passed over what is added here to a run's base, so it would have trained the very same run on it."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.methods.social_r1 import sip_heads
from socialjax.model.huggingface import read_architecture, was_misread
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.run_folder import read_config
from socialjax.stages import Job
from socialjax.stages.opening import open_training
from socialjax.training import first_release
from tests.released.record import logits
from tests.stages.plain import STAGES

FORMAT = Path(__file__).with_name("format-1")


@pytest.fixture
def run(tmp_path):
    with tarfile.open(FORMAT / "social_r1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "social_r1"


def add_a_head(base):
    weights = safetensors.numpy.load_file(base / "model.safetensors")
    head = {"lm_head.weight": np.roll(weights["model.embed_tokens.weight"], 1, axis=0)}
    safetensors.numpy.save_file(weights | head, base / "model.safetensors")


def add_rope_settings(base):
    rope = {"rope_parameters": {"rope_theta": 10_000.0}, "rope_scaling": {"rope_type": "default", "rope_theta": 2.0}}
    write_json(base / "config.json", read_json(base / "config.json") | rope)


def test_a_run_gives_the_logits_that_it_was_trained_to(run):
    trained_on = read_architecture(run / "base")
    add_a_head(run / "base")
    add_rope_settings(run / "base")
    with open_training(read_config(run), run, STAGES) as resumed:  # which writes config.json anew
        for rank in (0, 2):
            config = load_config("social_r1:tiny", [f"--config.model.lora_rank={rank}"])
            assert Job(config, resumed).load_policy(None).model.arch == trained_on
    assert sip_heads.load(run, None).model.arch == trained_on
    assert logits(run) == pytest.approx(read_json(FORMAT / "social_r1.json")["logits"], abs=1e-4)
    assert read_architecture(f"{run}-model") == trained_on


@pytest.mark.parametrize("change", [add_a_head, add_rope_settings])
def test_its_weights_are_put_on_no_other_model(run, tmp_path, capsys, change):
    assert not was_misread(run / "base")
    change(run / "base")
    stored = read_json(run / "config.json")
    stored["config"]["model"] |= {"name": str(run / "base"), "lora_rank": 2}
    write_json(run / "config.json", stored)
    with pytest.raises(SystemExit, match="2"):
        main(["export", f"--workdir={run}", f"--to={tmp_path / 'adapter'}", "--adapter"])
    assert "Leave out --adapter" in capsys.readouterr().err

    config = stored["config"] | {"reuse": str(run)}
    with pytest.raises(UserError, match="fit only that reading"), open_training(config, tmp_path / "new", STAGES):
        pass
    assert not first_release.began(tmp_path / "new")
