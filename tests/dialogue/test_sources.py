import codecs
import json

import pytest

from socialjax.cli.main import main
from socialjax.data.dialogues import holds_dialogues, load_episodes
from socialjax.data.episodes import to_json
from socialjax.dialogue import negotiation
from socialjax.dialogue.rules import ending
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
        assert negotiation.points(episode.scenario, episode.turns) == [seat["points"] for seat in episode.scores]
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


def test_a_hidden_solution_in_a_users_scenario_goes_to_the_judge(tmp_path):
    (episode,) = read(tmp_path, SCENARIO | {"situation": "A party. <p viewer='environment'>They both know Cy."})
    assert (episode.scenario.situation, episode.scenario.judge_only) == ("A party.", "They both know Cy.")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (SCENARIO | {"characters": [PEOPLE[0], {"name": "Bo", "goal": "", "secrets": "x"}]}, "Did you mean 'secret'"),
        (SCENARIO | {"characters": PEOPLE[:1]}, "Give two"),
        ({"characters": PEOPLE}, "no situation"),
        (SCENARIO | {"relationship": "friends"}, "Did you mean 'friend'"),
        (SCENARIO | {"items": {"tea": 2}}, "for each of"),
        (SCENARIO | {"items": {"tea": 1.5}}, "whole number"),
        (SCENARIO | {"max_turns": "8"}, "whole number"),
        (SCENARIO | {"format_version": 2}, "Upgrade"),
        (SCENARIO | {"id": "item-1"}, "stands twice"),
        ({"scenario": SCENARIO, "turns": [{"seat": 2}]}, "Give 0 or 1"),
        ({"scenario": SCENARIO, "turns": [{"kind": "say"}]}, "has the kind"),
        ({"scenario": SCENARIO, "turns": [3]}, "JSON object"),
        ({"scenario": SCENARIO, "turns": [], "scores": [7, 4]}, "by dimension"),
        ({"scenario": SCENARIO, "turns": [{"text": "<think>Hm"}]}, "private block"),
        (SCENARIO | {"situation": "<p viewer='agent_1'>Mine</p>"}, "would be shown"),
        ({"raw_messages": []}, "SOTOPIA log"),
    ],
)
def test_a_wrong_record_is_refused_with_its_line(tmp_path, record, message):
    with pytest.raises(UserError, match=rf"mine.jsonl, line 2: .*{message}"):
        read(tmp_path, SCENARIO, record)
