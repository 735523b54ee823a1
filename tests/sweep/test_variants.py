"""What a sweep would run, as `--dry_run` prints it."""

import shlex
import subprocess

import pytest

from socialjax.api.configs import stages_of
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.cli.sweep_variants import grid
from socialjax.runtime.sweep_folder import Sweep
from socialjax.stages import Job


def planned(capsys, folder, config, *flags):
    main(["sweep", f"--config={config}", f"--workdir={folder}", "--dry_run", *flags])
    commands = [shlex.split(line) for line in capsys.readouterr().out.splitlines()]
    return {words[3].removeprefix(f"--workdir={folder}/"): load_config(config, words[4:]) for words in commands}


@pytest.mark.parametrize(
    ("method", "presets", "count"),
    [
        ("social_r1", ["tiny", "cpu", "colab", "qwen3-4b", "qwen3-8b"], 5),
        ("savoir", ["tiny", "colab"], 4),
        ("savoir", ["cpu", "qwen2.5-7b"], 5),
        ("tsr", ["tiny", "cpu", "colab", "qwen2.5-7b"], 6),
    ],
)
def test_every_ablation_is_a_valid_config_of_its_own(tmp_path, capsys, method, presets, count):
    for preset in presets:
        runs = planned(capsys, tmp_path, f"{method}:{preset}", "--seeds=1")
        assert len({config.to_json() for config in runs.values()}) == count
        assert next(iter(runs)) == "full/seed-0"
        for config in runs.values():
            assert stages_of(Job(config))


def test_a_grid_starts_with_the_configs_own_values(tmp_path, capsys):
    flags = ["--grid=reward.weights.content=0,1,1.0", "--grid", "eval.limit=None,600", "--config.seed=7", "--seeds=2"]
    runs = planned(capsys, tmp_path, "social_r1:tiny", *flags)
    assert next(iter(runs)) == "reward.weights.content=1,eval.limit=600/seed-7"
    points = [(config.reward.weights.content, config.eval.limit, config.seed) for config in runs.values()]
    assert len(points) == 8
    assert set(points) == {(weight, limit, seed) for weight in (0, 1) for limit in (None, 600) for seed in (7, 8)}
    assert not any(tmp_path.iterdir())


def test_a_config_file_names_its_own_ablations_or_gets_its_methods(tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text("from socialjax.configs.tsr import get_config\n")
    assert len(planned(capsys, tmp_path / "s", f"{file}:tiny", "--seeds=1", "--only=full,no_planning")) == 2
    file.write_text(file.read_text() + "get_ablations = lambda config: {'a': {}, 'b': {'grpo.beta': 0}}\n")
    assert planned(capsys, tmp_path / "s", f"{file}:tiny", "--seeds=1")["b/seed-0"].grpo.beta == 0


def test_a_variants_name_cannot_leave_the_folder_or_meet_another(tmp_path):
    names = ["..", "../x", "model.name=a/b", "model.name=a_b", "x" * 300, "x" * 301]
    folders = {Sweep(tmp_path, "", {}, []).run(name, 0).parent.resolve() for name in names}
    assert len(folders) == len(names)
    assert all(folder.parent == tmp_path and len(folder.name) < 255 for folder in folders)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--only=no_contnt", "Did you mean 'no_content'"),
        ("--grid=grpo.bta=0,1", "Did you mean 'grpo.beta'"),
        ("--grid=grpo.beta=0,much", "not 'much'"),
        ("--grid=grpo.beta", "--grid=grpo.beta=0,0.04"),
        ("--grid=seed=1,2", "--seeds"),
        ("--seeds=0", "at least 1"),
    ],
)
def test_a_mistake_is_refused_before_any_run(tmp_path, capsys, flag, message):
    with pytest.raises(SystemExit, match="2"):
        main(["sweep", "--config=social_r1:tiny", f"--workdir={tmp_path}", flag])
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


def test_a_folder_with_other_things_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="2"):
        main(["sweep", "--config=social_r1:tiny", f"--workdir={tmp_path}"])
    assert "something other than a sweep" in capsys.readouterr().err


@pytest.mark.parametrize("edited", ["r.py", "mine.py"])
def test_a_file_edited_between_two_variants_stops_the_second(tmp_path, capsys, monkeypatch, edited):
    (tmp_path / "r.py").write_text("f = lambda sample: 1\n")
    code = (
        "from socialjax.configs import social_r1\ndef get_config(preset):\n    config = social_r1.get_config(preset)\n"
    )
    (tmp_path / "mine.py").write_text(f"{code}    config.grpo.beta = 1.0\n    return config\n")
    started, popen = [], subprocess.Popen

    def run_and_edit(command, **options):
        started.append(command)
        (tmp_path / edited).write_text((tmp_path / edited).read_text().replace(" 1", " 2"))
        return popen(["true"], **options)

    monkeypatch.setattr(subprocess, "Popen", run_and_edit)
    monkeypatch.setattr("socialjax.report.page.write_report", lambda _: None)
    flags = [f"--config={tmp_path}/mine.py:tiny", f"--config.reward.custom={tmp_path}/r.py:f", "--only=full,no_length"]
    with pytest.raises(SystemExit, match="2"):
        main(["sweep", f"--workdir={tmp_path / 's'}", "--seeds=1", *flags])
    assert len(started) == 1 and f"no_length, seed 0: {tmp_path / edited}" in capsys.readouterr().err


def test_a_key_in_a_variant_reaches_its_run_and_nothing_else(tmp_path, capsys):
    axes = ["partner.url=http://127.0.0.1:1/v1?key=SECRET,http://127.0.0.1:2/v1?key=SECRET"]
    sweep = Sweep(tmp_path / "s", "tsr:tiny", grid(load_config("tsr:tiny"), axes), [0])
    sweep.save()
    assert all("SECRET" in fields["partner.url"] for fields in sweep.variants.values())
    main(["sweep", "--config=tsr:tiny", f"--workdir={sweep.folder}", "--dry_run", f"--grid={axes[0]}"])
    assert "SECRET" not in capsys.readouterr().out + (sweep.folder / "sweep.json").read_text()
