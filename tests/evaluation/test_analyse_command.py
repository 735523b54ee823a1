import json

import pytest

from socialjax.cli.main import main
from socialjax.data import stories
from socialjax.runtime.files import read_json
from tests.mock_server import MockServer, Response, prompt_of

QUESTIONS = list(stories.load("hard-stories", "test", 6))


def model(body):
    """Sound and right, until a story has distractors."""
    for question in QUESTIONS:
        if question.story in prompt_of(body):
            return f"<thinking>{question.reasoning}</thinking><answer>{question.answer}</answer>"
    return "<thinking>Option A, perhaps.</thinking><answer>unsure</answer>"


def scores(goal):
    return json.dumps({"cues": 9, "interpretation": 6, "goal": goal, "response": 10})


def test_analyses_are_added_to_a_finished_folder_and_nothing_is_paid_twice(tmp_path, capsys, monkeypatch):
    too_long = Response("The text is too long.", status=400)
    with MockServer(model) as server, MockServer(too_long, *[scores(5)] * 6, scores(8)) as judge:

        def run(*flags):
            common = f"eval --model=m --url={server.url} --data=hard-stories:test --limit=6 --workdir={tmp_path}"
            main([*common.split(), *flags])
            return read_json(tmp_path / "results.json").get("analyses")

        assert run() is None
        result = run("--distractors=8,2")
        assert len(server.bodies) == 18
        assert result["stages"]["by_stage"]["All"]["right"]["mean"] == result["twins"]["both_right"]["mean"] == 1
        changes = [(one["distractors"], one["accuracy_change"]["mean"]) for one in result["distractors"]["levels"]]
        assert changes == [(0, 0), (2, -1), (8, -1)]
        assert "warm-started" in capsys.readouterr().out
        assert {path.stem for path in tmp_path.glob("plots/*.png")} == {"mentions", "stages", "distractors", "twins"}

        monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # drawing once is enough

        def judged(name):
            stages = run(f"--judge.model={name}", f"--judge.url={judge.url}")["stages"]
            return stages["by_stage"]["Goal"]["right"]["mean"], stages["judge_failed"], len(judge.bodies)

        assert judged("strict") == (0, 1, 6)
        assert "Failed judge calls" in capsys.readouterr().out
        assert judged("strict") == (0, 0, 7)
        assert judged("mild") == (1, 0, 13)
        assert len(server.bodies) == 18
        assert not (tmp_path / "plots" / "distractors.png").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--distractors=4,x", "--distractors=4,8,16"),
        ("--distractors=0", "from 1 up"),
        ("--distractors=99", "Cannot add 99"),
        ("--distractors=4 --data={chinese}", "not in English"),
        ("--judge.max_calls=5", "needs --judge.model"),
        ("--judge.model=j --judge.max_calls=5", "Add --judge.url"),
        ("--judge.model=j --mode=likelihood", "no reasoning"),
    ],
)
def test_mistakes_are_refused_before_anything_starts(flags, message, tmp_path, capsys):
    chinese = tmp_path / "zh.jsonl"
    chinese.write_text(
        json.dumps({"story": "小明走了。", "question": "在哪里？", "options": ["盒", "包"], "answer": "A"})
    )
    command = f"eval --model={tmp_path}/none --data=stories:test --limit=2 --workdir={tmp_path}/e {flags}"
    with pytest.raises(SystemExit, match="2"):
        main(command.format(chinese=chinese).split())
    assert message in capsys.readouterr().err
    assert not (tmp_path / "e").exists()
