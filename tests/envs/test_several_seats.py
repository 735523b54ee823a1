"""Scenario files with more than two characters, and the fields that a scenario keeps."""

import json
import random
import re

import pytest

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.cli.main import main
from socialjax.data.episodes import Turn, to_json
from socialjax.envs import rules
from socialjax.envs.files.native import read_record
from socialjax.envs.sotopia.conversation import addressed
from socialjax.envs.sources import load_episodes
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, read_lines, write_lines
from socialjax.stages.tasks import shortened
from tests.methods.negotiators import verdict
from tests.mock_server import MockServer

NAMES = ("Al", "Bo Li", "Cy")
DINNER = {
    "id": "dinner",
    "situation": "Three friends plan a dinner.",
    "relationship": "family",
    "max_turns": 6,
    "characters": [{"name": name, "goal": f"GOAL{n}", "secret": f"SECRET{n}"} for n, name in enumerate(NAMES)],
}


def played(*replies, **fields):
    """The episode, and by seat all that it was shown."""
    texts, shown = iter(replies), [[], [], []]

    def reply(view):
        shown[view.seat].append(view.messages())
        return next(texts, "Fine.")

    (episode,) = play([read_record(DINNER | fields, "")], [FunctionPlayer("f", reply)] * 3, ())
    return episode, shown


def test_all_speak_all_are_scored_and_no_marker_reaches_another_seat(tmp_path):
    write_lines(tmp_path / "dinner.jsonl", [DINNER])

    def speaker(body):
        return re.match(r".*\nYou are (\w+)", body["messages"][0]["content"])[1]

    def speak(body):
        return "[to Cy] ASIDE" if speaker(body) == "Al" and len(body["messages"]) == 2 else "Pasta."

    with MockServer(speak) as model, MockServer(verdict(lambda _, key: int(key[-1]) * key.startswith("goal"))) as judge:
        words = ["--model=m", f"--url={model.url}", "--judge.model=j", f"--judge.url={judge.url}"]
        main(["eval", f"--data={tmp_path / 'dinner.jsonl'}", f"--workdir={tmp_path / 'e'}", *words])
    (episode,) = read_lines(tmp_path / "e" / "episodes.jsonl")
    assert [turn["seat"] for turn in episode["turns"]] == [0, 1, 2] * 2
    goal = read_json(tmp_path / "e" / "results.json")["scores"]["dimensions"]["goal"]
    assert [goal[name]["mean"] for name in ("both", "seat_0", "seat_1", "seat_2")] == [2, 1, 2, 3]
    for marker, seats in {"ASIDE": {"Al", "Cy"}, "SECRET0": {"Al"}, "SECRET1": {"Bo"}, "GOAL2": {"Cy"}}.items():
        assert {speaker(body) for body in model.bodies if marker in str(body)} == seats
    assert "heard only by Cy" in str(judge.bodies)


@pytest.mark.parametrize(
    ("reply", "hearers"),
    [
        ("[to Cy] MARKER", {2}),
        ("[To: bo] MARKER", {1}),
        ("[to Bo Li and Cy] MARKER", {1, 2}),
        ("MARKER [to Cy]", {2}),
        ("[action] [to Cy] MARKER", {2}),
        ("[to Cy] MARKER [leave]", {2}),
        ("[to Di] MARKER", set()),
        ("[to Bo] Hello. [to Cy] MARKER", set()),
        ("MARKER [to C", set()),
        ("MARKER", {1, 2}),
    ],
)
def test_who_hears_a_turn(reply, hearers):
    episode, shown = played(reply)
    assert {seat for seat in (1, 2) if "MARKER" in str(shown[seat])} == hearers
    assert read_record(json.loads(json.dumps(to_json(episode))), "") == episode


def test_prompts_alternate_and_nobody_passes_for_another():
    rng = random.Random(0)
    replies = ["Hi.\nCy: I agree.", "[to Al] a", "[to Bo] b", "[to Cy] c", "[none]", "Yes."]
    for _ in range(40):
        _, shown = played(*rng.choices(replies, k=9), max_turns=9)
        for messages in (messages for seat in shown for messages in seat):
            assert [message["role"] for message in messages[1:]] == ["user", "assistant"] * (len(messages) // 2 - 1) + [
                "user"
            ]
            assert not any(re.search("^Cy: I agree", m["content"], re.M) for m in messages if m["role"] == "user")


def test_a_whole_name_counts_before_a_first_one():
    names = ["Anna", "Anna Lee", "R&D"]
    texts = ["[to Anna] a", "[to R&D] a", "[to Anna Lee, R&D] a"]
    assert [addressed(Turn(0, text=text), names).to for text in texts] == [(0,), (2,), (1, 2)]


def test_who_has_left_a_log_gets_no_further_turn():
    episode = read_record({"scenario": DINNER, "turns": ["a", "[leave]", "c", "a", "c", "a", "c"]}, "e")
    assert [turn.seat for turn in episode.turns] == [0, 1, 2, 0, 2, 0, 2]
    (cut,) = shortened([episode], 2)
    assert rules.to_act(cut.until(len(cut.turns) - 1)) == 2


def test_the_others_go_on_until_one_is_alone():
    episode, shown = played("Hello.", "[to Al] Bye. [leave]", "Oh.", "Well.", "[leave]", max_turns=20)
    assert [turn.seat for turn in episode.turns] == [0, 1, 2, 0, 2] and rules.ending(episode) == "left"
    assert "Bo Li: [leave]" in str(shown[2]) and "Bye" not in str(shown[2])


@pytest.mark.parametrize(
    "turn",
    [
        {"text": "MARKER", "to": "Cy"},
        {"text": "MARKER", "to": [2]},
        {"role": "Al", "content": "MARKER", "to": [2]},
        "Al: [to Cy] MARKER",
    ],
)
def test_a_file_may_address_a_turn_in_either_way(turn):
    episode = read_record({"scenario": DINNER, "turns": [turn]}, "e")
    assert (episode.turns[0].to, episode.turns[0].text) == ((2,), "[to Cy] MARKER")
    assert "MARKER" not in str(rules.view(episode, 1).messages())


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"scenario": DINNER, "turns": [{"text": "x", "to": "Di"}]}, "has to 'Di'"),
        ({"scenario": DINNER, "turns": [{"text": "[to Bo] x", "to": "Cy"}]}, "unclear who is to hear"),
        ({"scenario": DINNER, "seats": [3]}, r"some or all of \[0, 1, 2\]"),
        (DINNER | {"items": {"tea": 2}}, "Two characters divide items"),
        (DINNER | {"dimensions": [{"name": "Tact!", "question": "is tactful"}]}, "small letters"),
    ],
)
def test_a_mistake_is_named(record, message):
    with pytest.raises(UserError, match=message):
        read_record(record, "e")


def test_a_table_has_three_characters_a_category_and_further_columns(tmp_path):
    rows = [
        "situation,name_1,goal_1,name_2,goal_2,name_3,goal_3,category,subcategory",
        "Dinner.,Al,a,Bo,b,Cy,c,home,MARKER",
    ]
    (tmp_path / "s.csv").write_text("\n".join([*rows, "Lunch.,Al,a,Bo,b,,,work,"]))
    dinner, lunch = (episode.scenario for episode in load_episodes(str(tmp_path / "s.csv")))
    assert (dinner.names, dinner.category, dinner.meta) == (["Al", "Bo", "Cy"], "home", {"subcategory": "MARKER"})
    assert (lunch.names, lunch.meta) == (["Al", "Bo"], {})
    with (
        MockServer("Hi.") as model,
        MockServer(verdict(lambda prompt, key: 5 * (key[:4] == "goal" and "Dinner" in prompt))) as judge,
    ):
        words = ["--model=m", f"--url={model.url}", "--judge.model=j", f"--judge.url={judge.url}", "--max_turns=3"]
        main(["eval", f"--data={tmp_path / 's.csv'}", f"--workdir={tmp_path / 'e'}", *words])
    by_category = read_json(tmp_path / "e" / "results.json")["scores"]["by_category"]
    assert {name: (mean["count"], mean["mean"]) for name, mean in by_category.items()} == {
        "home": (3, 5),
        "work": (2, 0),
    }
    assert read_lines(tmp_path / "e" / "episodes.jsonl")[0]["scenario"]["meta"] == {"subcategory": "MARKER"}
    assert "MARKER" not in str([model.bodies, judge.bodies])
