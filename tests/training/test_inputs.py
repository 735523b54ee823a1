"""Resuming and sharing notice an input that changed, and only that."""

import dataclasses
import hashlib
import json
import os
import shutil
import sys
import time

import jax.numpy as jnp
import pytest

from socialjax.cli.config import load_config
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_json
from socialjax.runtime.run_folder import read_config
from socialjax.stages import opening
from socialjax.stages.opening import open_training
from socialjax.training import digests, inputs
from socialjax.training.saved import check_base
from tests.stages.plain import STAGES


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Opens a run, and leaves it as if every stage had saved something."""
    monkeypatch.setattr(opening, "read_architecture", lambda _: None)
    monkeypatch.setattr(opening.Chat, "load", lambda _: None)

    def started(name="run", method="social_r1", **fields):
        flags = [f"--config.{field.replace('__', '.')}={value}" for field, value in fields.items()]
        config = load_config(f"{method}:tiny", flags, tmp_path / name)
        with open_training(config.to_dict(), tmp_path / name, STAGES) as folder:
            for path in ("base", "checkpoints/sft", "rollouts"):
                (folder / path).mkdir(parents=True, exist_ok=True)
        return tmp_path / name

    return started


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


MODEL = {"config.json": "{}", "model.safetensors": "weights", "tokenizer.json": "{}", "chat_template.jinja": "a"}


@pytest.mark.parametrize("file", MODEL)
@pytest.mark.parametrize("field", ["model__name", "heads__model", "judge__model"])
def test_another_model_in_the_same_folder_is_refused(tmp_path, start, field, file):
    model = write(tmp_path / "model", MODEL)
    start(**{field: model})
    times = (model / file).stat()
    (model / file).write_text("{ }" if file.endswith("json") else MODEL[file].upper())
    os.utime(model / file, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(UserError, match=f"{field.replace('__', '.')}: the contents of {model} have changed"):
        start(**{field: model})


def test_a_shard_counts_whatever_its_name(tmp_path):
    files = {"config.json": "{}", "model.safetensors.index.json": '{"weight_map": {"w": "part-a.safetensors"}}'}
    found = {digests.of_model(write(tmp_path, files | {"part-a.safetensors": weights})) for weights in "ab"}
    assert len(found) == 2


def test_a_model_may_be_moved_saved_again_or_given_a_readme(tmp_path, start):
    start(model__name=write(tmp_path / "model", MODEL))
    start(model__name=write(tmp_path / "model", MODEL | {"README.md": "Mine."}))
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert read_config(start(model__name=moved))["model"]["name"] == str(moved)


def test_neither_stages_nor_trained_weights_are_taken_over_from_another_model(tmp_path, start):
    model = write(tmp_path / "model", MODEL)
    first = start("first", model__name=model)
    check_base(first)
    write(model, {"model.safetensors": "others"})
    with pytest.raises(UserError, match="can be reused.*have changed"):
        start("second", model__name=model, reuse=first)
    with pytest.raises(UserError, match="has changed since"):
        check_base(first)


def test_a_hub_model_is_told_by_its_files_and_keeps_its_digest_while_the_hub_is_down(tmp_path, start, monkeypatch):
    def revision(name, weights):
        blob = write(tmp_path / "blobs", {(sha := hashlib.sha256(weights.encode()).hexdigest()): weights}) / sha
        (write(tmp_path / name, {"config.json": "{}"}) / "model.safetensors").symlink_to(blob)
        monkeypatch.setattr(digests, "locate", lambda _: tmp_path / name)

    def down(_):
        raise digests.Unreachable("down")

    revision("first", "weights")
    start(model__name="org/model")
    revision("new card", "weights")
    start(model__name="org/model")
    monkeypatch.setattr(digests, "locate", down)
    start(model__name="org/model")
    revision("retrained", "others")
    with pytest.raises(UserError, match="the contents of org/model have changed"):
        start(model__name="org/model")


def test_a_large_file_is_read_once_until_it_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(digests, "_LARGE", 4)
    monkeypatch.setattr(digests, "_SETTLED", 0)
    reads, read = [], digests._read
    monkeypatch.setattr(digests, "_read", lambda path: reads.append(path) or read(path))
    path = tmp_path / "model.safetensors"
    for data in (b"weights", b"weighty"):
        path.write_bytes(data)
        os.utime(path, (0, 0))
        time.sleep(0.02)
        assert [digests.of_file(path) for _ in range(3)] == [hashlib.sha256(data).hexdigest()] * 3
    assert len(reads) == 2


def test_data_may_move_but_not_be_read_by_other_columns(tmp_path, start):
    record = {"question": "Who?", "options": ["Al", "Bo"], "answer": "A", "key": "B"}
    write(tmp_path, dict.fromkeys(("a.jsonl", "b/a.jsonl"), json.dumps(record)))
    start(data__train=tmp_path / "a.jsonl")
    start(data__train=tmp_path / "b" / "a.jsonl")
    with pytest.raises(UserError, match="data.train: .*::answer=key"):
        start(data__train=f"{tmp_path}/b/a.jsonl::answer=key")


def test_hub_data_that_changed_is_refused_and_so_is_another_split(start, monkeypatch):
    monkeypatch.setattr(inputs, "fingerprint", lambda source: "first" if source.startswith("hf:") else None)
    start(data__train="hf:org/set:train")
    with pytest.raises(UserError, match="hf:org/set:extra"):
        start(data__train="hf:org/set:extra")
    monkeypatch.setattr(inputs, "fingerprint", lambda source: "second" if source.startswith("hf:") else None)
    with pytest.raises(UserError, match="the contents of hf:org/set:train have changed"):
        start(data__train="hf:org/set:train")


REWARD = {
    "r.py": "import json, helpers\ndef f(sample):\n    from lib import late\ng = f\n",
    "helpers.py": "import deeper\n",
    "deeper.py": "",
    "lib/__init__.py": "",
    "lib/late.py": "from . import sibling\n",
    "lib/sibling.py": "",
}


@pytest.mark.parametrize("file", REWARD)
def test_an_edited_reward_or_neighbour_is_refused_and_the_run_keeps_what_it_used(tmp_path, start, file):
    code = write(tmp_path / "code", REWARD)
    run = start(reward__custom=f"{code}/r.py:f")
    write(code, {file: REWARD[file] + "x = 1\n"})
    with pytest.raises(UserError, match="reward.custom: the contents of .* have changed"):
        start(reward__custom=f"{code}/r.py:f")
    kept = run / "reward_source"
    assert {str(path.relative_to(kept)): path.read_text() for path in kept.rglob("*.py")} == REWARD


def test_a_reward_may_move_and_gain_a_stranger_but_not_be_another_function(tmp_path, start):
    start(reward__custom=f"{write(tmp_path / 'a', REWARD)}/r.py:f")
    moved = write(tmp_path / "b", REWARD | {"plot.py": ""})
    start(reward__custom=f"{moved}/r.py:f")
    with pytest.raises(UserError, match="r.py:g"):
        start(reward__custom=f"{moved}/r.py:g")


def test_a_reward_in_a_module_is_followed_too(tmp_path, start, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path / "code", {"my_reward.py": "import my_part", "my_part.py": ""}))
    start(reward__custom="my_reward:f")
    assert "my_reward" not in sys.modules
    write(tmp_path / "code", {"my_part.py": "x = 1"})
    with pytest.raises(UserError, match="the contents of my_reward:f have changed"):
        start(reward__custom="my_reward:f")


def test_borrowed_heads_may_move_but_not_be_trained_anew(tmp_path, start):
    def trained(weight):
        shutil.rmtree(folder := tmp_path / "heads", ignore_errors=True)
        write_json(folder / "config.json", {"format_version": 1, "config": {"heads": {"load": ""}}})
        Checkpoints(folder / "checkpoints" / "heads").save(1, {"weights": {"w": jnp.full(2, weight)}})
        return folder

    start(heads__load=trained(1.1))
    start(heads__load=shutil.copytree(tmp_path / "heads", tmp_path / "copy"))
    with pytest.raises(UserError, match="heads.load"):
        start(heads__load=trained(2.3))


def test_the_same_name_at_another_server_is_refused_and_no_key_is_stored_or_shown(start):
    def served(url):
        return start(method="tsr", partner__model="m", partner__url=url)

    run = served("http://127.0.0.1:1/v1?key=SECRET")
    served("http://127.0.0.1:1/v1/?key=ROTATED")
    with pytest.raises(UserError, match="partner.url: 'http://127.0.0.1:1/v1' -> 'http://127.0.0.1:2/v1'") as refusal:
        served("http://127.0.0.1:2/v1?key=SECRET")
    assert not any(key in f"{refusal.value} {(run / 'config.json').read_text()}" for key in ("SECRET", "ROTATED"))
    (run / "calls" / "partner").mkdir(parents=True)  # tried, and it never answered
    assert read_config(served("http://127.0.0.1:2/v1"))["partner"]["url"] == "http://127.0.0.1:2/v1"


def test_a_judges_limit_may_be_raised_but_its_stage_is_not_shared_across_limits(start, monkeypatch):
    monkeypatch.setattr(
        sys.modules[__name__], "STAGES", [STAGES[0], dataclasses.replace(STAGES[1], settings=["judge.*"]), STAGES[2]]
    )
    judge = {"method": "tsr", "judge__model": "j", "judge__url": "http://127.0.0.1:1/v1"}
    start(**judge, judge__max_tokens=32)
    run = write(start(**judge, judge__max_tokens=64), {"base/weights": "", "checkpoints/sft/learned": ""})
    for limit in (64, 4096):
        other = start(str(limit), **judge, judge__max_tokens=limit, reuse=run)
        assert (other / "checkpoints/sft/learned").exists() == (limit == 64)
