"""A stranger's model or run is only ever read. Each test plants code that would create the file `ran`."""

import contextlib
import pickle
import shutil

import pytest

from socialjax.cli.main import main
from socialjax.envs.questions.sources import load_questions
from socialjax.model.chat import Chat
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from tests.faults.runs import train


class Planted:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.fixture
def ran(tmp_path):
    return tmp_path / "ran"


def edit(path, **fields):
    write_json(path, read_json(path) | fields)


@pytest.mark.parametrize("name", ["pytorch_model.bin", "model.safetensors"])
def test_pickled_weights(name, model, ran):
    (model / "model.safetensors").unlink()
    (model / name).write_bytes(pickle.dumps(Planted(ran)))
    with pytest.raises(UserError, match="safetensors"):
        load_policy(model, PolicySettings(), None)
    assert not ran.exists()


@pytest.mark.parametrize("own_type", [False, True])
def test_classes_that_a_model_brings(own_type, model, ran, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # should transformers ask whether to trust it
    (model / "theirs.py").write_text(f"open({str(ran)!r}, 'w')")
    edit(model / "config.json", auto_map={"AutoConfig": "theirs.A", "AutoModelForCausalLM": "theirs.B"})
    edit(model / "tokenizer_config.json", auto_map={"AutoTokenizer": ["theirs.C", "theirs.C"]}, trust_remote_code=True)
    if own_type:
        edit(model / "config.json", model_type="theirs")
        edit(model / "tokenizer_config.json", tokenizer_class="C")
    with pytest.raises(UserError) if own_type else contextlib.nullcontext():
        load_policy(model, PolicySettings(), None)
    assert not ran.exists()


def test_a_chat_template(model, ran):
    (model / "chat_template.jinja").write_text(f"{{{{ lipsum.__globals__.__builtins__.open({str(ran)!r}, 'w') }}}}")
    with pytest.raises(UserError, match="chat template.*unsafe"):
        Chat.load(model).prompt([{"role": "user", "content": "Hello."}])
    assert not ran.exists()


@pytest.mark.parametrize("suffix", ["pkl", "py"])
def test_a_data_file(suffix, tmp_path, ran):
    contents = {"pkl": pickle.dumps(Planted(ran)), "py": f"open({str(ran)!r}, 'w')".encode()}
    (path := tmp_path / f"questions.{suffix}").write_bytes(contents[suffix])
    with pytest.raises(UserError, match=path.name):
        load_questions(str(path))
    assert not ran.exists()


@pytest.mark.slow
def test_the_custom_reward_that_a_run_names(unbroken, tmp_path, ran):
    run = shutil.copytree(unbroken("social_r1")[0], tmp_path / "run")
    (run / "theirs.py").write_text(f"open({str(ran)!r}, 'w')\ndef reward(sample): return 1")
    config = read_json(run / "config.json")["config"]
    config["reward"]["custom"] = f"{run}/theirs.py:reward"
    edit(run / "config.json", config=config)
    main(f"eval --model={run} --data=easy-stories:test --limit=4 --batch_size=4 --workdir={tmp_path}/e".split())
    main(["export", f"--workdir={run}", f"--to={tmp_path}/model"])
    main(["report", str(run)])
    main(train("social_r1", tmp_path / "next", reuse=run, **{"grpo.steps": 0}))
    assert not ran.exists()
    main(train("social_r1", tmp_path / "next", **{"grpo.steps": 0, "reward.custom": config["reward"]["custom"]}))
    assert ran.exists()  # only where the user names it
