"""Real sweeps of very small runs."""

import signal
import subprocess
import sys

import pytest

from socialjax.cli.main import main
from socialjax.runtime.files import read_json
from tests.methods import negotiators
from tests.methods.negotiators import flags, metrics, train

pytestmark = pytest.mark.slow

QUESTIONS = {
    "model.scratch.layers": 1,
    "model.scratch.width": 32,
    "sft.steps": 60,
    "sft.optimizer.learning_rate": 0.01,
    "heads.steps": 3,
    "heads.batch_size": 2,
    "heads.micro_batch": 4,
    "heads.validation_size": 4,
    "grpo.steps": 2,
    "grpo.prompts": 4,
    "reward.curriculum.steps": 1,
    "eval.limit": 8,
    "eval.validation_size": 0,
    "eval.batch_size": 8,
}


def arguments(config, folder, fields, *more):
    return ["sweep", f"--config={config}", f"--workdir={folder}", "--seeds=1", *flags(fields), *more]


@pytest.mark.parametrize(
    ("config", "fields", "variant", "changed", "shared"),
    [
        ("social_r1:tiny", QUESTIONS, "no_structure", {"reward.weights.structure": 0}, ["sft", "heads"]),
        ("savoir:tiny", negotiators.SMALL | {"heads.steps": 2}, "expected_utility",
         {"credit.method": "expected_utility"}, ["sft", "futures"]),
    ],
)  # fmt: skip
def test_shared_stages_give_the_numbers_of_a_run_from_nothing(
    tmp_path, capsys, config, fields, variant, changed, shared
):
    main(arguments(config, tmp_path / "sweep", fields, f"--only=full,{variant}"))
    out, err = capsys.readouterr()
    assert variant in out
    for stage in shared:
        assert f"[{variant}, seed 0] Reusing the stage {stage} " in err
    assert f"[{variant}, seed 0] sft 1/" not in err
    swept = tmp_path / "sweep" / variant / "seed-0"
    assert train(config, tmp_path / "alone", fields | changed) == read_json(swept / "results.json")
    assert metrics(tmp_path / "alone") == metrics(swept)
    assert (tmp_path / "sweep" / "report.html").is_file()


def test_a_sweep_outlives_failed_runs_and_a_stop_and_then_resumes(tmp_path, capsys):
    crash = tmp_path / "crash.py"
    crash.write_text("import os, signal\nreward = lambda sample: os.kill(os.getpid(), signal.SIGKILL)\n")
    fields = QUESTIONS | {"reward.weights.content": 0}
    command = arguments("social_r1:tiny", tmp_path / "s", fields, f"--grid=reward.custom=,no.py:f,{crash}:reward")

    with subprocess.Popen([sys.executable, "-m", "socialjax", *command], stderr=subprocess.PIPE, text=True) as sweep:
        next(line for line in sweep.stderr if "] sft 1/" in line)
        with pytest.raises(SystemExit, match="2"):
            main(command)
        assert "Another run is using" in capsys.readouterr().err
        sweep.send_signal(signal.SIGTERM)
        assert "no.py" not in sweep.stderr.read()
    assert sweep.returncode == 143

    with pytest.raises(SystemExit, match="1"):
        main(command)
    err = capsys.readouterr().err
    assert "2 of the runs failed" in err and "There is no file no.py" in err and "signal 9" in err

    crash.write_text("reward = lambda sample: 1\n")
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "2 of 3 runs are still to do" in capsys.readouterr().err
    assert len(list((tmp_path / "s").glob("*/seed-0/results.json"))) == 2

    for more, left in (([], 1), (["--config.grpo.steps=3"], 3), (["--seeds=2"], 4)):
        main([*command, *more, "--dry_run"])
        assert len(capsys.readouterr().out.splitlines()) == left
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--config.grpo.beta=0"])
    assert "grpo.beta: 0.02 -> 0.0" in capsys.readouterr().err
