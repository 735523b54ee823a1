"""What is refused before any work is done."""

import json
import subprocess
import sys

import pytest

from socialjax.cli.config import load_config
from socialjax.model import policy, scratch
from socialjax.runtime.run_folder import open_run
from socialjax.stages.opening import open_training
from tests.faults.runs import failure, train
from tests.stages.plain import STAGES

HOLDING = """
import sys
from socialjax.runtime.run_folder import open_run
with open_run(sys.argv[1], {"seed": 0}, "cpu") as folder:
    (folder / "metrics.jsonl").touch()
    print("running", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ("social_r1", {"grpo.optimizer.learning_rate": -1}, "learning_rate"),
        ("social_r1", {"reward.curriculum.end": -1}, "reward.curriculum.end"),
        ("social_r1", {"heads.model": "/no/such/model"}, "heads.model"),
        ("social_r1", {"reward.structure": "judge", "judge.model": "m", "judge.url": "localhost:8000"}, "URL"),
        ("social_r1", {"reward.structure": "judge", "judge.model": "/no/such/model"}, "judge.model"),
        ("savoir", {"partner.model": "script:mixd"}, "Did you mean 'mixed'?"),
        ("savoir", {"partner.model": "/no/such/model"}, "partner.model"),
        ("savoir", {"credit.estimator": "kernelshap"}, "kernel_shap"),
        ("tsr", {"reward.response": "gated"}, "Did you mean 'gate'?"),
        ("tsr", {"data.eval": "nowhere.jsonl"}, "nowhere.jsonl"),
        ("tsr", {"eval.limit": 0}, "limit"),
        ("tsr", {"grpo.micro_batch": 0}, "micro_batch"),
    ],
)
def test_a_mistake_for_a_late_stage_is_found_before_any_model_loads(
    method, changes, message, tmp_path, capsys, monkeypatch
):
    for module, name in [(policy, "load_variables"), (scratch, "create")]:
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("A model was loaded first."))
    assert message in failure(capsys, train(method, tmp_path / "run", **changes))
    assert not (tmp_path / "run").exists()


def test_changed_data_is_refused_and_a_file_saved_again_is_not(tmp_path, capsys):
    def save(first_story):
        stories = [first_story, *(f"Day {day}." for day in range(20))]
        records = ({"story": story, "question": "Who?", "options": ["Al", "Bo"], "answer": "A"} for story in stories)
        data.write_text("".join(json.dumps(record) + "\n" for record in records))

    def start():
        with open_training(load_config("social_r1:tiny", argv[3:]).to_dict(), tmp_path / "run", STAGES) as folder:
            (folder / "metrics.jsonl").touch()

    data = tmp_path / "questions.jsonl"
    argv = train("social_r1", tmp_path / "run", **{"data.train": data})
    for _ in range(2):
        save("Al left.")
        start()
    save("Bo left.")
    assert f"(data.train: the contents of {data} have changed)" in failure(capsys, argv)


def test_a_second_live_run_is_refused_but_not_the_successor_of_a_dead_one(tmp_path, capsys):
    command = [sys.executable, "-c", HOLDING, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "running\n"
        config = (tmp_path / "config.json").read_bytes()
        assert f"Another run is using {tmp_path}" in failure(capsys, train("tsr", tmp_path))
        assert (tmp_path / "config.json").read_bytes() == config
        first.kill()
    with open_run(tmp_path, {"seed": 0}, "cpu"):
        assert (tmp_path / "config.json").read_bytes() == config


def test_wandb_without_its_package(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install wandb" in failure(capsys, train("tsr", tmp_path / "run", wandb="project"))
    assert not (tmp_path / "run").exists()
