"""Dialogues in the shapes that other tools give them."""

import csv
import json
import os
from pathlib import Path

import pytest

from socialjax.data.episodes import Turn, to_json
from socialjax.envs.rules import view
from socialjax.envs.sources import holds_dialogues, load_episodes
from socialjax.runtime.errors import UserError

PEOPLE = [{"name": "Al", "goal": "Buy."}, {"name": "Bo", "goal": "Sell."}]
SCENARIO = {"situation": "A bike is for sale.", "characters": PEOPLE}
GAME = SCENARIO | {"items": {"tea": 2}, "characters": [one | {"values": {"tea": 1}} for one in PEOPLE]}


def read(tmp_path, *records, name="mine.jsonl", hints=""):
    text = "".join((one if isinstance(one, str) else json.dumps(one)) + "\n" for one in records)
    (tmp_path / name).write_text(text)
    assert holds_dialogues(f"{tmp_path / name}{hints}")
    return load_episodes(f"{tmp_path / name}{hints}")


def said(episode):
    return [(turn.seat, turn.text) for turn in episode.turns]


def as_csv(path, records):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([records[0], *(one.values() for one in records)])
    return load_episodes(str(path))


@pytest.fixture
def logs(published):
    episodes = published("sotopia-episodes")
    (path,) = Path(os.environ["SOCIALJAX_DATA"], "sotopia_episodes").glob("*.jsonl")
    return episodes, list(map(json.loads, path.read_text().splitlines()))


def test_casinos_own_files_by_path_and_as_a_table(published, tmp_path):
    episodes, path = published("casino:validation"), Path(os.environ["SOCIALJAX_DATA"], "casino", "casino_valid.json")
    assert holds_dialogues(str(path)) and load_episodes(str(path)) == episodes
    dialogues = json.loads(path.read_text())
    assert read(tmp_path, *dialogues) == as_csv(tmp_path / "c.csv", dialogues) == episodes
    (unnumbered,) = read(tmp_path, {name: dialogues[0][name] for name in ("chat_logs", "participant_info")})
    assert (unnumbered.id, unnumbered.turns) == ("item-1", episodes[0].turns)


def test_sotopias_logs_without_their_messages_give_the_same_turns(logs, tmp_path):
    episodes, records = logs
    kept = ("episode_id", "scenario", "codename", "agents_background", "social_goals", "social_interactions", "rewards")
    short = [{name: one[name] for name in kept} for one in records]
    for found in (read(tmp_path, *short), as_csv(tmp_path / "s.csv", short)):
        assert [(one.scenario.characters, one.scores) for one in found] == [
            (one.scenario.characters, one.scores) for one in episodes
        ]
        assert [[turn for turn in one.turns if turn.kind != "none"] for one in found] == [
            [turn for turn in one.turns if turn.kind != "none"] for one in episodes
        ]
    assert [one.turns for one in read(tmp_path, *short)] == [one.turns for one in episodes]


def test_a_retyped_log_keeps_its_seats_and_secrets(tmp_path):
    log = {
        "scenario": "A bike.",
        "social_goals": {"Zoë Ng": "Sell.", "Al Li": "Buy."},
        "rewards": [{"goal": 1}, {"goal": 2}],
    }
    log["agents_background"] = {"Zoë Ng": "A vet.", "Al Li": "A cook. Al’s secrets: He is rich."}
    (episode,) = read(tmp_path, log | {"social_interactions": 'Al Li said: "Hi."\n\nZoe\u0308 Ng said: "No."'})
    assert [(one.name, one.secret) for one in episode.scenario.characters] == [("Al Li", "He is rich."), ("Zoë Ng", "")]
    assert said(episode) == [(0, "Hi."), (1, "No.")]


def test_sotopias_logs_as_its_database_stores_them(logs, tmp_path):
    episodes, records = logs
    names = {"pk": "episode_id", "environment": "environment_id", "agents": "agent_ids", "messages": "raw_messages"}
    names |= {"models": "experiment_model_name_pairs", "rewards": "raw_rewards"}
    found = read(tmp_path, *({stored: one[name] for stored, name in names.items()} for one in records))

    def essence(one):
        people = [(c.name, c.secret, c.personality, c.goal.split("(")[0].strip()[:30]) for c in one.scenario.characters]
        return one.id, one.turns, one.scores, one.scenario.situation, one.scenario.cluster, people

    assert list(map(essence, found)) == list(map(essence, episodes))


OPENAI = [
    {"role": "system", "content": "Never go below 40."},
    {"role": "user", "content": [{"type": "text", "text": "How much?"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "price"}}]},
    {"role": "tool", "content": "55", "tool_call_id": "1"},
    {"role": "assistant", "content": "Sixty.", "reasoning_content": "Start high."},
]
SHAREGPT = [{"from": "human", "value": "How much?"}, {"from": "gpt", "value": "<think>Start high.</think>Sixty."}]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": OPENAI},
        {"id": 3, "messages": OPENAI, "tools": []},
        {"messages": json.dumps(OPENAI)},
        OPENAI[:2] + OPENAI[4:],
        {"conversations": [{"from": "system", "value": "Never go below 40."}, *SHAREGPT]},
        [{"id": "a", "system": "Never go below 40.", "conversations": SHAREGPT}],
        {"conversations": [{"id": "a", "messages": OPENAI}]},
        SCENARIO | {"messages": OPENAI},
    ],
)
def test_a_chat_log(tmp_path, record):
    (episode,) = read(tmp_path, record)
    assert said(episode) == [(0, "How much?"), (1, "Sixty.")] and "Start high." in episode.turns[1].private
    assert ["below 40" in repr(view(episode, seat)) for seat in (0, 1)] == [False, True]
    assert read(tmp_path, to_json(episode)) == [episode]


def test_chat_logs_are_clusters_of_their_own_with_the_assistant_under_evaluation(tmp_path):
    first, second = read(tmp_path, {"conversations": SHAREGPT}, {"conversations": SHAREGPT[::-1] + SHAREGPT[:1]})
    assert (first.seats, second.seats) == ((1,), (0,)) and first.scenario.cluster != second.scenario.cluster
    assert [turn.seat for turn in second.turns] == [0, 1, 1]


@pytest.mark.parametrize(
    ("lines", "hints"),
    [
        ("dialogue_id,speaker,text|a,Al,Hi.|a,Bo,Yes?|a,Bo,Well?|b,Bo,Bye.", ""),
        ("Conversation ID,Turn,Role,Utterance|a,10,Bo,Well?|b,1,Bo,Bye.|a,1,Al,Hi.|a,2,Bo,Yes?", ""),
        ("id,conv_id,speaker,message,time|1,a,Al,Hi.,9:00|2,a,Bo,Yes?,9:01|3,a,bo,Well?,9:02|4,b,Bo,Bye.,9:03", ""),
        ("id,speaker,text|a,Al,Hi.|,Bo,Yes?|,Bo,Well?|b,Bo,Bye.", ""),
        ("turn,speaker,text|1,1,Hi.|2,2,Yes?|3,2,Well?|1,2,Bye.", ""),
        ("talk,who,said|a,Al,Hi.|a,Bo,Yes?|a,Bo,Well?|b,Bo,Bye.", "::id=talk,speaker=who,text=said"),
    ],
)
def test_a_table_with_a_row_for_each_turn(tmp_path, lines, hints):
    episodes = read(tmp_path, *lines.split("|"), name="turns.csv", hints=hints)
    assert list(map(said, episodes)) == [[(0, "Hi."), (1, "Yes?"), (1, "Well?")], [(0, "Bye.")]]


@pytest.mark.parametrize(
    "lines",
    [
        "episode,situation,speaker,goal,text|e,A bike is for sale.,Al,Buy.,Hi.|e,,Bo,Sell.,Bye. [leave]",
        "episode,situation,name_1,goal_1,name_2,goal_2,seat,text"
        "|e,A bike is for sale.,Al,Buy.,Bo,Sell.,0,Hi.|e,A bike is for sale.,Al,Buy.,Bo,Sell.,1,Bye. [leave]",
    ],
)
def test_rows_of_turns_may_carry_their_scenario(tmp_path, lines):
    record = {"id": "e", "scenario": SCENARIO, "turns": ["Hi.", "Bye. [leave]"]}
    assert read(tmp_path, *lines.split("|"), name="turns.csv") == read(tmp_path, record)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("id,situation,speaker,text|e,A shop.,Al,Hi.|e,A bar.,Bo,Yes?", "'situation' is another at line 3"),
        ("id,speaker,text|e,Al,Hi.|e,Bo,Yes?|e,Cy,No.", "3 speakers"),
        ("id,speaker,text|e,Al,Hi.|e,,Yes?", "line 3 has no speaker"),
    ],
)
def test_rows_of_turns_that_do_not_add_up_are_refused(tmp_path, lines, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, *lines.split("|"), name="turns.csv")


def test_a_null_walk_away_is_missing(tmp_path):
    records = [GAME | {"walk_away": None}, {"scenario": GAME, "Walk away": None, "turns": ["Hi."]}, GAME]
    records += [
        {"scenario": GAME | {"walk_away": float("nan")}},
        {"scenario": GAME | {"walk_away": 3}, "walk_away": None},
    ]
    episodes = read(tmp_path, *records)
    assert [one.scenario.walk_away for one in episodes] == [None, None, 0, None, 3]
    assert "No deal gives" not in view(episodes[0], 0).briefing and read(tmp_path, *map(to_json, episodes)) == episodes


def test_score_names_ignore_letter_case(tmp_path):
    scores = [{"Goal": 7, "Social Rules": -1, "WARMTH": 2}, {"GOAL ": 4, "Financial_and_Material_Benefits": 1}]
    (episode,) = read(tmp_path, {"scenario": SCENARIO, "scores": scores})
    assert episode.scores == ({"goal": 7, "social_rules": -1, "warmth": 2}, {"goal": 4, "financial": 1})


def test_thinking_in_a_saved_turns_text_becomes_private(tmp_path):
    turns = [{"text": "[THINK]40[/THINK]Hi"}, {"text": "<think>Hm"}]
    (episode,) = read(tmp_path, {"format_version": 1, "scenario": SCENARIO, "turns": turns})
    assert episode.turns == (Turn(0, "speak", "Hi", "[THINK]40[/THINK]"), Turn(1, "none", "", "<think>Hm", True))


@pytest.mark.parametrize(
    "more",
    [
        {"participants": ["Al", "Bo"]},
        {"characters": [{"name": "Al"}, {"name": "Bo"}]},
        {"agents": "Al, Bo", "turns": 4},
        {"speaker": "Al", "text": "Hi."},
        {"messages": [{"role": "user", "content": "Hi."}]},
    ],
)
@pytest.mark.parametrize("asked", [{"query": "Who?", "choices": ["Al", "Bo"]}, {"prompt": "Who?"}])
def test_a_question_about_people_is_no_dialogue(tmp_path, more, asked):
    (path := tmp_path / "q.jsonl").write_text(json.dumps({"context": "Al met Bo.", **asked, "answer": "Al", **more}))
    assert not holds_dialogues(str(path))


def test_each_bare_list_of_messages_is_a_dialogue(tmp_path):
    assert list(map(said, read(tmp_path, SHAREGPT, SHAREGPT))) == [[(0, "How much?"), (1, "Sixty.")]] * 2


@pytest.mark.parametrize(
    "part",
    [
        {"type": "reasoning", "text": "Start high."},
        {"type": "thinking", "thinking": "Start high."},
        {"type": "thinking", "thinking": [{"type": "text", "text": "Start high."}]},
    ],
)
def test_a_part_of_a_message_that_is_thinking_stays_private(tmp_path, part):
    reply = {"role": "assistant", "content": [part, {"type": "text", "text": "Sixty."}]}
    (episode,) = read(tmp_path, {"messages": [OPENAI[1], reply]})
    assert episode.turns[1].text == "Sixty." and "Start high." in episode.turns[1].private
