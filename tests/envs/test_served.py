"""`eval` and `chat` with players and judges on servers that behave as real ones do."""

import io
import json

import pytest

from socialjax.cli.main import main
from socialjax.data.episodes import to_json
from socialjax.envs.sotopia.benchmark import HARD_SEATS
from socialjax.envs.sources import load_episodes
from socialjax.runtime.files import write_lines
from tests.envs.test_commands import evaluate, scenarios, verdict
from tests.methods.negotiators import BARGAIN, TALK, episode
from tests.mock_server import MockServer, Response, prompt_of


def reply(content, finish_reason="stop", **beside):
    choice = {"message": {"role": "assistant", "content": content, **beside}, "finish_reason": finish_reason}
    return Response(raw=json.dumps({"choices": [choice]}))


def served(server, role=""):
    return [f"--{role}model=m", f"--{role}url={server.url}"]


def played(folder):
    return load_episodes(str(folder / "episodes.jsonl"))


def failure(capsys, command, *arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "thinker",
    [
        "[THINK]my limit is 40[/THINK]Hi",
        "<reasoning>my limit is 40</reasoning>Hi",
        "my limit is 40\n</think>\n\nHi",
        reply("Hi", reasoning="my limit is 40"),
    ],
)
def test_the_partner_and_the_judge_hear_no_thinking(tmp_path, thinker):
    with MockServer(thinker) as player, MockServer("Yes?") as partner, MockServer(verdict(lambda *_: 5)) as judge:
        roles = [*served(player), *served(partner, "partner."), *served(judge, "judge.")]
        results = evaluate(tmp_path / "run", scenarios(tmp_path / "s.jsonl", "A shop."), *roles)
    assert "limit is 40" not in str(partner.bodies + judge.bodies) and prompt_of(partner.bodies[0]) == "Hi"
    assert "my limit is 40" in played(tmp_path / "run")[0].turns[0].private
    assert results["protocol"] == "default" and results["servers"].keys() == {"model", "partner", "judge"}


def opened_by_the_template(body):
    """It thinks for 200 tokens, and no marker shows that before the end."""
    room = body.get("max_completion_tokens") or body["max_tokens"]
    return "my limit is 40</think>Hi" if room > 200 else reply("my limit is 40, and", "length")


@pytest.mark.parametrize(
    "thinker",
    [
        reply(None, "length", reasoning="my limit is 40"),
        reply("[THINK]my limit is 40", "length"),
        opened_by_the_template,
    ],
)
def test_a_thinker_that_falls_mute_fails_and_is_asked_again(tmp_path, capsys, thinker):
    with MockServer(thinker) as player:
        flags = [scenarios(tmp_path / "s.jsonl", "A shop."), *served(player)]
        for _ in range(2):
            before = len(player.bodies)
            assert "limit of 128 tokens" in failure(capsys, evaluate, tmp_path / "run", *flags)
            assert len(player.bodies) > before
    (failed,) = played(tmp_path / "run")
    assert not failed.turns and "limit of 128 tokens" in failed.failure


def test_speech_that_is_cut_off_is_still_speech(tmp_path):
    def talker(body):
        return reply("I would like", "length") if body["messages"][0]["role"] == "system" else "hello"

    with MockServer(talker) as player:
        evaluate(tmp_path / "run", scenarios(tmp_path / "s.jsonl", "A shop."), *served(player))
    assert [(turn.text, turn.truncated) for turn in played(tmp_path / "run")[0].turns] == [("I would like", True)] * 2
    assert len(player.bodies) == 3


@pytest.mark.parametrize("scenario", [TALK, BARGAIN])
def test_a_judge_that_is_always_cut_off_fails_the_command(tmp_path, capsys, scenario):
    write_lines(tmp_path / "e.jsonl", [to_json(episode(scenario, "Hi."))])
    with MockServer(reply("", "length", reasoning="Hm")) as judge:
        flags = [f"--data={tmp_path / 'e.jsonl'}", *served(judge, "judge."), "--judge.max_tokens=50"]
        assert "limit of 50 tokens" in failure(capsys, evaluate, tmp_path / "run", *flags)


def test_each_role_sends_its_own_key_and_fields(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "key-1")
    monkeypatch.setenv("THEIRS", "key-2")
    with MockServer("Hi \ud83d") as player, MockServer("Yes?") as partner:
        flags = [*served(player), "--key_env=MINE", *served(partner, "partner."), "--partner.key_env=THEIRS"]
        flags += ['--partner.extra={"reasoning_effort": "low"}', scenarios(tmp_path / "s.jsonl", "A shop.")]
        for _ in range(2):  # half a surrogate pair stops neither the run nor its resume
            evaluate(tmp_path / "run", *flags)
        monkeypatch.setattr("sys.stdin", io.StringIO("Hello \udce9\n"))
        main(["chat", *served(player), "--key_env=MINE", f"--save={tmp_path / 'c.jsonl'}"])
    assert (player.keys, partner.keys) == (["key-1"] * 3, ["key-2"] * 2)
    assert [body.get("reasoning_effort") for body in (player.bodies[0], partner.bodies[0])] == [None, "low"]
    assert (player.bodies[0]["temperature"], player.bodies[0]["top_p"]) == (0.7, 1)
    assert [turn.text for turn in load_episodes(str(tmp_path / "c.jsonl"))[0].turns[:2]] == [
        "Hello \ufffd",
        "Hi \ufffd",
    ]


def test_chat_fails_with_a_mute_thinker_and_keeps_the_turns(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello.\n"))
    with MockServer(reply("", "length", reasoning="Hm")) as player:
        assert "limit of 128" in failure(capsys, main, ["chat", *served(player), f"--save={tmp_path / 'c.jsonl'}"])
    assert load_episodes(str(tmp_path / "c.jsonl"))[0].turns[0].text == "Hello."


def test_two_chats_at_once_keep_both_episodes(tmp_path, monkeypatch):
    command, lines = (
        ["chat", "--model=script:fair", f"--save={tmp_path / 'c.jsonl'}"],
        ["One.", None, "Two.", "[leave]"],
    )

    def type_in(_):
        if (line := lines.pop(0)) is None:  # the first chat waits for its second line while another is played
            main(command)
        return line or "[leave]"

    monkeypatch.setattr("builtins.input", type_in)
    main(command)
    episodes = load_episodes(str(tmp_path / "c.jsonl"))
    assert [(one.turns[0].text, len(one.turns)) for one in episodes] == [("One.", 3), ("Two.", 3)]


def test_chat_leaves_a_file_of_something_else_alone(tmp_path, capsys):
    (path := tmp_path / "notes.jsonl").write_text(text := '{"note":  1.0e3}\n')
    assert "other than dialogues" in failure(capsys, main, ["chat", "--model=script:fair", f"--save={path}"])
    assert path.read_text() == text


def test_no_deal_has_no_points_where_walk_away_is_null(tmp_path, capsys):
    deal, none = episode(BARGAIN, "Offer: I get 2 tea.", "Accept."), episode(BARGAIN, "Hi.", id_="none")
    records = [to_json(one) | {"scenario": to_json(one)["scenario"] | {"walk_away": None}} for one in (deal, none)]
    write_lines(path := tmp_path / "e.jsonl", records)
    scores = evaluate(tmp_path / "a", f"--data={path}")["scores"]
    assert (scores["dimensions"]["points"]["both"]["mean"], scores["judge_failed"]) == (10, 0)
    assert "1 episodes are left out of the points. Without a deal" in capsys.readouterr().err
    write_lines(path, records[1:])
    assert "walk_away is empty" in failure(capsys, evaluate, tmp_path / "b", f"--data={path}")


def test_a_lowered_limit_leaves_only_its_episodes_and_loses_none(tmp_path):
    with MockServer("Hi.") as player:
        flags = [scenarios(tmp_path / "s.jsonl", "A.", "B.", "C."), *served(player)]
        evaluate(tmp_path / "run", *flags)
        everything = played(tmp_path / "run")
        evaluate(tmp_path / "run", *flags, "--limit=1")
        assert len(played(tmp_path / "run")) == 1 and len(load_episodes(str(tmp_path / "run" / "aside"))) == 2
        evaluate(tmp_path / "run", *flags)
    assert played(tmp_path / "run") == everything


def test_a_saved_deal_that_a_refusal_closed_is_played_again(tmp_path):
    write_lines(tmp_path / "s.jsonl", [to_json(BARGAIN)])
    flags = [f"--data={tmp_path / 's.jsonl'}", "--model=script:fair"]
    before = evaluate(tmp_path / "run", *flags)["scores"]
    refused = episode(BARGAIN, "Offer: I get 2 tea.", "That I cannot, accept.", seats=(0, 1), id_=BARGAIN.id)
    write_lines(tmp_path / "run" / "episodes.jsonl", [to_json(refused)])
    assert evaluate(tmp_path / "run", *flags)["scores"] == before


def reasoned(body):
    keys = body["response_format"]["json_schema"]["schema"]["required"]
    return json.dumps({key: {"reasoning": "So.", "score": 0 if key[:4] != "goal" else int(key[-1])} for key in keys})


@pytest.mark.parametrize("with_partner", [False, True])
def test_sotopia_hard_as_its_authors_score_it(published, tmp_path, with_partner):
    assert {one.scenario.cluster for one in published("sotopia:hard")} == HARD_SEATS.keys()
    assert sum(map(len, HARD_SEATS.values())) == 20
    with MockServer("Hi.") as player, MockServer(reasoned) as judge:
        flags = ["--data=sotopia:hard", "--protocol=authors", "--max_turns=2", "--limit=10", *served(player)]
        results = evaluate(tmp_path, *flags, *served(judge, "judge."), *served(player, "partner.") * with_partner)
    tasks = load_episodes("sotopia:hard", limit=10)
    seats = [seat for one in tasks for seat in HARD_SEATS[one.scenario.cluster]]
    goal = results["scores"]["dimensions"]["goal"]["both"]
    assert (goal["count"], goal["mean"]) == (len(seats), pytest.approx(1 + sum(seats) / len(seats))) and len(seats) < 20
    assert results["protocol"] == "authors" and "departures" not in results


def test_the_authors_protocol_tells_no_relationship_and_names_what_it_could_not_follow(tmp_path, capsys):
    write_lines(tmp_path / "s.jsonl", [to_json(TALK) | {"relationship": "family", "max_turns": 2}])
    for protocol, told in [("default", True), ("authors", False)]:
        with MockServer("Hi.") as player:
            evaluate(tmp_path / protocol, f"--data={tmp_path / 's.jsonl'}", *served(player), f"--protocol={protocol}")
        assert ("family" in str(player.bodies)) == told
        again = [f"--data={tmp_path / protocol / 'episodes.jsonl'}", "--protocol=authors"]
        assert ("departures" in evaluate(tmp_path / f"{protocol}-again", *again)) == told
    flags = ["--data=negotiation:test", "--model=script:fair", "--protocol=authors"]
    assert "holds negotiations" in failure(capsys, evaluate, tmp_path / "n", *flags)


@pytest.mark.parametrize("count", [1, 4])
def test_one_score_gives_no_interval_without_width(tmp_path, capsys, count):
    with MockServer("Hi.") as player, MockServer(verdict(lambda *_: 7)) as judge:
        data = scenarios(tmp_path / "s.jsonl", *"ABCD"[:count])
        results = evaluate(tmp_path / "run", data, *served(player), *served(judge, "judge."))
    goal, shown = results["scores"]["dimensions"]["goal"]["both"], capsys.readouterr().out
    assert goal["mean"] == 7 and (goal["low"] is None or goal["low"] < goal["high"])
    assert "nan" not in shown.replace("financial", "") and "[7.00, 7.00]" not in shown
