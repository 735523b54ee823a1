"""Runs the commands and the code of every page in order. Sizes shrink, and stand-ins replace models and servers."""

import contextlib
import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import socialjax
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.envs.questions.sources import load_questions
from socialjax.runtime.run_folder import flatten
from tests.manual.pages import PAGES, ROOT, blocks, commands
from tests.methods.negotiators import SMALL, flags
from tests.mock_server import MockServer
from tests.servers import stand_ins

pytestmark = pytest.mark.slow

SHORT = {"grpo.steps": 2, "grpo.prompts": 4, "eval.limit": 8, "eval.validation_size": 0, "heads.steps": 2}
SHORT |= {"practice.steps": 2, "demonstrations.questions": 8, "demonstrations.choices": 8, "planning.contexts": 4}

# What each page must print or write, so that its commands are known to have done their work.
OUTCOMES = {
    "README": ["'count': 190"],
    "ampo": ["runs/ampo/results.json"],
    "benchmarks": ['"twin"'],
    "configs": ["dapo"],
    "data": ['"To be polite"', "runs/mine/results.json", "The brakes are worn.", "A hundred."],
    "dialogues": ["runs/tough/episodes.jsonl"],
    "environments": ["runs/commons/credits.jsonl", "runs/herd/results.json", "runs/poker/results.json"],
    "evaluation": ["runs/e/distractors_4.jsonl", "shots=2", "votes=4"],
    "models": ["models/smol/model.safetensors", "adapters/smol/adapter_config.json"],
    "new_method": ["validity_only", "runs/short/table.md"],
    "python": ["custom", "runs/numbers-eval/results.json"],
    "rating": ["study/rater-3.html", "Qwen3-8B"],
    "reports": ["paper/report.html", "Baseline"],
    "rewards": ["polite", "wordy", "runs/manners/results.json"],
    "runs": ["runs/second/results.json"],
    "savoir": ["runs/credits/credits.jsonl"],
    "servers": ["believability", "runs/served/results.json"],
    "shapley": [],
    "sweeps": ["goal_only", "fine-tuning", "runs/methods/budget.md"],
    "tpu": ["GiB", "queued-resources create"],
    "tsr": ["runs/tsr/contexts.jsonl"],
}


def smaller(config):
    fields = flatten(config.to_dict())
    sizes = SHORT | SMALL if "episodes.count" in fields else SHORT
    if config.model.name != "scratch":
        sizes = sizes | {"sft.steps": 2, "heads.validation_size": 2, "sampler.max_new_tokens": 48}
    return {name: value for name, value in sizes.items() if name in fields}


def shrunk(words, model):
    command, named = words[0], [word.removeprefix("--config=") for word in words if word.startswith("--config=")]
    if command == "compare":
        sizes = {name: value for name, value in SMALL.items() if name != "grpo.steps"}
        short = [word + "+heads.steps=2" * word.startswith("savoir:") for word in words]
        short = [word + "+planning.contexts=4" * word.startswith("tsr:") for word in short]
        return [*short, *flags(sizes), "--tokens=200", "--seeds=1"]
    if command == "eval" and not any(word.startswith("--limit") for word in words):
        return [*words, "--limit=8"]
    if command not in ("train", "sweep", "attribute"):
        return words
    config = load_config(named[0])
    sizes = smaller(config) | ({} if config.model.name == "scratch" else {"model.name": model})
    if any("env:" in word for word in words):
        del sizes["data.max_turns"]
    return [*words, *flags(sizes), *["--seeds=1"] * (command == "sweep")]


def follow(page, model="", replacements=None):
    """Returns all that was printed, and the names that the page's Python has defined."""
    printed, names = io.StringIO(), {}
    for file, language, code in blocks(page):
        for old, new in (replacements or {}).items():
            code = code.replace(old, new)
        with contextlib.redirect_stdout(printed):
            if file:
                Path(file).write_text(code)
            elif language == "python":
                exec(code, names)
            elif language == "bash":
                for program, *words in commands(code):
                    main(shrunk(words, model)) if program == "socialjax" else launch(*words)
    return printed.getvalue(), names


def launch(script, verb, name, *words):
    """A dry run remembers no slice, and has no gcloud to call."""
    place = [] if verb == "start" else ["--zone=us-west4-a", "--project=PROJECT"]
    command = [sys.executable, ROOT / script, verb, name, "--dry_run", *place, *words]
    print(subprocess.check_output(command, text=True, env=os.environ | {"PATH": "", "XDG_STATE_HOME": os.getcwd()}))


@pytest.fixture(scope="module")
def first_hour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_hour")
    with contextlib.chdir(folder):
        printed, _ = follow("first_hour")
    return folder, printed


def test_the_first_hour(first_hour):
    folder, printed = first_hour
    assert len(list(folder.glob("runs/brief/*/seed-0/results.json"))) == 2
    assert "difference from" in printed and (folder / "runs/first/report.html").exists()


def test_no_page_with_something_to_run_is_left_out():
    runnable = {page for page in PAGES if any(block.language in ("bash", "python") for block in blocks(page))}
    assert runnable == {"first_hour", *OUTCOMES}


@pytest.mark.parametrize("page", OUTCOMES)
def test_a_page(page, first_hour, tmp_path, monkeypatch):
    if page == "servers" and not Path(os.environ.get("SOCIALJAX_DATA", "/nowhere"), "sotopia").is_dir():
        pytest.skip("SOCIALJAX_DATA does not hold sotopia")
    shutil.copytree(first_hour[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Please. Offer: I get nothing.\n"))
    monkeypatch.setitem(sys.modules, "libtpu", None)
    train = socialjax.train

    def train_briefly(config, workdir):
        config.update_from_flattened_dict(smaller(config))
        return train(config, workdir)

    monkeypatch.setattr(socialjax, "train", train_briefly)
    write_users_questions()
    model = str(tmp_path / "runs/first/base")
    with MockServer(stand_ins.vllm) as vllm, MockServer(stand_ins.openai) as openai:
        servers = {"http://localhost:8000/v1": vllm.url, "https://api.openai.com/v1": openai.url}
        printed, names = follow(page, model, servers | {"HuggingFaceTB/SmolLM2-135M-Instruct": model})
    for outcome in OUTCOMES[page]:
        assert Path(outcome).is_file() or outcome in printed, printed
    if page == "shapley":
        assert names["values"] == pytest.approx([3, 3, 1, 0], abs=1e-4)


def test_the_examples_of_formats_are_read(tmp_path, capsys):
    (episode,) = (block.code for block in blocks("formats") if block.language == "json")
    (tmp_path / "episode.jsonl").write_text(episode)
    main(["data", str(tmp_path / "episode.jsonl")])
    assert [turn["seat"] for turn in json.loads(capsys.readouterr().out)["turns"]] == [0, 1]


def write_users_questions():
    questions = [*load_questions("easy-twin-stories:train", limit=48)]
    for name, part in {"train.csv": questions[:40], "test.csv": questions[40:]}.items():
        with open(name, "w", newline="") as file:
            rows = [(one.story, one.question, " | ".join(one.options), *one.answer) for one in part]
            csv.writer(file).writerows([("story", "question", "options", "answer"), *rows])
