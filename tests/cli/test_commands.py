"""The commands as a user runs them, on a model far smaller than `tiny`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

from socialjax.cli.main import main
from socialjax.envs.questions.sources import load_questions
from socialjax.runtime.files import read_json, read_lines
from socialjax.training.grpo import snapshot
from socialjax.training.saved import load_trained
from tests.mock_server import MockServer

SMALL = {
    "model.scratch.layers": 1,
    "model.scratch.width": 64,
    "sft.steps": 100,
    "sft.batch_size": 2,
    "sft.optimizer.learning_rate": 0.01,
    "reward.structure": "head",
    "heads.steps": 10,
    "heads.micro_batch": 4,
    "heads.batch_size": 2,
    "heads.validation_size": 4,
    "grpo.steps": 12,
    "grpo.prompts": 4,
    "grpo.group_size": 4,
    "grpo.beta": 0.04,
    "eval.every": 4,
    "eval.limit": 10,
    "eval.validation_size": 8,
    "eval.batch_size": 10,
    "checkpoint.every": 25,
    "reward.custom": f"{__file__}:mentions_a_box",
    "reward.weights.custom": 0.5,
}


def mentions_a_box(sample):
    return "box" in sample.reasoning


def train_command(workdir, **changes):
    overrides = [f"--config.{name}={value}" for name, value in (SMALL | changes).items()]
    return ["train", "--config=social_r1:tiny", f"--workdir={workdir}", *overrides]


def timeless_metrics(workdir):
    lines = read_lines(workdir / "metrics.jsonl")
    return [
        {name: value for name, value in line.items() if not name.startswith(("seconds/", "speed/"))} for line in lines
    ]


def refusal(capsys, *argv):
    with pytest.raises(SystemExit) as stop:
        main(argv)
    assert stop.value.code == 2
    return capsys.readouterr().err


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    main(train_command(workdir))
    return workdir


def test_a_run_folder_holds_its_story(finished):
    assert {"format_version", "versions", "devices", "config"} <= read_json(finished / "config.json").keys()
    lines = read_lines(finished / "metrics.jsonl")
    assert [(line["stage"], line["step"]) for line in lines] == [
        (stage, step + 1) for stage in ("sft", "heads", "grpo") for step in range(SMALL[f"{stage}.steps"])
    ]
    expected = {"loss", "reward", "kl", "entropy", "length", "truncated", "flat_groups", "validation/accuracy"}
    expected |= {f"reward/{name}" for name in ("format", "outcome", "length", "structure", "content", "custom")}
    expected |= {f"seconds/{name}" for name in ("sample", "reward", "reference", "update", "step")}
    expected |= {"speed/tokens_per_second", "speed/utilisation"}
    assert expected <= lines[-1].keys()
    assert list(read_json(finished / "results.json")["scores"]) == ["base", "warm_start", "grpo"]
    assert list((finished / "tensorboard" / "grpo").iterdir())


def test_the_reward_that_a_run_had_changes_nothing_when_it_is_named_again(finished, tmp_path):
    main(["rescore", str(finished), f"--config.reward.custom={SMALL['reward.custom']}", f"--to={tmp_path}"])
    stored = [line for path in sorted((finished / "rollouts").iterdir()) for line in read_lines(path)]
    again = read_lines(tmp_path / "rescored.jsonl")
    for name in ("reward", "advantage"):
        assert [line[name] for line in again] == pytest.approx([line[name] for line in stored], abs=1e-5)
    assert all(line["outcome"] == ([line["answer"]] == line["gold"]) for line in stored)
    assert stored[0]["weights"] == {"outcome": 2, "structure": 0, "content": 0, "length": 1, "custom": 0.5}


def test_a_users_reward_enters_with_its_weight(finished):
    samples = read_lines(finished / "rollouts" / "000001.jsonl")  # the curriculum is still at 0
    assert any(sample["format"] for sample in samples)
    for one in samples:
        if one["format"]:
            assert one["reward"] == pytest.approx((2 * one["outcome"] + 0.5 * one["custom"]) * one["length"])
        else:
            assert (one["reward"], one["custom"]) == (0, None)
    assert any(one["custom"] for path in (finished / "rollouts").iterdir() for one in read_lines(path))


@pytest.mark.slow
def test_a_killed_run_ends_like_an_unbroken_one(finished, tmp_path):
    command = train_command(tmp_path, **{"checkpoint.every": 5})
    for lines_before_kill in (12, SMALL["sft.steps"] + 7, SMALL["sft.steps"] + SMALL["heads.steps"] + 7):
        run = subprocess.Popen([sys.executable, "-m", "socialjax", *command], cwd=Path(__file__).parents[2])
        while run.poll() is None and len(read_lines(tmp_path / "metrics.jsonl")) < lines_before_kill:
            time.sleep(0.005)
        run.kill()
        assert run.wait() == -signal.SIGKILL
    main(command)
    assert timeless_metrics(tmp_path) == timeless_metrics(finished)
    assert read_json(tmp_path / "results.json") == read_json(finished / "results.json")


def test_eval_of_the_run_and_of_its_export_repeat_the_runs_own_answers(finished, tmp_path):
    main(["export", f"--workdir={finished}", f"--to={tmp_path / 'model'}"])
    expected = {record["id"]: record["text"] for record in read_lines(finished / "evals" / "grpo_12.jsonl")}
    for model, batch_size in [(finished, 10), (tmp_path / "model", 3)]:
        workdir = tmp_path / f"eval{batch_size}"
        flags = (
            f"--model={model} --data=easy-twin-stories:test --limit=10 --workdir={workdir} --batch_size={batch_size}"
        )
        main(["eval", *flags.split()])
        assert {record["id"]: record["text"] for record in read_lines(workdir / "records.jsonl")} == expected


def test_export_takes_the_best_step_and_overwrites_nothing(finished, tmp_path, capsys):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    main(["export", f"--workdir={finished}", f"--to={tmp_path}", "--step=best"])
    best = load_trained(finished, str(read_json(finished / "results.json")["best"]["step"]), None)
    tokens = np.arange(10)[None]
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)(torch.tensor(tokens)).logits.detach()
    np.testing.assert_allclose(best.model.apply(best.variables, tokens), theirs, atol=1e-4)
    assert "not empty" in refusal(capsys, "export", f"--workdir={finished}", f"--to={tmp_path}")
    assert "has no step '7'" in refusal(capsys, "export", f"--workdir={finished}", f"--to={tmp_path}/x", "--step=7")


def test_likelihood_picks_the_likeliest_option(finished, tmp_path):
    main(f"eval --model={finished} --data=stories:test --limit=6 --workdir={tmp_path} --mode=likelihood".split())
    policy = load_trained(finished, "12", None)
    choices = {record["id"]: record["choice"] for record in read_lines(tmp_path / "records.jsonl")}
    for question in load_questions("stories:test", limit=6):
        prompt = policy.chat.prompt([{"role": "user", "content": f"{question.story}\n{question.question}"}])
        scores = []
        for option in map(policy.chat.encode, question.options):
            logits = np.asarray(policy.model.apply(policy.variables, [(prompt + option + [0] * 99)[:99]]))[0]
            logprobs = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
            scores.append(logprobs[len(prompt) - 1 + np.arange(len(option)), option].mean())
        assert choices[question.id] == ["ABC"[np.argmax(scores)]]


def test_eval_of_a_server(tmp_path, capsys):
    with MockServer("<thinking>Hm.</thinking><answer>A</answer>") as server:
        main(f"eval --model=[red]m --url={server.url} --data=stories:test --limit=6 --workdir={tmp_path}".split())
    assert read_json(tmp_path / "results.json")["scores"]["accuracy"]["mean"] == pytest.approx(1 / 3)
    assert "[red]m" in capsys.readouterr().out


def test_a_judge_on_a_server_scores_structure_and_its_failures_are_missing(tmp_path):
    def verdict(request):
        reasoning = request["messages"][0]["content"].split("<reasoning>")[1]
        return "No idea." if "Anna wants" in reasoning else '<think>In order.</think>{"structure": 7}'

    with MockServer(verdict) as server:
        judge = {"reward.structure": "judge", "judge.model": "m", "judge.url": server.url}
        main(train_command(tmp_path, **judge, **{"grpo.steps": 4, "reward.weights.content": 0}))
    samples = [one for step in (2, 3, 4) for one in read_lines(tmp_path / "rollouts" / f"00000{step}.jsonl")]
    assert {one["structure"] and round(one["structure"], 3) for one in samples if one["format"]} == {0.7, None}
    assert all((one["reward"] is None) == bool(one["format"] and one["structure"] is None) for one in samples)
    assert all(one.get("reasons") == ({"structure": "In order."} if one["structure"] else None) for one in samples)


def test_another_run_reuses_the_heads(finished, tmp_path):
    main(train_command(tmp_path, **{"heads.load": finished, "grpo.steps": 2}))
    assert not (tmp_path / "checkpoints" / "heads").exists()
    assert read_lines(tmp_path / "rollouts" / "000002.jsonl") == read_lines(finished / "rollouts" / "000002.jsonl")


def test_heads_learn_from_a_judges_ratings_and_a_second_run_makes_no_calls(tmp_path):
    def ratings(request):
        reasoning = request["messages"][0]["content"].split("<reasoning>")[1]
        if "basket" in reasoning:
            return "No idea."
        return json.dumps(
            dict.fromkeys(["cues", "interpretation", "goal", "response", "structure"], len(reasoning) % 11)
        )

    rated = {"heads.corruptions": False, "heads.rated.questions": 20, "grpo.steps": 0}
    with MockServer(ratings) as server:
        command = train_command(tmp_path, **rated, **{"judge.model": "m", "judge.url": server.url})
        main(command)
        calls = len(server.bodies)
        main(command)
        assert len(server.bodies) == calls
    saved = [row for record in read_lines(tmp_path / "heads" / "ratings.jsonl") for row in record["ratings"].items()]
    assert {("basket" in text, scores[0] is None) for text, scores in saved} == {(True, True), (False, False)}
    kinds = read_json(tmp_path / "results.json")["heads"].keys() - {"all"}
    assert kinds and all(kind.startswith("rated") for kind in kinds)


def test_lora_in_bfloat16_with_a_judge_in_jax_from_training_to_export(finished, tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    start, run, model = (tmp_path / name for name in ("start", "run", "model"))
    main(["export", f"--workdir={finished}", f"--to={start}"])
    lora = {"model.name": start, "model.dtype": "bfloat16", "model.lora_rank": 3, "sft.steps": 3, "grpo.steps": 2}
    main(train_command(run, **lora, **{"reward.structure": "judge", "judge.model": start, "heads.load": finished}))
    first = next(line for line in read_lines(run / "metrics.jsonl") if line["stage"] == "grpo")
    # Two programs round bfloat16 differently, so the KL is not exactly 0. The reference's weights are exact.
    assert first["kl"] < 1e-4 and first["sampler_gap"] < 0.05 and 0 < first["reward/structure"] < 1
    warm = load_trained(run, "0", None)
    jax.tree.map(np.testing.assert_array_equal, snapshot(warm), warm.variables)

    main(["export", f"--workdir={run}", f"--to={model}"])
    trained, tokens = load_trained(run, "2", None, dtype="float32"), np.arange(10)[None]
    before, after = (
        transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor(tokens)).logits.detach().numpy()
        for folder in (start, model)
    )
    np.testing.assert_allclose(trained.model.apply(trained.variables, tokens), after, atol=1e-4)
    assert np.abs(after - before).max() > 0.01


def test_trains_on_socialiqa_and_evaluates_on_tombench(tmp_path):
    if not all(Path(os.environ.get("SOCIALJAX_DATA", "/nowhere"), name).is_dir() for name in ("socialiqa", "tombench")):
        pytest.skip("SOCIALJAX_DATA does not hold socialiqa and tombench")
    real = {"data.train": "socialiqa:train", "data.eval": "tombench", "eval.validation_size": 0}
    no_heads = {"reward.structure": "rule", "reward.weights.content": 0}
    main(train_command(tmp_path, **real, **no_heads, **{"sft.steps": 0, "grpo.steps": 1}))
    assert read_lines(tmp_path / "rollouts" / "000001.jsonl")[0]["id"].startswith("socialiqa")
    assert read_json(tmp_path / "results.json")["scores"]["grpo"]["accuracy"]["count"] == 10


def test_a_story_is_never_cut(tmp_path, capsys):
    path = tmp_path / "long.jsonl"
    records = ({"story": f"Day {i}. " * 900, "question": "?", "options": ["x", "y"], "answer": "A"} for i in range(9))
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert "never cut" in refusal(capsys, *train_command(tmp_path / "run", **{"data.train": path}))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reward.weights.strucure=0", "Did you mean 'reward.weights.structure'?"),
        ("grpo.steps=many", "takes a value of type int"),
        ("grpo.beta=none", "takes a value of type float"),
        ("grpo.variant=dappo", "Did you mean 'dapo'?"),
        ("grpo.group_size=1", "at least 2"),
        ("sampler.top_p=1.5", "top_p"),
        ("mesh.tp=3", "does not divide"),
        ("data.train=tombench", "evaluation only"),
        ("data.warm_start=stories:test", "evaluation only"),
        ("data.eval=easy-twin-stories:train", "trains or validates on"),
        ("data.eval=easy-twin-stories:validation", "trains or validates on"),
        ("data.warm_start=stories:validation", "held out"),
        ("model.scratch.width=100", "2 * heads"),
        ("reward.structure=heads", "Did you mean 'head'?"),
        ("heads.corruptions=False", "have no pairs"),
        ("heads.load=nowhere", "nowhere"),
        ("method=savior", "no method"),
        ("reward.custom=nowhere.py:f", "no file nowhere.py"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, override, message):
    argv = ["train", "--config=social_r1:tiny", f"--workdir={tmp_path / 'run'}", f"--config.{override}"]
    assert message in refusal(capsys, *argv)
    assert not os.listdir(tmp_path)
