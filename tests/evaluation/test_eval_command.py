"""`socialjax eval` on questions, against a scripted server."""

import collections
import json
import re

import pytest

from socialjax.cli.main import main
from socialjax.data.questions import LETTERS
from socialjax.envs.questions.sources import load_questions
from socialjax.runtime.files import read_json, read_lines
from tests.data.test_benchmarks import need
from tests.mock_server import MockServer, Response, prompt_of

ASKED = "<thinking>Cues: so.</thinking><answer>{}</answer>"
WHERE = {"story": "Ann moves the key from the jar to the box.", "options": ["the jar", "the box"], "answer": "B"}
OPEN = {"story": WHERE["story"], "answer": ["box", "crate"]}


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setattr("socialjax.report.page.write_report", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)

    def run(server, data, *flags):
        if not isinstance(data, str):
            (tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in data))
            data = tmp_path / "data.jsonl"
        main(["eval", "--model=m", f"--url={server.url}", f"--data={data}", f"--workdir={tmp_path / 'e'}", *flags])
        return read_json(tmp_path / "e" / "results.json"), read_lines(tmp_path / "e" / "records.jsonl")

    return run


def numbered(row, count):
    return [row | {"id": str(number), "question": f"Where, {number}?"} for number in range(count)]


def in_turn(replies):
    return lambda body: replies[int(re.search(r"Where, (\d+)", prompt_of(body))[1])]


def raw(finish_reason="stop", **message):
    return Response(raw=json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}]}))


def test_a_servers_thinking_is_kept_and_never_taken_for_the_answer(evaluate):
    guess = "Let me see. <answer>B</answer>? Or"
    replies = [
        raw(content=ASKED.format("B"), reasoning_content="<answer>A</answer>?"),
        f"<answer>A</answer>?</think>{ASKED.format('B')}",
        raw("length", content=None, reasoning=guess),
        Response(guess, finish_reason="length"),
        Response("The answer is B. Ann moved it and", finish_reason="length"),
        Response("B", finish_reason="content_filter"),
    ]
    with MockServer(in_turn(replies)) as server:
        results, records = evaluate(server, numbered(WHERE, 6), "--temperature=0.5")
        assert evaluate(server, numbered(WHERE, 6), "--temperature=0.5")[1] == records
    assert len(server.bodies) == 7  # only the failure is asked again
    read = [(one["correct"], one["format"], one["truncated"]) for one in records[:5]]
    assert read == [(True, True, False)] * 2 + [(False, False, True)] * 2 + [(True, False, True)]
    assert [one["reasoning"] for one in records[:4]] == ["<answer>A</answer>?\nCues: so."] * 2 + [guess] * 2
    assert (results["protocol"], results["scores"]["failed"]) == ("default", 1)
    (used,) = results["servers"]["model"]["settings"]
    assert (used["temperature"], used["top_p"]) == (server.bodies[0]["temperature"], 1) == (0.5, 1)


@pytest.mark.parametrize("rows", [numbered(WHERE, 2), numbered(OPEN, 2)], ids=["stages", "answers"])
def test_a_judge_that_scores_nothing_fails_the_command(evaluate, capsys, rows):
    model, cut_off = in_turn([ASKED.format("box"), ASKED.format("the carton")]), Response("{", finish_reason="length")
    with MockServer(model) as server, MockServer(cut_off) as judge, pytest.raises(SystemExit, match="2"):
        evaluate(server, rows, "--judge.model=j", f"--judge.url={judge.url}")
    assert "judge.max_tokens" in capsys.readouterr().err


def test_a_model_that_answers_nothing_fails_the_command(evaluate, capsys):
    with MockServer(Response("B", finish_reason="content_filter")) as server, pytest.raises(SystemExit, match="2"):
        evaluate(server, numbered(WHERE, 2))
    assert "Nothing was scored" in capsys.readouterr().err


@pytest.mark.parametrize("reply", [raw("length", reasoning="Hm"), Response("<think>Hm", finish_reason="length")])
def test_a_limit_that_cuts_off_every_answer_fails_the_command(evaluate, capsys, reply):
    with MockServer(reply) as server, pytest.raises(SystemExit, match="2"):
        evaluate(server, numbered(WHERE, 2), "--max_new_tokens=9")
    assert "limit of 9 tokens" in capsys.readouterr().err


def test_the_same_name_on_another_server_is_another_model(evaluate, capsys):
    with MockServer("A") as first, MockServer("B") as second:
        evaluate(first, numbered(WHERE, 1))
        with pytest.raises(SystemExit, match="2"):
            evaluate(second, numbered(WHERE, 1))
    assert "url" in capsys.readouterr().err


def test_open_answers_are_matched_and_then_judged(evaluate):
    answers = ["The box.", "the carton", "the shelf", "the box or the jar", "", "the container"]
    outage = [Response("", finish_reason="content_filter")]

    def marker(body):
        given = re.search("<given_answer>\n(.*)", str(body["messages"][-1]["content"]))[1]
        return outage.pop() if "container" in given and outage else json.dumps({"right": int("shelf" not in given)})

    with MockServer(in_turn([ASKED.format(one) for one in answers])) as server, MockServer(marker) as judge:
        flags = "--judge.model=j", f"--judge.url={judge.url}"

        def marks(*flags):
            results, records = evaluate(server, numbered(OPEN, 6), *flags)
            assert results.get("judge") == ("j" if flags else None)
            return [None if record["failed"] else int(record["correct"]) for record in records]

        assert marks() == [1, 0, 0, 0, 0, 0]
        assert marks(*flags) == [1, 1, 0, 0, 0, None]
        assert marks(*flags) == [1, 1, 0, 0, 0, 1]
        assert marks() == [1, 0, 0, 0, 0, 0]
        assert (len(server.bodies), len(judge.bodies)) == (6, 4)
        assert not re.search("letter|option", str(server.bodies[0]["messages"]))

        analyses = evaluate(server, numbered(OPEN, 6), "--distractors=2")[0]["analyses"]
    assert "no options" in analyses["left_out"]["mentions"]
    assert analyses["distractors"]["levels"][1]["accuracy"]["mean"] == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mode=likelihood", "no options"),
        ("--shuffle_options", "no options"),
        ("--protocol=authors", "is for tombench"),
        ("--protocol=authors --shuffle_options", "orders the options itself"),
    ],
)
def test_flags_that_do_not_fit_the_questions_are_refused_at_once(flags, message, tmp_path, capsys):
    (data := tmp_path / "open.jsonl").write_text(json.dumps(numbered(OPEN, 1)[0]))
    with pytest.raises(SystemExit, match="2"):
        main(f"eval --model={tmp_path}/none --data={data} --workdir={tmp_path}/e {flags}".split())
    assert message in capsys.readouterr().err and not (tmp_path / "e").exists()


def shown(body):
    return dict(re.findall(r"^([A-Z])\. (.*)$", prompt_of(body), re.M))


def right_letters(questions, body):
    """Found by the options' texts, as a model that knows the answers would."""
    parts = [one for one in questions if one.story in prompt_of(body) and one.question in prompt_of(body)]
    right = {part.options[LETTERS.index(part.answer)] for part in parts}
    return [letter for letter, text in shown(body).items() if text in right]


def test_tombench_by_its_authors_is_the_majority_of_five_shuffles(evaluate):
    need("tombench")
    questions, seen = load_questions("tombench", limit=4), collections.Counter()

    def model(body):
        number = next(n for n, one in enumerate(questions) if one.question in prompt_of(body))
        seen[number] += 1
        (right,) = right_letters(questions, body)
        wrong = min((text, letter) for letter, text in shown(body).items() if letter != right)[1]
        return ASKED.format(right if seen[number] <= (5, 3, 2, 0)[number] else wrong)

    with MockServer(model) as server:
        flags = "--limit=4", "--protocol=authors", "--concurrency=1", "--temperature=1"
        results, _ = evaluate(server, "tombench", *flags)
    assert len(server.bodies) == 20 and len(set(map(prompt_of, server.bodies))) > 10
    scores = results["scores"]
    assert (scores["accuracy"]["mean"], scores["accuracy"]["count"]) == (0.5, 4)
    assert results["protocol"] == scores["protocol"] == "authors"


def test_motivebench_by_its_authors_needs_all_three_in_each_of_six_orders(evaluate):
    need("motivebench")
    questions = load_questions("motivebench")

    def model(body):
        (right,) = right_letters(questions, body)
        return ASKED.format("B" if right == "A" else right)

    with MockServer(model) as server:
        results, records = evaluate(server, "motivebench", "--limit=12", "--protocol=authors")
    assert len(server.bodies) == 72
    # The orders put every option first once, so the model fails a scenario once for each letter among its answers.
    scenarios = {record["cluster"] for record in records}
    lost = sum(len({one.answer for one in questions if one.cluster == scenario}) for scenario in scenarios)
    assert results["scores"]["accuracy"]["mean"] == pytest.approx(1 - lost / 24)
    assert results["scores"]["chance"] == pytest.approx(1 / 216)


@pytest.mark.parametrize(
    ("source", "form", "understood"),
    [("emobench", "{}, {}", 1), ("emobench:zh", "Emotion: {}\nCause: {}", 1), ("emobench", "{}", 0)],
)
def test_emobench_by_its_authors_asks_for_emotion_and_cause_at_once(evaluate, source, form, understood):
    need("emobench")
    questions = load_questions(source, limit=9)

    def model(body):
        letters = right_letters(questions, body)
        return ASKED.format(form.format(*letters) if len(letters) > 1 else letters[0])

    with MockServer(model) as server:
        results, _ = evaluate(server, source, "--limit=9", "--protocol=authors")
    means = {name: one["mean"] for name, one in results["scores"]["by_category"].items()}
    assert means == {"application": 1, "understanding": understood} and len(server.bodies) == 6


def test_tactfultom_by_its_authors_scores_each_of_their_lists(evaluate):
    need("tactfultom")
    with MockServer("A") as server:
        categories = evaluate(server, "tactfultom", "--limit=80", "--protocol=authors")[0]["scores"]["by_category"]
    assert {"belief", "answerability (list)", "answerability (yes/no)"} <= categories.keys()


@pytest.mark.parametrize("protocol", ["default", "authors"])
def test_hitom_always_states_its_assumptions(evaluate, protocol):
    need("hitom")
    with MockServer("A") as server:
        evaluate(server, "hitom", "--limit=1", f"--protocol={protocol}")
    assert all(word in prompt_of(server.bodies[0]) for word in ("until they leave", "lie", "privately", "(4)"))
