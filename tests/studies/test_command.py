"""The driver of the studies, on a method that trains nothing and whose scores are known."""

import json

import numpy as np
import pytest
from scipy import stats
from socialjax.configs import dialogue

from socialjax.cli.main import main
from socialjax.stages import Stage
from socialjax.studies import NAMES, results, tsr
from socialjax.studies.study import Study

SEEDS = (10, 11, 12, 13, 14)


def score(point, strength, seed):
    """Seeds differ far more than variants do, so only a paired interval shows the effect."""
    return 10 * seed + point * strength + np.random.default_rng([seed, int(strength)]).normal(0, 0.1)


def recipe(job):
    def run():
        job.results["score"] = score(job.config.point, job.config.strength, job.seed)

    return [Stage("scoring", run)]


def config_at(point):
    config = dialogue.dialogue_config(recipe)
    config.update_from_flattened_dict(dialogue.TINY)
    config.point, config.strength = point, 2.0
    return config


@pytest.fixture
def measured(monkeypatch):
    calls = []

    def measures(run, point):
        calls.append(point)
        return {"score": run.results["score"], "unknown": float("nan")}

    variants = {"full": {}, "weak": {"strength": 1.0}, "none": {"strength": 0.0}}
    monkeypatch.setattr(tsr, "STUDY", Study("the dial", (0.0, 1.0), SEEDS, config_at, variants, measures, ["weak"]))
    return calls


def test_the_table_has_the_paired_t_interval_and_a_second_start_only_adds(measured, tmp_path):
    main(["study", "tsr", f"--workdir={tmp_path}", "--points=1", "--only=weak", "--seeds=2"])
    main(["study", "tsr", f"--workdir={tmp_path}", "--points=1", "--only=weak"])
    assert measured == [1.0] * 10
    ours, theirs = ([score(1, strength, seed) for seed in SEEDS] for strength in (2, 1))
    low, high = stats.ttest_rel(ours, theirs).confidence_interval()
    assert f"[{low:+.2f}, {high:+.2f}]\\*" in (tmp_path / "table.md").read_text()
    assert (tmp_path / "dial.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "point-1" / "sweep.json").read_text())["seeds"] == list(SEEDS)


def test_a_seed_without_a_score_is_left_out_of_the_pairs():
    study = Study("x", [0.0], [0, 1, 2], config_at, {"full": {}, "other": {}}, dict, ["other"])
    scores = {"full": [3, 5, 100], "other": [2, 3, None]}
    measured = {(0.0, name, seed): {"score": own[seed]} for name, own in scores.items() for seed in range(3)}
    assert results.advantage(study, measured, 0.0, "other")["mean"] == 1.5
    assert "other at 0 has score on only 2 of the seeds." in results.table(study, measured).notes


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--points=easy", "Give numbers"),
        ("--only=waek", "weak"),
        ("--seeds=0", "at least 1"),
        ("--config.strenght=1", "strength"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(measured, tmp_path, capsys, flag, message):
    with pytest.raises(SystemExit, match="2"):
        main(["study", "tsr", f"--workdir={tmp_path}", flag])
    assert message in capsys.readouterr().err and not measured and not any(tmp_path.iterdir())


def test_other_settings_are_refused_and_lose_no_measure(measured, tmp_path, capsys):
    command = ["study", "tsr", f"--workdir={tmp_path}", "--points=1", "--only=full", "--seeds=1"]
    main(command)
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--config.strength=3"])
    assert "strength" in capsys.readouterr().err
    main(command)
    assert len(measured) == 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("point", ["nan", "inf", "-1", "17"])
def test_a_point_off_the_dial_is_refused(tmp_path, capsys, name, point):
    with pytest.raises(SystemExit, match="2"):
        main(["study", name, f"--workdir={tmp_path}", f"--points={point}"])
    assert "Give" in capsys.readouterr().err and not any(tmp_path.iterdir())
