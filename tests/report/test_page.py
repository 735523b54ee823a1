import dataclasses
import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialjax.cli.main import main
from socialjax.data import stories
from socialjax.data.episodes import Dimension
from socialjax.report import curves, explorer, page
from socialjax.report.comparison import compare
from socialjax.report.notebook import in_this_process as show
from socialjax.report.spans import spans
from socialjax.runtime.files import read_lines, write_lines
from tests.hosts.bucket import StandIn
from tests.mock_server import MockServer
from tests.report.folders import SCRIPT, evaluated, records, sample, swept, talk, talkative, trained


def held(markup):
    """The views that a page holds, by name."""
    views = json.loads(re.search(r'<script type="application/json">(.*?)</script>', markup, re.S)[1])
    return {view["name"]: view for view in views}


def test_the_page_needs_no_other_file_and_escapes_what_it_shows(tmp_path):
    page.write_report(talkative(tmp_path, SCRIPT))
    markup = (tmp_path / "report.html").read_text()
    assert not re.search(r"<(img|link|iframe)\b|url\(|@import|<script src", markup) and markup.count("<script") == 2
    said, _ = held(markup)["credit"]["cards"][0]["entries"][0]["turns"]
    assert said["text"] == [["", SCRIPT]] and (said["numbers"]["value"], said["margins"]["value"]) == (1.5, 0.98)


@pytest.mark.parametrize("stored", [{}, {"credit_stderr": 0.69 * 10 / 0.63}])
def test_noise_that_is_stretched_to_full_credit_shows_its_margin_on_that_scale(tmp_path, stored):
    rows = [
        {"turn": turn, "text": "Hi.", "value": value, "stderr": 0.69, "credit": credit} | stored
        for turn, value, credit in ((0, 0.48, 10), (2, -0.15, 0))
    ]
    write_lines(talkative(tmp_path, "Hi.") / "credits.jsonl", [{"episode": "s0/seat0", "seat": 0, "utterances": rows}])
    turns = held(show(tmp_path)._repr_html_())["credit"]["cards"][0]["entries"][0]["turns"]
    assert [round(turn["margins"]["credit"], 1) for turn in turns] == [21.5, 21.5]


def test_plans_without_prompts_or_terms_still_stand_with_their_responses(tmp_path):
    trained(tmp_path, [talk(0, 1)], [talk(0, 2)])
    lines = [sample(id_, id_, 1) for id_ in ("c", "c", "c/plan0", "c/plan1", "d", "d")]
    write_lines(tmp_path / "rollouts" / "000001.jsonl", lines)
    planned, flat = held(show(tmp_path)._repr_html_())["samples"]["cards"]
    assert [plan["entries"][0]["text"] for plan in planned["entries"]] == [[["", "c/plan0"]], [["", "c/plan1"]]]
    assert len(flat["entries"]) == 2


@pytest.mark.parametrize(("room", "steps"), [(12_000, 10), (3_000, 6)])
def test_a_page_keeps_within_its_room_and_says_what_it_leaves_out(tmp_path, room, steps):
    talks = [talk(number, 5) for number in range(100)]
    trained(tmp_path, talks, talks)
    for step in range(1, 11):
        lines = [
            line
            for group, rewards in enumerate([(1, 1), (0, 1), (1, 0), (1, 1)])
            for line in (
                sample(f"q{group}", "a" * 99, rewards[0], outcome=0, prompt="?"),
                sample(f"q{group}", "b", rewards[1], outcome=1),
            )
        ]
        write_lines(tmp_path / "rollouts" / f"{step:06d}.jsonl", lines)
    samples, tests = explorer.views(compare([tmp_path]), room)
    assert explorer.size([*samples.cards, *tests.cards]) <= room
    firsts = {card["step"]: card["title"] for card in reversed(samples.cards)}
    assert (
        len(firsts) == steps and {1, 10} <= firsts.keys() and set(firsts.values()) == {"q2"}
    )  # where wrong beats right
    assert f"{len(samples.cards)} of {4 * steps} groups" in samples.held[1]
    assert ("all steps" if steps == 10 else f"{steps} of 10 steps") in samples.held[0]
    assert f"The other {100 - len(tests.cards)} are only in warm_start.jsonl, grpo_1.jsonl" in tests.held[0]


def test_rows_stand_side_by_side_only_on_the_same_task(tmp_path):
    other = dataclasses.replace(talk(1, 9), scenario=dataclasses.replace(talk(1, 9).scenario, situation="Elsewhere."))
    folders = evaluated(tmp_path / "a", [talk(0, 2), talk(1, 3)]), evaluated(tmp_path / "b", [talk(0, 7), other])
    cards = held(show(*folders)._repr_html_())["tests"]["cards"]
    assert sorted([entry["title"] for entry in card["entries"]] for card in cards) == [["a"], ["a", "b"], ["b"]]
    assert cards[0]["numbers"] == {"change in goal": 5} and len({card["key"] for card in cards}) == 3


def test_dialogues_are_shown_beside_questions_whose_wording_is_stored(tmp_path):
    folders = evaluated(tmp_path / "a", records("01")), evaluated(tmp_path / "b", [talk(0, 7)])
    write_lines(tmp_path / "a" / "examples.jsonl", [{"id": "q0", "text": "Where?"}])
    assert [card["key"] for card in held(show(*folders)._repr_html_())["tests"]["cards"]] == ["q0", "s0/seat0"]


def test_a_method_may_name_its_terms_like_fields_of_ours(tmp_path):
    trained(tmp_path, records("0"), records("1"), prompt={"tag": "thinking"})
    root = sample("q", "A", 1, prompt="?", outcome=1, question=0.5, gold=1)
    write_lines(tmp_path / "rollouts" / "000001.jsonl", [root, sample("q/more", "B", 0) | {"gate/goal": 1}])
    ((entry,),) = (card["entries"] for card in held(show(tmp_path)._repr_html_())["samples"]["cards"])
    assert entry["verdict"]["right"] and entry["numbers"]["gold"] == 1 and len(entry["entries"]) == 1


def test_a_headline_of_two_words_has_its_validation_curve(tmp_path):
    scenario = dataclasses.replace(talk(0, 1).scenario, dimensions=(Dimension("task_done", "Done?", 0, 10),))
    talks = [dataclasses.replace(talk(0, 1), scenario=scenario, scores=({"task_done": 1}, {}))]
    trained(tmp_path, talks, talks, [{"validation/task_done": 3}])
    assert curves.validation(compare([tmp_path]))[0].mean.tolist() == [3]


def test_stages_are_coloured():
    found = spans("<think>Hm. Cues: she left.\n**Goal:** the ball.</think><answer>A</answer>", staged=True)
    coloured = [span for span in found if span.kind not in ("", "tag")]
    assert coloured == [("cues", "Cues: she left.\n"), ("goal", "**Goal:** the ball.")]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "<strategy>", "Cues:", "Goal: ", "\n", ". ", "word", "<"])))
def test_colouring_loses_no_text(pieces):
    assert "".join(span.text for span in spans("".join(pieces), staged=True)) == "".join(pieces)


def test_a_curve_is_the_mean_over_seeds_and_skips_what_is_missing(tmp_path):
    swept(tmp_path, {"full": ["1111", "1111"]})
    for seed, rewards in enumerate([(1, None, 3), (3, None, 7)]):
        trained(tmp_path / "full" / f"seed-{seed}", records("00"), records("11"), [{"reward": x} for x in rewards])
    ((panel,),) = curves.panels(compare([tmp_path])).values()
    assert [values.tolist() for values in panel.curves[0][1:]] == [[1, 3], [2, 5], [1, 3], [3, 7]]


def test_a_fault_in_the_report_only_warns(tmp_path, caplog):
    trained(tmp_path, records("00"), records("11"))
    write_lines(tmp_path / "rollouts" / "000001.jsonl", [{"unexpected": 1}])
    page.write_report(tmp_path)
    assert "No report was written" in caplog.text and not (tmp_path / "report.html").exists()


def test_show_writes_nothing_and_prints_as_the_tables(tmp_path):
    swept(tmp_path, {"full": ["1110"], "less": ["1000"]})
    before = set(tmp_path.rglob("*"))
    shown = show(tmp_path)
    assert "-50.0" in repr(shown) and "-50.0" in shown._repr_html_() and "<svg" in shown._repr_html_()
    assert set(tmp_path.rglob("*")) == before


def test_eval_and_attribute_end_with_a_page_of_their_dialogues(tmp_path):
    played, credited = tmp_path / "played", tmp_path / "credited"
    players = "--model=script:fair --partner.model=script:touchy"
    main(f"eval {players} --data=negotiation:test --limit=2 --workdir={played}".split())
    fields = "--config=savoir:tiny --config.model.name=script:fair --config.credit.method=expected_utility"
    main(f"attribute {fields} --episodes={played / 'episodes.jsonl'} --workdir={credited}".split())
    turns = [turn["text"] for episode in read_lines(played / "episodes.jsonl") for turn in episode["turns"]]
    for folder in (played, credited):
        assert all(turn in str(held((folder / "report.html").read_text())) for turn in turns)
    assert len(held((credited / "report.html").read_text())["credit"]["cards"]) == 4

    other = (
        f"--config.reward.weights.partner_points=1 --episodes={played / 'episodes.jsonl'} --workdir={tmp_path / 'b'}"
    )
    main(f"attribute {fields} {other}".split())
    assert "another utility" in repr(show(credited, tmp_path / "b"))


@pytest.mark.slow
def test_eval_ends_with_a_page_of_its_questions_and_analyses(tmp_path):
    with MockServer("<thinking>Cues: none.</thinking><answer>A</answer>") as server:
        flags = f"--url={server.url} --data=hard-stories:test --limit=4 --workdir={tmp_path} --analyse"
        main(["eval", "--model=m", *flags.split()])
    markup = (tmp_path / "report.html").read_text()
    cards = {card["key"]: card for card in held(markup)["tests"]["cards"]}
    assert all(one.story in cards[one.id]["context"][0][1] for one in stories.load("hard-stories", "test", 4))
    assert markup.count('src="data:image/png') == 2
    assert "Left out: distractors" in markup and "Left out: stages" in markup  # its wording is not the reference's
    assert all(["cues", "Cues: none."] in card["entries"][0]["text"] for card in cards.values())


@pytest.mark.slow
def test_a_bucket_gives_the_same_report_as_a_disk(tmp_path):
    sweep = swept(tmp_path / "s", {"full": ["1110", "1100"], "less": ["1000", None]})
    talkative(sweep / "less" / "seed-1", "Hello.")
    with StandIn() as bucket:
        for path in sweep.rglob("*.json*"):
            bucket.put(str(path.relative_to(tmp_path)), path.read_bytes())
        code = "from socialjax.report.page import write_report; write_report('gs://runs/s')"
        subprocess.run([sys.executable, "-c", code], env=os.environ | bucket.env, check=True)
        bucket.download("s/", tmp_path / "fetched")
    page.write_report(sweep)
    for name in ("report.html", "table.csv", "comparison.png"):
        assert (tmp_path / "fetched" / name).read_bytes() == (sweep / name).read_bytes()
