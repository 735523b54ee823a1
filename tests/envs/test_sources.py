import codecs
import copy
import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialjax.cli.main import main
from socialjax.data.episodes import KINDS, RELATIONSHIPS, Character, Episode, Scenario, Turn, to_json
from socialjax.envs.negotiation import offers
from socialjax.envs.rules import ending
from socialjax.envs.sources import holds_dialogues, load_episodes
from socialjax.evaluation.dialogues import summarise
from socialjax.runtime.errors import UserError

PEOPLE = [{"name": "Zoë", "goal": "Buy the bike."}, {"name": "Bo", "goal": "Sell it.", "secret": "It is stolen."}]
SCENARIO = {"situation": "A bike is for sale.", "characters": PEOPLE}


def read(tmp_path, *records):
    path = tmp_path / "mine.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return load_episodes(str(path))


@pytest.mark.parametrize(
    ("source", "tasks", "scenarios"), [("sotopia:all", 450, 90), ("sotopia:hard", 70, 14), ("sotopia-pi", 2760, 276)]
)
def test_the_published_counts(published, source, tasks, scenarios):
    episodes = published(source)
    assert len({one.id for one in episodes}) == len(episodes) == tasks
    assert len({one.scenario.cluster for one in episodes}) == scenarios
    texts = [c.goal + one.scenario.situation for one in episodes for c in one.scenario.characters]
    assert not any("<" in text or "Agent2" in text for text in texts)


def test_the_logs_give_their_published_means(published):
    episodes = published("sotopia-episodes")
    means = {name: round(one["both"]["mean"], 4) for name, one in summarise(episodes)["dimensions"].items()}
    assert len(episodes) == 20
    assert means.items() >= {"goal": 8.825, "relationship": 2.15, "knowledge": 4.85, "overall": 3.7357}.items()
    for episode in episodes:
        assert [turn.seat for turn in episode.turns] == [index % 2 for index in range(len(episode.turns))]
        assert all(c.secret and c.secret not in c.profile + c.personality for c in episode.scenario.characters)


def test_the_game_reproduces_every_recorded_casino_score(published):
    train, validation = published("casino:train"), published("casino:validation")
    assert (len(train), len(validation)) == (900, 30)
    for episode in train + validation:
        assert offers.points(episode.scenario, episode.turns) == [seat["points"] for seat in episode.scores]
        assert ending(episode) in ("deal", "left")
    assert round(summarise(train)["dimensions"]["points"]["both"]["mean"], 2) == 18.59


@pytest.mark.parametrize("source", ["sotopia:all", "sotopia-episodes", "casino:validation"])
def test_what_data_prints_reads_back_the_same(published, source, tmp_path, capfd):
    episodes = published(source)
    main(["data", source])
    (tmp_path / "out.jsonl").write_text(capfd.readouterr().out)
    assert load_episodes(str(tmp_path / "out.jsonl")) == episodes


def test_no_generated_game_is_in_two_splits():
    def games(split):
        scenarios = [episode.scenario for episode in load_episodes(f"negotiation:{split}")]
        return {
            frozenset(
                (item, count, *sorted(c.values[item] for c in one.characters)) for item, count in one.items.items()
            )
            for one in scenarios
        }

    train, validation, test = map(games, ("train", "validation", "test"))
    assert test and validation and not (train & validation or train & test or validation & test)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    record = {"id": 7, "scenario": SCENARIO, "turns": ["Hello.", {"kind": "leave"}]}
    (clean,) = read(tmp_path, record)
    path = tmp_path / "saved.json"
    path.write_bytes(codecs.encode(json.dumps([record], indent=2, ensure_ascii=False).replace("\n", "\r\n"), encoding))
    assert holds_dialogues(str(path)) and load_episodes(str(path)) == [clean] == read(tmp_path, to_json(clean))
    assert (clean.id, [(turn.seat, turn.kind) for turn in clean.turns]) == ("7", [(0, "speak"), (1, "leave")])


def test_bare_turns_are_read_like_a_players_and_one_scenario_is_one_cluster(tmp_path):
    first, second = read(
        tmp_path, *[{"scenario": SCENARIO, "turns": [{"seat": 1.0}, "<think>Hm</think>Hi", "[leave]"]}] * 2
    )
    assert [(turn.seat, turn.kind, turn.text) for turn in first.turns[1:]] == [(0, "speak", "Hi"), (1, "leave", "")]
    assert first.id != second.id and first.scenario.id == second.scenario.id


@pytest.mark.parametrize(
    ("turns", "reply"),
    [
        ("Bo：Hi.\nZoë：Hello.", "Hello."),
        ("1. Bo: Hi.\n2. Zoë: Hello.", "Hello."),
        ("[10:01] Bo: Hi.\n[10:02] Zoë: Hello.", "Hello."),
        ("Bo: Hi.\n**Zoë (smiling):** Hello.", "(smiling) Hello."),
        ("Bo: Hi.\nZoë: Hello.\nmy price: 80", "Hello.\nmy price: 80"),
    ],
)
def test_a_decorated_name_still_names_the_speaker(tmp_path, turns, reply):
    (episode,) = read(tmp_path, SCENARIO | {"turns": turns})
    assert episode.turns == (Turn(1, text="Hi."), Turn(0, text=reply))


def test_a_hidden_solution_in_a_users_scenario_goes_to_the_judge(tmp_path):
    (episode,) = read(tmp_path, SCENARIO | {"situation": "A party. <p viewer='environment'>They both know Cy."})
    assert (episode.scenario.situation, episode.scenario.judge_only) == ("A party.", "They both know Cy.")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (SCENARIO | {"characters": [PEOPLE[0], {"name": "Bo", "goal": "", "secrets": "x"}]}, "Did you mean 'secret'"),
        (SCENARIO | {"characters": PEOPLE[:1]}, "Give two"),
        (SCENARIO | {"characters": [PEOPLE[0], PEOPLE[1] | {"name": " "}]}, "Give two"),
        (SCENARIO | {"turns": "Bo: Hi.\nZoe: Hello."}, "begins with 'Zoe:'"),
        (SCENARIO | {"turns": ["Speaker 2: Hi.", "Speaker 1: Hello."]}, "begins with 'Speaker 2:'"),
        (SCENARIO | {"turns": "BO: Hi.\nZOE: Hello."}, "begins with 'ZOE:'"),
        (SCENARIO | {"turns": "bo: Hi.\nzoe: Hello."}, "begins with 'zoe:'"),
        (SCENARIO | {"turns": "Bo: Hi.\nZoe (smiling): Hello."}, "begins with 'Zoe:'"),
        (SCENARIO | {"turns": "seller: Hi.\nbuyer: Hello."}, "begins with 'seller:'"),
        (SCENARIO | {"turns": [{"role": role, "content": "Hi."} for role in "abc"]}, "Turn 3 has seat 'c'"),
        (SCENARIO | {"turns": [{"role": role, "content": "Hi."} for role in ("Bo", "Zoe")]}, "name of a character"),
        (SCENARIO | {"turns": "Scene one\nBo: Hi."}, "names no speaker"),
        (SCENARIO | {"turns": [{"by": "Bo", "content": "Hi."}]}, "its speaker in 'by'"),
        ({"characters": PEOPLE}, "no situation"),
        (SCENARIO | {"relationship": "friends"}, "Did you mean 'friend'"),
        (SCENARIO | {"items": {"tea": 2}}, "for each of"),
        (SCENARIO | {"items": {"tea": 1.5}}, "whole number"),
        (SCENARIO | {"max_turns": "eight"}, "whole number"),
        (SCENARIO | {"max_turns": 1001}, "from 1 to 1,000"),
        (SCENARIO | {"walk_away": "1,000"}, "must be a number"),
        (SCENARIO | {"relationshp": "friend"}, "Did you mean 'relationship'"),
        (SCENARIO | {"name_1": "Cy"}, "both in a list and in columns"),
        ({"scenario": SCENARIO, "turns": ["Hi."] * 1001}, "more than 1,000 turns"),
        ({"scenario": SCENARIO, "turns": [{"speaker": "Cy", "text": "Hi."}]}, "name of a character"),
        ({"scenario": SCENARIO, "turns": [{"speaker": "Bo", "said": "Hi."}]}, "has no text"),
        ({"scenario": SCENARIO, "scores": [{"goal": "high"}, {}]}, "finite number"),
        (SCENARIO | {"format_version": 2}, "Upgrade"),
        (SCENARIO | {"id": "item-1"}, "stands twice"),
        ({"scenario": SCENARIO, "turns": [{"seat": 2}]}, "Give 0 or 1"),
        ({"scenario": SCENARIO, "turns": [{"kind": "say"}]}, "has the kind"),
        ({"scenario": SCENARIO, "turns": [3]}, "JSON object"),
        ({"scenario": SCENARIO, "turns": [], "scores": [7, 4]}, "by dimension"),
        ({"scenario": SCENARIO, "scores": [{"goal": 1, "Goal": 2}, {}]}, "two values for 'goal'"),
        (SCENARIO | {"situation": "<p viewer='agent_1'>Mine</p>"}, "would be shown"),
        ({"raw_messages": []}, "SOTOPIA log"),
        ({"chat_logs": []}, "CaSiNo dialogue"),
    ],
)
def test_a_wrong_record_is_refused_with_its_line(tmp_path, record, message):
    with pytest.raises(UserError, match=rf"mine.jsonl, line 2: .*{message}"):
        read(tmp_path, SCENARIO, record)


BIKE = Scenario(
    "bike", "A bike is for sale.", (Character("Zoë Li", "Buy it."), Character("Bo", "Sell it.", "It is stolen."))
)
TALK = (Turn(1, text="Look: it shines.\nReally."), Turn(0, "non-verbal communication", "nods"), Turn(1, "leave"))
FLAT = {
    "Episode ID": "e",
    "scenario.id": "bike",
    "Scenario": BIKE.situation,
    "Agent 1": "Zoe\u0308 Li",
    "name_2": " Bo ",
}
FLAT |= {"agent1_goal": "Buy\xa0it.", "Goal B": "Sell it.", "character_2_secret": "It is stolen.", "Max Turns": "2E+01"}


@pytest.mark.parametrize(
    "turns",
    [
        "Bo: Look: it shines.\nReally.\n\nZoë: [non-verbal] nods\nBO: [leave]",
        "**Bo:** Look: it shines.\nReally.\n**Zoë**: [non-verbal] nods\n**Bo:** [leave]",
        ["Bo: Look: it shines.\nReally.", "Zoë Li: [non-verbal] nods", "[leave]"],
        [
            {"Speaker": "Bo", "Utterance": "Look: it shines.\nReally.", "truncated": "FALSE"},
            {"seat": "0", "action_type": "Non-verbal", "argument": "nods"},
            {"kind": "Ｌｅａｖｅ", "text": float("nan")},
        ],
    ],
)
def test_a_row_as_a_person_writes_it(tmp_path, turns):
    assert read(tmp_path, FLAT | {"Dialogue": turns}) == [Episode("e", BIKE, TALK)]


@pytest.mark.parametrize(
    ("turns", "texts"),
    [
        ("Look: it shines.\nYes.", ["Look: it shines.", "Yes."]),
        ("Zoë: Hi.\nOffer: I get it.\nBo: No.\nCome at 9:30.", ["Hi.\nOffer: I get it.", "No.\nCome at 9:30."]),
        ([{"role": "user", "content": "Bo"}, {"role": "assistant", "content": "Zoë"}], ["Bo", "Zoë"]),
    ],
)
def test_what_only_looks_like_a_speaker(tmp_path, turns, texts):
    assert read(tmp_path, SCENARIO | {"turns": turns})[0].turns == (Turn(0, text=texts[0]), Turn(1, text=texts[1]))


def test_data_prints_an_episode_without_turns_whole(tmp_path, capfd):
    episodes = read(tmp_path, *[{"scenario": SCENARIO, "scores": [{"goal": 1}, {"goal": 2}]}] * 2)
    main(["data", str(tmp_path / "mine.jsonl")])
    assert read(tmp_path, *map(json.loads, capfd.readouterr().out.splitlines())) == episodes


def test_a_header_alone_is_neither_kind(tmp_path):
    (path := tmp_path / "mine.csv").write_text("situation,name_1,goal_1,name_2,goal_2\n")
    with pytest.raises(UserError, match="holds no questions, scenarios or episodes"):
        holds_dialogues(str(path))


def test_hints_name_the_columns_and_others_are_left_out_aloud(tmp_path, caplog):
    path = tmp_path / "mine.csv"
    path.write_text("Trades\n\nplot;who;name_2;goal_1;goal_2;walk away;checked by\nS;Al;Bo;Buy.;Sell.;0,5;Cy\n")
    source = f"{path}::situation=plot,name_1=who"
    expected = Scenario("item-1", "S", (Character("Al", "Buy."), Character("Bo", "Sell.")), walk_away=0.5)
    assert holds_dialogues(source) and load_episodes(source) == [Episode("item-1", expected)]
    assert caplog.messages == [
        "No scenario or episode has a field 'checked by', so it goes into meta, which no prompt holds."
    ]


def test_a_question_about_a_dialogue_is_no_episode(tmp_path):
    (path := tmp_path / "mine.csv").write_text("id,scenario,dialogue,query,choices,label\n1,S,Al: Hi.,Q,x|y,A\n")
    assert not holds_dialogues(str(path))


def test_missing_scores_are_not_zero(tmp_path):
    (episode,) = read(tmp_path, {"scenario": SCENARIO, "scores": [{"a": float("nan"), "b": "N/A"}, {"a": "7.5"}]})
    assert episode.scores == ({"a": None, "b": None}, {"a": 7.5})


WORDS = st.text(st.sampled_from("ab1 ,;:\"'\né小[{"), min_size=1, max_size=8).map(str.strip).filter(bool)
PEOPLE_DRAWN = st.tuples(*(st.builds(Character, st.just(name), WORDS, WORDS) for name in ("Al", "Bo")))
SCENARIOS = st.builds(Scenario, WORDS, WORDS, PEOPLE_DRAWN, st.sampled_from(RELATIONSHIPS), WORDS)
TURNS = st.builds(Turn, st.integers(0, 1), st.sampled_from(KINDS), WORDS, WORDS, st.booleans())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.builds(Episode, WORDS, SCENARIOS, st.lists(TURNS, max_size=3).map(tuple)))
def test_any_episode_survives_being_written(tmp_path_factory, episode):
    folder, record = tmp_path_factory.getbasetemp(), to_json(episode)
    with open(folder / "mine.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([record, record.values()])  # nested cells as Python prints them
    assert read(folder, record) == load_episodes(str(folder / "mine.csv")) == [episode]


def test_any_value_anywhere_is_read_or_names_its_line(tmp_path):
    people = [one | {"values": {"tea": 1}} for one in PEOPLE]
    scenario = SCENARIO | {"characters": people, "items": {"tea": 2}, "max_turns": 4, "walk_away": 1}
    sound = {"scenario": scenario, "turns": [{"seat": 0, "kind": "speak", "text": "Hi", "truncated": True}]}
    sound |= {"id": "e", "seats": [0], "players": ["a", "b"], "scores": [{"goal": 1}, {"goal": 2}]}

    def places(value, path=()):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return [place for key in keys for place in [(*path, key), *places(value[key], (*path, key))]]

    for *parents, key in places(sound):
        for value in (None, True, -1, 10**400, float("inf"), "", "x", "[", "{}", [], [[]], {}, {"a": [1]}):
            record = holder = copy.deepcopy(sound)
            for parent in parents:
                holder = holder[parent]
            holder[key] = value
            try:
                episodes = read(tmp_path, record)
            except UserError as error:
                assert "mine.jsonl, line 1" in str(error)
            else:
                assert read(tmp_path, *map(to_json, episodes)) == episodes, record
