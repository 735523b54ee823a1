"""A run goes on with the values that it began with, whatever has become of its preset."""

import json

import pytest
from flax.traverse_util import unflatten_dict
from socialjax.configs import tsr

from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.run_folder import flatten
from socialjax.runtime.sweep_folder import Sweep
from socialjax.stages.opening import open_training
from socialjax.stages.sharing import departures
from socialjax.training import presets
from tests.stages.plain import STAGES


def start(folder, *flags, spec="tsr:tiny"):
    config = load_config(spec, [f"--config.{flag}" for flag in flags], folder)
    with open_training(config.to_dict(), folder, STAGES):
        (folder / "rollouts").mkdir(exist_ok=True)
    return config


@pytest.fixture
def upgrade(monkeypatch):
    """A later version, which retunes the preset and adds two fields. Older runs did as if the second were off."""

    def upgraded():
        get_config = tsr.get_config

        def extended(preset):
            config = get_config(preset).unlock()
            config.grpo.patience, config.grpo.reorder = 3, True
            return config.lock()

        monkeypatch.setitem(tsr.PRESETS, "tiny", tsr.PRESETS["tiny"] | {"grpo.prompts": 5, "grpo.steps": 7})
        monkeypatch.setattr(tsr, "get_config", extended)
        monkeypatch.setattr(tsr, "BEFORE", {"grpo.reorder": False}, raising=False)

    return upgraded


def test_the_same_command_goes_on_as_it_began_and_a_new_run_takes_the_new_values(tmp_path, upgrade):
    before = start(tmp_path / "old", "grpo.beta=0.5").grpo.to_dict()
    upgrade()
    for _ in range(2):
        assert start(tmp_path / "old", "grpo.beta=0.5").grpo.to_dict() == before | {"patience": 3, "reorder": False}
    new = start(tmp_path / "new").grpo
    assert (new.prompts, new.steps, new.reorder) == (5, 7, True)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["grpo.beta=0.5", "grpo.prompts=5"], "grpo.prompts: 8 -> 5"),
        (["grpo.beta=0.5", "grpo.patience=4"], "grpo.patience: 3 -> 4"),
        (["grpo.beta=0.5", "grpo.reorder=True"], "grpo.reorder: False -> True"),
        ([], "grpo.beta: 0.5 -> 0.04"),
    ],
)
def test_what_the_user_changes_is_still_refused(tmp_path, upgrade, flags, named):
    start(tmp_path, "grpo.beta=0.5")
    upgrade()
    with pytest.raises(UserError, match=rf"\({named}\)"):
        start(tmp_path, *flags)


def test_a_users_file_keeps_its_preset_and_an_edit_of_it_is_refused(tmp_path, upgrade):
    code = "from socialjax.configs import tsr\ndef get_config(preset):\n    config = tsr.get_config(preset)\n"
    file, spec = tmp_path / "mine.py", f"{tmp_path}/mine.py:tiny"
    file.write_text(f"{code}    config.grpo.beta, config.grpo.steps = 0.5, 7\n    return config\n")
    start(tmp_path / "run", spec=spec)
    upgrade()
    grpo = start(tmp_path / "run", spec=spec).grpo
    assert (grpo.prompts, grpo.steps) == (8, 7)
    file.write_text(file.read_text().replace("0.5", "0.6"))
    with pytest.raises(UserError, match="grpo.beta: 0.5 -> 0.6"):
        start(tmp_path / "run", spec=spec)


def test_a_run_that_is_new_to_a_sweep_has_the_sweeps_values(tmp_path, upgrade, capsys):
    sweep = Sweep(tmp_path, "tsr:tiny", {"full": {}}, [0, 1])
    sweep.save()
    start(sweep.run("full", 0))
    (sweep.run("full", 0) / "results.json").write_text("{}")
    upgrade()
    main(["sweep", "--config=tsr:tiny", f"--workdir={tmp_path}", "--only=full", "--seeds=2", "--dry_run"])
    (command,) = capsys.readouterr().out.splitlines()
    assert "seed-1" in command and start(sweep.run("full", 1), "seed=1").grpo.prompts == 8


def test_a_run_of_the_first_release_keeps_the_estimator_that_it_called_kernel_shap(tmp_path):
    start(tmp_path, "credit.estimator=kernel_shap", spec="savoir:tiny")
    assert load_config("savoir:tiny", ["--config.credit.estimator=kernel_shap"], tmp_path).credit.estimator != "paper"
    stored = read_json(tmp_path / "config.json")
    del stored["preset"]
    (tmp_path / "config.json").write_text(json.dumps(stored))
    for flags in ([], ["credit.estimator=kernel_shap"], []):
        assert start(tmp_path, *flags, spec="savoir:tiny").credit.estimator == "paper"


@pytest.mark.parametrize("method", ["social_r1", "savoir", "tsr"])
def test_every_preset_of_the_first_release_is_given_back_to_its_runs(tmp_path, method):
    for name, fields in read_json(presets._FIRST_PRESETS)[method].items():
        nested = unflatten_dict(fields, sep=".")
        write_json(tmp_path / name / "config.json", {"format_version": 1, "config": nested})
        (tmp_path / name / "rollouts").mkdir()
        today = flatten(load_config(f"{method}:{name}", [], tmp_path / name).to_dict())
        assert {field: today[field] for field in fields} == fields
        assert today["grpo.max_importance_weight"] is None


def test_the_demo_of_the_first_release_goes_on_under_the_preset_demo(tmp_path):
    fields = read_json(presets._FIRST_PRESETS)["social_r1"]["cpu"]
    fields |= {"reward.weights.content": 0.0, "reward.structure": "rule"}
    write_json(tmp_path / "config.json", {"format_version": 1, "config": unflatten_dict(fields, sep=".")})
    (tmp_path / "rollouts").mkdir()
    config = load_config("social_r1:demo", [], tmp_path).to_dict()
    assert not departures(tmp_path, config, [])
