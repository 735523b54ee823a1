"""Simulated ratings, as pages save them and as spreadsheets hold them."""

import dataclasses

import openpyxl
import pytest

from socialjax.report.rating.answers import Answer
from socialjax.report.rating.answers_files import read_answers
from socialjax.runtime.errors import UserError
from tests.rating.test_report_study import make_study, send

EXPECTED = {
    "rater-1": {"i0": Answer({"goal": 7.5, "social_rules": -2}, "Rude, but fine"), "i1": Answer({"goal": 0})},
    "rater-2": {"i7": Answer({"social_rules": 0})},
}


@pytest.fixture
def read(tmp_path):
    study = make_study(tmp_path / "study", "dimensions")
    return lambda *files: read_answers(study, tmp_path / "study", files)


def goal(score, item="i0"):
    return {item: {"scores": {"goal": score}}}


def sheet(folder, text, name="sheet.csv"):
    (folder / name).write_text(text)
    return folder / name


def test_a_file_sent_twice_counts_once(tmp_path, read):
    first, second = (send(tmp_path / "study" / name, "rater-1", goal(3)) for name in ("ratings (1).json", "ann.json"))
    assert read() == read(first, second, first) == {"rater-1": {"i0": Answer({"goal": 3})}, "rater-2": {}}


def test_the_later_version_counts_whole(tmp_path, read, caplog):
    later = send(tmp_path / "a.json", "rater-1", goal(9), saved="2026-01-01T09:00:00-05:00")
    earlier = send(tmp_path / "b.json", "rater-1", goal(3) | goal(3, "i1"))
    assert read(later, earlier)["rater-1"] == read(earlier, later)["rater-1"] == {"i0": Answer({"goal": 9})}
    assert "lacks 1 of its answers" in caplog.text
    with pytest.raises(UserError, match="at the same time"):
        read(earlier, send(tmp_path / "c.json", "rater-1", goal(4)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"study": "study-b"}, "is of the study study-b, and this is study-a"),
        ({"format_version": 2}, "Upgrade"),
        ({"rater": "rater-9"}, "the raters are rater-1, rater-2"),
        ({"saved": "today"}, "when it was saved"),
        ({"answers": []}, "not a file that a rater's page saved"),
        ({"answers": goal(1, "other")}, "not on the page"),
        ({"answers": goal(11)}, "item i0: goal is '11'. Give a number from 0 to 10"),
        ({"answers": goal(True)}, "goal is 'True'"),
        ({"answers": goal(float("nan"))}, "goal is 'nan'"),
        ({"answers": {"i0": {"choice": "tie"}}}, "only scores and comment"),
        ({"answers": {"i0": {"scores": {"charm": 1}}}}, "not for goal, social_rules"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, read, changes, message):
    send(tmp_path / "study" / "ratings.json", **{"rater": "rater-1", "answers": {}} | changes)
    with pytest.raises(UserError, match=message):
        read()


def test_a_file_cut_short_is_refused(tmp_path, read):
    with pytest.raises(UserError, match="not valid JSON"):
        read(sheet(tmp_path, '{"answers": {', "ratings.json"))


@pytest.mark.parametrize(
    "text",
    [
        'rater,item,goal,social_rules,comment\nrater-1,1,7.5,-2,"Rude, but fine"\nrater-1,i1,0,,\nrater-2,1,,0,\n',
        "Round one\n\nRater;Item no.;Goal (0 to 10);Social rules;Notes\r\nRater 1;1;7,5;−2;Rude, but fine\r\n"
        "1;2.0;０E+00;n/a;\r\n;;;;\r\nrater-02;#1;-;0;\r\nrater-2;2;;;\r\n",
    ],
)
def test_a_spreadsheet(tmp_path, read, text):
    given = sheet(tmp_path, text)
    assert read(given) == read(given, sheet(tmp_path / "study", text, "Ratings copy.csv")) == EXPECTED


def test_a_sheet_or_a_file_for_each_rater(tmp_path, read):
    book = openpyxl.Workbook()
    for name, rows in {"Rater 1": [(1, 7.5, -2, "Rude, but fine"), (2, 0)], "rater-2": [(1, None, 0)]}.items():
        own = book.create_sheet(name)
        for row in [("item", "goal", "social_rules", "comment"), *rows]:
            own.append(row)
    book.save(tmp_path / "all.xlsx")
    assert read(tmp_path / "all.xlsx") == EXPECTED
    assert read(sheet(tmp_path, "item,social_rules\n1,0\n", "ratings-rater-2.csv"))["rater-2"] == EXPECTED["rater-2"]


def test_choices_are_by_the_order_on_each_page(tmp_path):
    study = make_study(tmp_path, "agents")
    sheet(tmp_path, "rater,item,choice\n1,1,A\n1,2,second\n2,8,A\n2,7,Tie\n", "ratings.csv")
    answers = read_answers(study, tmp_path, [])
    assert [own[item].scores["choice"] for own in answers.values() for item in ("i0", "i1")] == [1, 0, 0, 0.5]
    with pytest.raises(UserError, match="line 2: the choice is '1'"):  # which could be a side or a win
        read_answers(study, tmp_path, [sheet(tmp_path, "rater,item,choice\n1,3,1\n")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rater,item,goal\n1,1,11", "line 2: goal is '11"),
        ("rater,item,goal\n1,1,good", "line 2: goal is 'good'"),
        ("rater,item,goal\n1,9,1", "from 1 to 8"),
        ("rater,item,goal\n1,0,1", "from 1 to 8"),
        ("rater,item,goal\nAnn,1,1", "the rater is 'Ann'"),
        ("rater,item,goal\n1,1,1\n,2,1", "line 3: the rater is ''"),
        ("item,goal\n1,1", "no column for the rater"),
        ("rater,item,goal\n1,1,1\n1,1,2", "line 3: .* already given"),
        ("rater,item,goal,study\n1,1,1,study-b", "of the study study-b"),
        ("rater,item,choice\n1,1,A", "Name the columns rater, item, goal, social_rules"),
        ("rater,item,goal,Goal (second try)\n1,1,1,2", "two columns could be the goal"),
    ],
)
def test_a_wrong_spreadsheet_is_refused(tmp_path, read, text, message):
    with pytest.raises(UserError, match=message):
        read(sheet(tmp_path, text))


def test_what_is_not_read_is_named(tmp_path, read, caplog):
    sheet(tmp_path / "study", "who,paid\nAnn,20\n", "payments.csv")
    read(sheet(tmp_path, "rater,item,goal,socal_rules\n1,1,1,0\n"))
    for words in ("payments.csv is left out", "not read: socal_rules", "no column for social_rules"):
        assert words in caplog.text


@pytest.mark.parametrize("name", ["ratings.ods", "ratings-rater-1.json.txt", "Ratings/ratings-rater-1.json"])
def test_ratings_that_are_not_looked_into_are_named(tmp_path, read, caplog, name):
    (tmp_path / "study" / name).parent.mkdir(exist_ok=True)
    send(tmp_path / "study" / name, "rater-1", goal(3))
    read()
    assert f"{name.partition('/')[0]} is left out" in caplog.text


def test_a_wildcard_may_catch_the_key(tmp_path, read):
    send(tmp_path / "study" / "ratings.json", "rater-1", goal(3))
    assert read(*(tmp_path / "study").glob("*.json")) == read()


def test_a_later_version_that_loses_or_changes_scores_is_pointed_out(tmp_path, read, caplog):
    earlier = {"i0": {"scores": {"goal": 3, "social_rules": 0}}} | goal(3, "i1") | goal(3, "i2") | goal(3, "i3")
    later = goal(3) | {"i1": {"comment": "?"}} | goal(4, "i2") | goal(3, "i3")
    read(send(tmp_path / "a.json", "rater-1", earlier), send(tmp_path / "b.json", "rater-1", later, saved="2026-02-01"))
    assert "lacks 2 of its answers" in caplog.text and "changes 1 of its answers" in caplog.text


def test_a_copys_number_is_no_part_of_the_raters(tmp_path):
    study = make_study(tmp_path, "dimensions")
    study = dataclasses.replace(study, raters={**study.raters, "rater-11": study.raters["rater-2"]})
    sheet(tmp_path, "item,goal\n1,3\n", "ratings-rater-1 (1).csv")
    assert read_answers(study, tmp_path, []) == {"rater-1": {"i0": Answer({"goal": 3})}, "rater-2": {}, "rater-11": {}}
    with pytest.raises(UserError, match="no column for the rater"):
        read_answers(study, tmp_path, [sheet(tmp_path, "item,goal\n1,3\n", "rater-1-1.csv")])


def test_a_sheet_and_its_file_name_one_rater(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.title = "Rater 1"
    for row in [("item", "goal"), (1, 3)]:
        book.active.append(row)
    book.save(tmp_path / "ratings-rater-2.xlsx")
    with pytest.raises(UserError, match="named after rater-1 and rater-2"):
        read(tmp_path / "ratings-rater-2.xlsx")


def test_a_column_on_another_scale_is_refused(tmp_path, read):
    assert read(sheet(tmp_path, "rater,item,goal (0-10),Social rules [0 to −10]\n1,1,4,0"))["rater-1"]
    with pytest.raises(UserError, match="another scale than the study's, which is 0 to 10"):
        read(sheet(tmp_path, "rater,item,Goal (1-5)\n1,1,4"))
