"""The real client of Weights & Biases, in processes that have no network."""

import json
import struct

import pytest

from socialjax.runtime.files import read_json, read_lines
from tests.faults import processes
from tests.faults.runs import assert_same_run, train

pytestmark = pytest.mark.slow
pytest.importorskip("wandb")

_BLOCK, _HEADER = 32768, struct.Struct("<IHB")

STOPPED_AND_RESUMED = """
import contextlib, os, signal, sys
from socialjax.cli.main import main
def stop_at_step_3(event, details):
    if event == "os.rename" and str(details[1]).endswith("000003.jsonl"):
        os.kill(os.getpid(), signal.SIGTERM)
sys.addaudithook(stop_at_step_3)
with contextlib.suppress(SystemExit):
    main(sys.argv[1:])
main(sys.argv[1:])
"""
TWO_STEPS = """
import sys
from socialjax.runtime import dashboards
from socialjax.runtime.run_folder import open_run
dashboards._SECONDS_FOR_WANDB = 2
with open_run(sys.argv[1], {}, "cpu") as folder, dashboards.WeightsAndBiases("project", folder) as wandb:
    for step in (1, 2):
        wandb.write("sft", step, {"loss": 1.0})
"""


@pytest.fixture
def env(tmp_path):
    (home := tmp_path / "home").mkdir()
    nobody = "http://127.0.0.1:1"
    return {"HOME": str(home), "WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": nobody, "WANDB_API_KEY": ""}


def records(path):
    """Of an offline run's file: after a header of its own, a LevelDB log of protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at < len(data):
        if (left := -at % _BLOCK) < _HEADER.size:
            at += left
        _, length, kind = _HEADER.unpack_from(data, at)
        at += _HEADER.size + length
        pieces += data[at - length : at]
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pieces)
            pieces = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_a_resumed_run_is_one_run_there_with_all_its_metrics(unbroken, tmp_path, env):
    expected, folder = unbroken("social_r1")[0], tmp_path / "run"
    argv = train("social_r1", folder, wandb="project")
    ended = processes.isolated(STOPPED_AND_RESUMED, *argv, env=env | {"WANDB_MODE": "offline"})
    assert ended.returncode == 0 and "Weights & Biases failed" not in ended.stderr, ended.stderr
    assert_same_run(folder, expected)

    sent = [one for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")) for one in records(path)]
    runs, history, metrics, summaries, exits = (
        [getattr(one, kind) for one in sent if one.HasField(kind)]
        for kind in ("run", "history", "metric", "summary", "exit")
    )
    assert {(run.project, run.run_id) for run in runs} == {("project", read_json(folder / "config.json")["id"])}
    assert values(runs[0].config.update)["grpo"]["steps"] == 7
    assert [one.exit_code for one in exits] == [1, 0]
    assert [{name: value for name, value in values(row.item).items() if name[0] != "_"} for row in history] == [
        {f"{line['stage']}/{name}": value for name, value in line.items() if name != "stage"}
        for line in read_lines(folder / "metrics.jsonl")
    ]
    axes = {one.glob_name: one.step_metric for one in metrics if one.glob_name}
    assert axes == {f"{stage}/*": f"{stage}/step" for stage in ("sft", "heads", "grpo")}
    [results] = [found["results"] for one in summaries if "results" in (found := values(one.update))]
    assert results == read_json(folder / "results.json")


def test_a_key_on_the_command_line_is_neither_sent_nor_kept(tmp_path, env):
    flag = "--config.judge.url=http://127.0.0.1:1/v1?key=7f3a91"
    script = TWO_STEPS.replace("= 2", "= 60")
    ended = processes.isolated(script, tmp_path / "run", flag, env=env | {"WANDB_MODE": "offline"})
    assert ended.returncode == 0 and list(tmp_path.rglob("*.wandb")), ended.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"7f3a91" in path.read_bytes()]


@pytest.mark.parametrize("key", ["", "0" * 40], ids=["not logged in", "no network"])
def test_a_failure_there_is_one_warning(key, tmp_path, env):
    ended = processes.isolated(TWO_STEPS, tmp_path / "run", env=env | {"WANDB_MODE": "online", "WANDB_API_KEY": key})
    assert ended.returncode == 0 and ended.stderr.count("Weights & Biases failed") == 1, ended.stderr
