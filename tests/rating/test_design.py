import collections
import dataclasses
import itertools
import json
import random
import re

import pytest

from socialjax.data.episodes import Dimension
from socialjax.report.rating.design import assign
from socialjax.report.rating.items import stratum
from socialjax.report.rating.study import Item, Side
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_lines
from tests.rating.design_sources import JUDGES_SCORE, command, credited, dialogue, filed, played, rate
from tests.report.folders import evaluated, records, swept, trained

TACT = Dimension("tact", "spares the feelings of the others", 1, 5)


def pairs(count, sources="ab"):
    strata = itertools.cycle(itertools.combinations(sources, 2))
    return {f"i{n}": Item("", [Side(name, dialogue(0), 0) for name in next(strata)]) for n in range(count)}


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text(), re.S)[1])


@pytest.mark.parametrize("sources", ["ab", "abc"])
@pytest.mark.parametrize(("count", "raters", "per_item"), [(30, 3, 3), (30, 4, 2), (31, 7, 3), (9, 2, 1), (40, 5, 4)])
def test_loads_and_sides_are_balanced(sources, count, raters, per_item):
    items, names = pairs(count, sources), [f"rater-{n}" for n in range(raters)]
    for seed in range(10):
        pages = assign(items, names, per_item, random.Random(seed))
        assert max(map(len, pages.values())) - min(map(len, pages.values())) <= 1
        seen = collections.Counter(item for own in pages.values() for item in {shown.item for shown in own})
        assert seen == dict.fromkeys(items, per_item)
        leads = collections.Counter()
        for rater, own in pages.items():
            for shown in own:
                for key in (shown.item, (rater, stratum(items[shown.item]))):
                    leads[key] += 1 if shown.swapped else -1
        assert set(leads.values()) <= {-1, 0, 1}


def test_every_two_raters_share_items():
    pages = assign(pairs(30), list("pqrst"), 2, random.Random(0))
    for first, second in itertools.combinations(pages.values(), 2):
        assert 2 <= len({shown.item for shown in first} & {shown.item for shown in second}) <= 4


def test_places_and_sides_are_random_and_each_half_of_a_page_has_all_strata():
    items, starts = pairs(6, "abc"), collections.Counter()
    for seed in range(600):
        own = assign(items, ["p", "q", "r"], 3, random.Random(seed))["p"]
        assert len({stratum(items[shown.item]) for shown in own[:3]}) == 3
        starts[own[0]] += 1
    assert len(starts) == 12 and all(25 < count < 75 for count in starts.values())


def test_agents_meet_on_the_same_task_whatever_its_id(tmp_path):
    renamed = [dataclasses.replace(dialogue(number, "Hi."), id=f"x{9 - number}") for number in range(2, 7)]
    study = rate(tmp_path / "s", played(tmp_path / "a"), filed(tmp_path / "b.jsonl", *renamed))
    assert study.kind == "agents" and [stratum(item) for item in study.items.values()] == [("a", "b.jsonl")] * 2
    assert all(len({side.episode.scenario.situation for side in item.sides}) == 1 for item in study.items.values())
    assert {path.name for path in (tmp_path / "s").iterdir()} == {"key.json", *(f"rater-{n}.html" for n in (1, 2, 3))}


def chats(path, prompts, system="Be kind.", **fields):
    def messages(prompt):
        texts = {"system": system, "user": prompt, "assistant": f"Says {path.stem[0]}."}
        return [{"role": role, "content": text} for role, text in texts.items()]

    write_lines(path, ({"messages": messages(prompt), **fields} for prompt in prompts))
    return path


def test_chat_logs_meet_on_the_same_prompt(tmp_path):
    first = chats(tmp_path / "a.jsonl", ["Hi.", "Why?", "Help!"])
    study = rate(tmp_path / "s", first, chats(tmp_path / "b.jsonl", ["Help!", "Who?", "Hi."]))
    prompts = sorted([side.episode.turns[0].text for side in item.sides] for item in study.items.values())
    assert prompts == [["Help!", "Help!"], ["Hi.", "Hi."]]
    assert rate(tmp_path / "t", first, chats(tmp_path / "c.jsonl", ["Who?"])).kind == "dimensions"


def test_a_system_message_that_gives_a_source_away_is_pointed_out(tmp_path, caplog):
    first = chats(tmp_path / "a.jsonl", ["Hi."])
    rate(tmp_path / "s", first, chats(tmp_path / "b.jsonl", ["Why?"]))
    assert "system message" not in caplog.text
    rate(tmp_path / "t", first, chats(tmp_path / "c.jsonl", ["Hi."], "You are Qwen.", players=["", "Qwen/Qwen3-8B"]))
    assert "1 of 2 items have an utterance that seems to name" in caplog.text and "tell them apart" in caplog.text


def test_a_sample_has_the_same_tasks_of_each_source_and_as_many_scenarios_as_it_can(tmp_path):
    episodes = [dialogue(number, cluster=str(min(number, 3))) for number in range(20)]
    files = [filed(tmp_path / name, *episodes) for name in ("a.jsonl", "b.jsonl")]
    study = rate(tmp_path / "s", *files, "--kind=dimensions", "--items=8")
    assert collections.Counter(item.cluster for item in study.items.values()) == dict.fromkeys("0123", 2)
    assert len({item.sides[0].episode.id for item in study.items.values()}) == 4


def test_the_kind_follows_from_the_sources(tmp_path):
    first, apart = played(tmp_path / "a"), played(tmp_path / "b", numbers=[8, 9])
    assert rate(tmp_path / "one", first).kind == rate(tmp_path / "apart", first, apart).kind == "dimensions"
    even, late = credited(tmp_path / "even", [5, 5]), credited(tmp_path / "late", [0, 10])
    assert rate(tmp_path / "two", even, late).kind == "credit"


def test_credits_are_compared_on_the_same_dialogue(tmp_path):
    run = credited(tmp_path / "run", [0, 10], numbers=[1, 2, 7], name="episodes.jsonl")
    even = credited(tmp_path / "even", [5, 5])
    study = rate(tmp_path / "s", even, run, "--kind=credit")
    assert [[side.credits for side in item.sides] for item in study.items.values()] == [[[5, 5], [0, 10]]] * 2
    for other in (credited(tmp_path / "other", [1, 2], "Hi."), credited(tmp_path / "failed", [1, None])):
        with pytest.raises(UserError, match="shares no credited dialogue"):
            rate(tmp_path / "t", even, other)


def test_a_training_run_gives_its_last_evaluation_without_what_failed(tmp_path, caplog):
    broken = dataclasses.replace(dialogue(1, "After."), failure="timeout", scores=())
    run = trained(tmp_path / "run", [dialogue(0, "Before.")], [dialogue(0, "After."), broken])
    (item,) = rate(tmp_path / "s", run, run / "evals" / "warm_start.jsonl").items.values()
    assert [side.episode.turns[0].text for side in item.sides] == ["After.", "Before."]
    assert "Left out of run: 1 of 2 episodes" in caplog.text


def test_what_eval_played_can_be_rated(tmp_path):
    for name in ("fair", "tough"):
        flags = f"--model=script:{name} --partner.model=script:touchy --data=negotiation:test --limit=2"
        command("eval", *flags.split(), f"--workdir={tmp_path / name}")
    assert len(rate(tmp_path / "s", tmp_path / "fair", tmp_path / "tough").items) == 4
    page = tmp_path / "s" / "rater-1.html"
    assert not re.search("script:|tough|touchy|negotiation-test", page.read_text())
    assert "with their points" in data_of(page)["items"][0]["characters"][0]["stakes"]


def test_a_users_game_is_not_loaded(tmp_path):
    (tmp_path / "game.py").write_text("raise SystemExit")
    path = filed(tmp_path / "e.jsonl", dialogue(0, env_class="HIDDEN@0", env_task='"HIDDEN"', dimensions=(TACT,)))
    assert rate(tmp_path / "s", f"{path}::env={tmp_path / 'game.py'}:Game").dimensions == [TACT]
    assert "HIDDEN" not in (tmp_path / "s" / "rater-1.html").read_text()


def test_an_item_is_asked_for_its_own_dimensions(tmp_path):
    path = filed(tmp_path / "e.jsonl", dialogue(0), dialogue(1, dimensions=(TACT,)))
    assert len(rate(tmp_path / "s", path).dimensions) == 8
    assert sorted(len(item["dimensions"]) for item in data_of(tmp_path / "s" / "rater-1.html")["items"]) == [1, 7]
    chosen = rate(tmp_path / "t", played(tmp_path / "a"), "--dimensions=goal, secret")
    assert [dimension.name for dimension in chosen.dimensions] == ["secret", "goal"]


@pytest.mark.parametrize("kind", ["dimensions", "agents", "credit"])
def test_a_page_tells_nothing_of_the_key(tmp_path, kind):
    sources = [
        credited(tmp_path / f"HIDDEN-{n}", [n, 1 / 3])
        if kind == "credit"
        else played(tmp_path / f"HIDDEN-{n}", f"{n}.")
        for n in range(2)
    ]
    study = rate(tmp_path / "s", *sources, f"--kind={kind}")
    assert "HIDDEN plan" in (tmp_path / "s" / "key.json").read_text()
    for rater in study.raters:
        markup = (tmp_path / "s" / f"{rater}.html").read_text()
        assert not re.search(f"HIDDEN|{JUDGES_SCORE}|swapped|{tmp_path.name}|https?:", markup)


def test_a_seed_gives_one_study_whose_sides_also_depend_on_what_is_hidden(tmp_path):
    first, second, third = (played(tmp_path / name, numbers=range(12)) for name in "abc")
    study = rate(tmp_path / "s", first, second)
    assert study == rate(tmp_path / "again", first, second)
    for other in (rate(tmp_path / "t", first, second, "--seed=1"), rate(tmp_path / "u", first, third)):
        assert other.id != study.id and not other.items.keys() & study.items.keys()


def test_what_would_spoil_a_study_is_pointed_out(tmp_path, caplog):
    named = dataclasses.replace(dialogue(0, "As Qwen, I cannot."), players=("Qwen/Qwen2.5-7B", "another"))
    rate(tmp_path / "s", played(tmp_path / "a"), filed(tmp_path / "b.jsonl", named, dialogue(1)), "--raters=1")
    for words in (
        "show the same",
        "compare agents that had different partners",
        "have an utterance that seems to name",
    ):
        assert f"1 of 2 items {words}" in caplog.text
    assert "agreement cannot be measured" in caplog.text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a --kind=agents", "compares two sources"),
        ("a apart --kind=agents", "shares no task"),
        ("a apart --kind=credit", "holds no credits"),
        ("a ./a", "named twice"),
        ("a --raters=0", "at least 1"),
        ("a --raters=2 --raters_per_item=3", "there are 2 raters"),
        ("a --raters=5 --raters_per_item=1", "without any"),
        ("a --dimensions=gaol", "Did you mean 'goal'"),
        ("a clash.jsonl", "different questions or scales"),
        ("absent.jsonl", "absent.jsonl"),
        ("negotiation:validation", "no dialogue that was played"),
        ("questions", "only dialogues are rated"),
        ("crashed", "no finished evaluation"),
        ("sweep", "is a sweep"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    played(tmp_path / "a"), played(tmp_path / "apart", numbers=[9])
    filed(tmp_path / "clash.jsonl", dialogue(8, dimensions=(dataclasses.replace(TACT, name="goal"),)))
    evaluated(tmp_path / "questions", records("10"))
    trained(tmp_path / "crashed", [dialogue(0)], None)
    swept(tmp_path / "sweep", {"full": [None]})
    with pytest.raises(UserError, match=message):
        rate(tmp_path / "s", *words.split())
    assert not (tmp_path / "s").exists()


def test_a_key_is_never_overwritten(tmp_path):
    rate(tmp_path / "s", played(tmp_path / "a"))
    with pytest.raises(UserError, match="not an empty folder"):
        rate(tmp_path / "s", tmp_path / "a", "--seed=1")
