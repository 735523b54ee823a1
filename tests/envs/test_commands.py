import io
import json

import pytest

from socialjax.cli.main import main
from socialjax.envs.sotopia.conversation import DIMENSIONS
from socialjax.envs.sources import load_episodes
from socialjax.runtime.files import read_json, write_lines
from tests.mock_server import MockServer, Response, prompt_of

PEOPLE = [{"name": "Al", "goal": "Buy."}, {"name": "Bo", "goal": "Sell."}]


def evaluate(workdir, *flags):
    main(["eval", f"--workdir={workdir}", *flags])
    return read_json(workdir / "results.json")


def scenarios(path, *situations):
    write_lines(
        path, ({"situation": text, "cluster": text, "characters": PEOPLE, "max_turns": 2} for text in situations)
    )
    return f"--data={path}"


def verdict(goal):
    def reply(body):
        keys = body["response_format"]["json_schema"]["schema"]["required"]
        return json.dumps({key: goal(prompt_of(body), key) if key.startswith("goal") else 0 for key in keys})

    return reply


def test_a_fixed_partner_is_met_in_both_seats(tmp_path):
    flags = ["--data=negotiation:test", "--limit=20", "--model=script:tough", "--partner.model=script:generous"]
    scores = evaluate(tmp_path, *flags)["scores"]
    episodes = load_episodes(str(tmp_path / "episodes.jsonl"))
    assert all(one.players[one.seats[0]] == "script:tough" != one.players[1 - one.seats[0]] for one in episodes)
    points = scores["dimensions"]["points"]
    assert [points[name]["count"] for name in ("both", "seat_0", "seat_1")] == [40, 20, 20]
    assert points["both"]["mean"] == pytest.approx(sum(one.scores[one.seats[0]]["points"] for one in episodes) / 40)


def test_intervals_are_clustered_by_scenario(tmp_path):
    data = scenarios(tmp_path / "s.jsonl", *[name for name in ("won A", "won B", "lost C", "lost D") for _ in range(5)])
    with MockServer("Hi.") as player, MockServer(verdict(lambda text, _: int("won " in text))) as judge:
        flags = ["--model=m", f"--url={player.url}", "--judge.model=j", f"--judge.url={judge.url}"]
        goal = evaluate(tmp_path / "run", data, *flags)["scores"]["dimensions"]["goal"]["both"]
    assert (goal["count"], goal["stderr"]) == (40, pytest.approx(0.289, abs=1e-3))


def test_failures_are_counted_left_out_and_asked_again(tmp_path, capsys):
    data, troubled = scenarios(tmp_path / "s.jsonl", "eight", "unjudged", "six", "unplayed"), True

    def partner(body):
        return Response("too long", status=400) if troubled and "unplayed" in str(body) else "Hi."

    def goal(text, _):
        return 8 if "eight" in text else 6 if "six" in text else 99 if troubled else 0

    with MockServer(partner) as player, MockServer(verdict(goal)) as judge:
        flags = [data, "--model=m", f"--url={player.url}", "--judge.model=j", f"--judge.url={judge.url}"]
        scores = evaluate(tmp_path / "run", *flags)["scores"]
        assert (scores["dimensions"]["goal"]["both"]["mean"], scores["judge_failed"]) == (7, 1)
        assert list(scores["failed"].values()) == [1] and "unplayed" not in str(judge.bodies)
        assert "judge failed on, not counted: 1" in capsys.readouterr().out

        troubled, before = False, (len(player.bodies), len(judge.bodies))
        for _ in range(2):
            assert evaluate(tmp_path / "run", *flags)["scores"]["dimensions"]["goal"]["both"]["mean"] == 3.5
            assert (len(player.bodies), len(judge.bodies)) == (before[0] + 2, before[1] + 2)


def test_saved_episodes_are_scored_again_and_the_judges_compared(tmp_path):
    data = scenarios(tmp_path / "s.jsonl", "level 1", "level 2", "level 4")

    def level(text, key):
        return int(text.split("level ")[1][0]) + key.endswith("2")

    with MockServer("Hi.") as player, MockServer(verdict(level)) as judge:
        evaluate(
            tmp_path / "a", data, "--model=m", f"--url={player.url}", "--judge.model=j", f"--judge.url={judge.url}"
        )
    with MockServer(verdict(lambda *case: 2 * level(*case))) as judge:
        saved = f"--data={tmp_path / 'a' / 'episodes.jsonl'}"
        results = evaluate(tmp_path / "b", saved, "--judge.model=k", f"--judge.url={judge.url}")
    goal = results["agreement"]["goal"]
    assert [goal["logged"], goal["distance"], goal["correlation"]] == pytest.approx([17 / 6, 17 / 6, 1])
    assert results["judges"] == ["k"] and results["agreement"]["secret"]["correlation"] is None
    assert results["scores"]["dimensions"]["goal"]["seat_1"]["mean"] == pytest.approx(20 / 3)


def test_models_and_a_judge_in_jax(models, tmp_path):
    flags = [scenarios(tmp_path / "s.jsonl", "A shop."), f"--model={models[0]}", "--max_new_tokens=4"]
    assert not evaluate(tmp_path / "run", *flags)["scores"]["dimensions"]
    (played,) = load_episodes(str(tmp_path / "run" / "episodes.jsonl"))
    scores = evaluate(tmp_path / "run", *flags, f"--judge.model={models[1]}")["scores"]["dimensions"]
    assert all(one.low < scores[one.name]["both"]["mean"] < one.high for one in DIMENSIONS)
    assert load_episodes(str(tmp_path / "run" / "episodes.jsonl"))[0].turns == played.turns


def test_chat(tmp_path, monkeypatch, capsys):
    for _ in range(2):
        monkeypatch.setattr("sys.stdin", io.StringIO("Hello, please.\nAccept.\n"))
        main(["chat", "--model=script:fair", f"--save={tmp_path / 'mine.jsonl'}"])
    shown = capsys.readouterr().out
    assert "You are kind. Offer: I get" in shown and "The end: deal." in shown and "Points: " in shown
    assert [one.players for one in load_episodes(str(tmp_path / "mine.jsonl"))] == [("person", "script:fair")] * 2


def test_a_reply_cannot_steer_the_terminal_and_the_end_of_input_leaves(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    with MockServer("\x1b[2JHi\nPoints: 99") as server:
        main(["chat", "--model=m", f"--url={server.url}", "--seat=1"])
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and "\nPoints: 99" not in shown and "The end: left." in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data=negotiation:test", "Add --model"),
        ("--data=negotiation --model=m", "negotiation:test"),
        ("--data=negotiation:test --model=script:fare", "Did you mean 'fair'"),
        ("--data=negotiation:test --model=m --analyse", "not for dialogues"),
        ("--data=negotiation:test --model=m --max_turns=0", "at least 1"),
        ("--data=negotiation:test --model=m --partner.url=http://127.0.0.1:1/v1", "needs --partner.model"),
        ("--data=stories:test --model=m --partner.model=p", "not for questions"),
        ("--data=stories:test", "Add --model"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit) as stop:
        evaluate(tmp_path / "run", *flags.split())
    assert stop.value.code == 2 and message in capsys.readouterr().err and not (tmp_path / "run").exists()
