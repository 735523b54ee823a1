"""What is checked before anything is rented, and what each worker tries before the command starts."""

import runpy
import sys

import pytest

from experiments.tpu.check import check
from experiments.tpu.needs import needs
from socialjax.runtime import http, outages
from socialjax.runtime.errors import UserError
from tests.mock_server import MockServer, Response

EVAL = ["eval", "--data=stories:test", "--workdir="]
TRAIN = ["train", "--config=social_r1:tiny", "--workdir=gs://bucket/run"]


def test_each_server_is_asked_once_and_the_run_folder_stays_empty(tmp_path):
    with MockServer("OK") as server:
        judge = [f"--config.judge.url={server.url}", "--config.judge.model=judge"]
        partner = ["--config.partner.url", server.url, "--config.partner.model", "partner"]
        check(["attribute", "--config=savoir:tiny", *judge, "--episodes", "e", *partner, f"--workdir={tmp_path}/run"])
        check([*EVAL, f"--url={server.url}", "--model=policy", "--judge.url", server.url, "--judge.model=grader"])
    assert sorted(body["model"] for body in server.bodies) == ["grader", "judge", "partner", "policy"]
    assert list(tmp_path.rglob("*")) == [tmp_path / "run-logs"]


@pytest.mark.parametrize(("status", "finding"), [(401, "error: "), (503, "outage: ")])
def test_a_refusal_and_an_outage_are_told_apart_on_one_line_without_the_key(status, finding, monkeypatch, capsys):
    monkeypatch.setenv("JUDGE_KEY", "sk-7f3a91")
    monkeypatch.setattr(outages, "PATIENCE", 0)
    monkeypatch.setattr(http, "MAX_WAIT", 0)
    with MockServer(Response("sk-7f3a91 is\nwrong", status=status)) as judge:
        flags = [f"--judge.url={judge.url}", "--judge.model=j", "--judge.key_env=JUDGE_KEY"]
        monkeypatch.setattr(sys, "argv", ["check.py", *EVAL, *flags])
        runpy.run_path(check.__code__.co_filename, run_name="__main__")
    [line] = capsys.readouterr().out.splitlines()
    assert set(judge.keys) == {"sk-7f3a91"} and line.startswith(finding) and "7f3a91" not in line


def test_a_server_without_a_reply_is_a_mistake():
    with MockServer(Response(status=413)) as server, pytest.raises(UserError, match="gave no reply"):
        check([*EVAL, f"--url={server.url}", "--model=policy"])


def test_a_run_folder_that_cannot_be_written_is_a_mistake(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="service account"):
        check([*TRAIN, f"--workdir={tmp_path}/file/run"])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ([*TRAIN, "--config.grpo.stepz=1"], "grpo.steps"),
        ([*TRAIN, "--config.grpo.group_size=1"], "group_size"),
        ([*TRAIN, "--config.mesh.tp=3"], "does not divide"),
        ([*EVAL, "--data=missing.csv"], "missing.csv"),
        ([*EVAL, "--url=http://judge.invalid/v1", "--model=m", "--key_env=UNSET_KEY"], "UNSET_KEY"),
        (["sweep", *TRAIN[1:], "--grid=reward.structure=rules,rule"], "rules"),
    ],
)
def test_a_mistake_is_found_on_this_machine(command, said):
    with pytest.raises(UserError, match=said):
        needs(command)


def test_the_extras_and_keys_follow_from_the_config(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "a")
    monkeypatch.setenv("GEMINI_API_KEY", "for no role")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    judge = {"judge.url": "http://judge.invalid/v1", "judge.model": "j", "judge.key_env": "JUDGE_KEY"}
    fields = judge | {"reward.structure": "judge", "wandb": "p", "data.eval": "tfds:x"}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    found = needs([*TRAIN, *flags])
    assert (found["extras"], found["variables"]) == (["wandb", "tfds"], ["JUDGE_KEY"])


def test_a_teachers_key_and_a_rewards_neighbours_are_needed_too(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.tpu.needs._check_settings", lambda _: None)
    monkeypatch.setenv("TEACHER_KEY", "a")
    (tmp_path / "r.py").write_text("import helpers, json")
    (tmp_path / "helpers.py").touch()
    fields = {"teacher.url": "http://127.0.0.1:1/v1", "teacher.model": "t", "teacher.key_env": "TEACHER_KEY"}
    fields["reward.custom"] = f"{tmp_path}/r.py:f"
    found = needs([*TRAIN, *(f"--config.{name}={value}" for name, value in fields.items())])
    assert "TEACHER_KEY" in found["variables"] and found["inputs"][str(tmp_path / "r.py")] == ["helpers.py"]


@pytest.mark.slow
def test_the_launcher_runs_that_check_before_it_rents_anything(cloud):
    said = cloud.start("--python=", command=[*TRAIN, "--config.grpo.stepz=1"], status=2)
    assert "grpo.steps" in said and "Nothing was rented" in said and not cloud.calls()
    cloud.variables["WANDB_MODE"] = "offline"
    assert "Extras: tpu, wandb" in cloud.start("--python=", command=[*TRAIN, "--config.wandb=p", "--config.mesh.tp=2"])
