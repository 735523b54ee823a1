"""Files as people save them give the records of a clean file, or a message that names the row."""

import csv
import datetime
import gzip
import io
import json
import re
import zipfile

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialjax.data.options import parse_options
from socialjax.data.questions import Question
from socialjax.data.tables.text import decode
from socialjax.envs.questions.sources import load_questions
from socialjax.runtime.errors import UserError

QUESTIONS = [
    Question("item-1", 'Zoë says "hush";\nthen leaves.', "Where?", ("None", "NA", "here, or there"), "A"),
    Question("item-2", "Tom’s café is shut.", "Why?", ("rain", "a strike", "a holiday"), "C"),
]
RECORDS = [{"story": q.story, "question": q.question, "options": q.options, "answer": q.answer} for q in QUESTIONS]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
GRID = [["Context", "QUESTION", "answerA", "Option B", "choice_c", "Label"]]
GRID += [[q.story, q.question, *q.options, q.answer] for q in QUESTIONS]
HEADER = "story,question,options,answer\n"


def delimited(grid, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(grid)
    return text.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", JSONL.replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
        ("a.json", pandas.DataFrame(RECORDS).to_json()),
        ("a.jsonl", f"```json\n// exported\n{JSONL}```\n"),
        ("a.csv", f"```csv\n{delimited(GRID)}```"),
        ("a.csv", delimited(GRID)),
        ("a.CSV", delimited([["My questions"], [], GRID[0], GRID[1], [""] * 6, GRID[0], GRID[2]], ";")),
        ("a.txt", delimited(GRID, "\t")),
        ("a.json", json.dumps({"item-1": RECORDS[0], "item-2": RECORDS[1]})),
        ("a.json", json.dumps([RECORDS[0], {}, dict.fromkeys(RECORDS[0]), RECORDS[1]])),
        ("a.csv", delimited([["story", "question", "options.0", "options.1", "options.2", "answer"], *GRID[1:]])),
    ],
    ids=range(12),
)
def test_text_files(read, name, text, encoding):
    assert read(name, text.encode(encoding)) == QUESTIONS


@pytest.mark.parametrize("filler", [0, 20_000])
@pytest.mark.parametrize(
    ("story", "encoding"),
    [
        *((story, "cp1252") for story in ("Tom’s", "Müller", "Größe", "é", "£5 and 3€", "¿Dónde está el niño?")),
        *((story, "utf-8") for story in ("£5 and 3€", "a\x1b[2Jb", "😀 ℵ Привет")),
    ],
)
def test_the_only_sign_of_an_encoding_may_come_late(story, encoding, filler):
    text = HEADER + "Sam is here.,Q,x|y,A\n" * filler + f"{story},Q,x|y,A\n"
    assert decode(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize(
    ("story", "encoding"),
    [
        ("小红和小芳在操场上玩，小红把球放进了盒子里。", "gbk"),
        ("小紅和小芳在操場上玩，小紅把球放進了盒子裡。", "big5"),
        ("太郎は箱にボールを入れて、外へ出ました。", "shift_jis"),
        ("안나는 열쇠를 상자에 넣고 떠난다.", "cp949"),
        ("Анна кладёт ключ в коробку и уходит.", "cp1251"),
        ("Η Άννα βάζει το κλειδί στο κουτί.", "cp1253"),
        ("Łucja wkłada klucz do pudełka i wychodzi.", "cp1250"),
    ],
)
def test_another_encoding_is_named(read, caplog, story, encoding):
    assert read("a.csv", f"{HEADER}{story},Q,x|y,A".encode(encoding))[0].story == story
    assert "a.csv is not UTF-8, and is read as" in caplog.text


def test_workbook_parquet_gzip_and_folder(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Items")
    for cells in [["Title"], [], *GRID]:
        sheet.append(cells)
    book.save(tmp_path / "a.xlsx")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "b.parquet")
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(JSONL.encode()))
    for path in tmp_path.iterdir():
        assert load_questions(str(path)) == QUESTIONS

    sheet.merge_cells("A4:A5")
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "README.md").write_text("not data")
    (tmp_path / "~$a.xlsx").write_text("a lock file")
    questions = load_questions(str(tmp_path))
    assert [q.id for q in questions] == [f"item-{number}" for number in range(1, 7)]
    assert questions[0].story == questions[1].story


def test_what_is_left_out_is_named(tmp_path, caplog):
    (tmp_path / "sorted.csv").write_text(delimited([["My questions", "2024"], GRID[2], GRID[0], GRID[1]]))
    (tmp_path / "old.xls").touch()
    (tmp_path / "README.md").touch()
    assert len(load_questions(str(tmp_path))) == len(load_questions(str(tmp_path))) == 1
    folder, above = caplog.messages
    assert "left out old.xls." in folder and "sorted.csv, line 2 stands above the header" in above


def test_a_broken_link_and_a_short_row_are_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("story,question,answer,A,B,C,category,\nS,Q,A,x,y,z,c\n\nS,Q,A,x,y\n")
    assert [question.options for question in load_questions(str(tmp_path))] == [("x", "y", "z"), ("x", "y")]
    assert len(caplog.messages) == 1 and "a.csv, line 4: 5 cells under 7" in caplog.text
    (tmp_path / "b.csv").symlink_to(tmp_path / "moved.csv")
    with pytest.raises(UserError, match="b.csv cannot be read"):
        load_questions(str(tmp_path))


def workbook(path, *rows):
    book = openpyxl.Workbook()
    for cells in rows:
        book.active.append(cells)
    book.save(path)
    return str(path)


@pytest.mark.parametrize(("cell", "message"), [("=1+1", "a formula without a saved result"), ("#NAME?", "#NAME")])
def test_a_cell_without_a_value_is_refused_where_it_is_used(tmp_path, cell, message):
    source = workbook(tmp_path / "a.xlsx", [*GRID[0], "note"], ["S_x000D_\nT", "Q", "x", "y", "z", "A", cell])
    assert load_questions(source)[0].story == "S\nT"
    workbook(source, GRID[0], ["S", "Q", "x", "y", cell, "A"])
    with pytest.raises(UserError, match=f"row 2: cell E2 holds {message}"):
        load_questions(source)


def test_a_formula_reads_as_its_saved_result(tmp_path, read):
    saved = {
        b'<c r="D2"><f>1+1</f><v/></c>': b'<c r="D2"><f>1+1</f><v>2</v></c>',
        b'<c r="E2"><f>T(1)</f><v/></c>': b'<c r="E2" t="str"><f>T(1)</f><v></v></c>',
    }
    source, calculated = workbook(tmp_path / "a.xlsx", GRID[0], ["S", "Q", "x", "=1+1", "=T(1)", "A"]), io.BytesIO()
    with zipfile.ZipFile(source) as before, zipfile.ZipFile(calculated, "w") as after:
        for name in before.namelist():
            part = re.sub(rb"<v ?/>|<v></v>", b"<v/>", before.read(name))
            after.writestr(name, re.sub(b"|".join(map(re.escape, saved)), lambda found: saved[found[0]], part))
    assert read("b.xlsx", calculated.getvalue())[0].options == ("x", "2")


def test_a_workbooks_cells_read_as_they_are_shown(tmp_path):
    shown = {
        "50%": (0.5, "0%"),
        "7%": (7, '0"%"'),
        "$5.50": (5.5, '"$"#,##0.00'),
        "3 €": (3, "#,##0 [$€-407]"),
        "4": (4, "[$-409]0"),
        "2024-05-01": (datetime.date(2024, 5, 1), "yyyy-mm-dd"),
        "19:30": (datetime.time(19, 30), "h:mm"),
    }
    book = openpyxl.Workbook()
    book.active.append(["story", "question", "answer", *"ABCDEFG"])
    book.active.append(["S", "Q", "50%"])
    for column, (value, style) in enumerate(shown.values(), 4):
        book.active.cell(2, column, value).number_format = style
    book.active["XFD1048576"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    assert load_questions(str(tmp_path / "a.xlsx")) == [Question("item-1", "S", "Q", tuple(shown), "A")]


@pytest.mark.parametrize(
    "value",
    [
        ["A. x, y", "B: z", None, float("nan")],
        {"B": "z", "A": "x, y"},
        {"text": ["z", "x, y"], "label": ["B", "A"]},
        [{"label": "1", "text": "x, y"}, {"label": "2", "text": "z"}],
        [{"key": "B", "text": "z"}, {"key": "A", "text": "x, y"}],
        [{"id": "k7", "text": "x, y"}, {"id": "k3", "text": "z"}],
        '["x, y", "z"]',
        "['x, y', 'z']",
        "['x, y'\n 'z']",
        "{'text': array(['x, y', 'z'], dtype=object), 'label': array(['A', 'B'], dtype='<U1')}",
        "['x, y', 'z', nan]",
        "B. z\nA. x, y",
        "1. x, y 2. z",
        "1) x, y\n2) z",
        "A. x, y, B. z",
        "(a) x, y (b) z",
        "A) x, y\nB) z",
        "A - x, y B - z",
        "('x, y', 'z')",
        [("A", "x, y"), ("B", "z")],
        "x, y | z",
        "x, y; z",
    ],
)
def test_option_forms(value):
    assert parse_options(value) == ("x, y", "z")


@pytest.mark.parametrize(
    "options", [("1.5", "2.5"), ("1:30", "2:30"), ("1 - 3", "2 - 4"), ("A. Smith", "J. Doe"), ("[a]", "[b]")]
)
def test_what_only_looks_like_a_label_stays(options):
    assert parse_options(list(options)) == options


def test_an_answer_may_repeat_a_numbered_option(read):
    assert read("a.csv", HEADER + "S,Q,1. x 2. y,2. y")[0].answer == "B"
    with pytest.raises(UserError, match="does not name"):
        read("a.csv", HEADER + "S,Q,1. x 2. y,1. y")


@pytest.mark.parametrize("name", ["optoin_c", "Option C (if any)", "C", "notes", "answers", "source_c"])
def test_a_column_that_may_be_an_option_is_named(read, caplog, name):
    assert read("a.csv", f"story,question,option_a,option_b,{name},answer\nS,Q,x,y,z,A")[0].options == ("x", "y")
    assert (repr(name) in caplog.text) == (name not in ("notes", "answers", "source_c"))


def test_numbered_options_say_where_counting_starts(read):
    text = HEADER + "S,Q,1. x 2. y 3. z,1\nS,Q,1. x 2. y 3. z,2"
    assert [question.answer for question in read("a.csv", text)] == ["A", "B"]


@pytest.mark.parametrize(
    ("answers", "hints", "expected"),
    [
        (["b", "(C)", "A. red", "Option B"], "", ["B", "C", "A", "B"]),
        (["Green.", "blue"], "", ["B", "C"]),
        ([0, 1], "", ["A", "B"]),
        (["0.000e+00", "２"], "", ["A", "C"]),
        (["1", 3.0], "", ["A", "C"]),
        (["choice1", "Option 3"], "", ["A", "C"]),
        ([[0, 1, 0], [True, False, True]], "", ["B", ("A", "C")]),
        ([1, 2], "::answer_as=0-based", ["B", "C"]),
        (["A", "blue", 3, 1], "", ["A", "C", "C", "A"]),
        ([["C", "A"], "A, B", "BC", ["B"]], "", [("A", "C"), ("A", "B"), ("B", "C"), ("B",)]),
    ],
)
def test_answer_forms(read, answers, hints, expected):
    rows = [{"story": "S", "question": "Q", "options": ["red", "green", "blue"], "answer": a} for a in answers]
    assert [question.answer for question in read("a.json", json.dumps(rows), hints)] == expected


def test_named_columns_and_extras(read):
    text = "id,text,ask,options,answer,key,note\n1,S,Q,x|y,unused,B,hi\n"
    (question,) = read("a.csv", text, "::story=text,question=ask,answer=key,id=")
    assert question == Question("item-1", "S", "Q", ("x", "y"), "B", meta={"id": "1", "answer": "unused", "note": "hi"})


@pytest.mark.parametrize("stories", [['"Hi," she said.'], ['"Hi, she said.', "S", 'He is 6"']])
def test_unquoted_tsv_keeps_its_quotes(read, stories):
    text = HEADER.replace(",", "\t") + "".join(f"{story}\tQ\tx|y\tA\n" for story in stories)
    assert [question.story for question in read("a.tsv", text)] == stories


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", HEADER + "S,Q,x|y|z,1\nS,Q,x|y|z,2", "line 2: .*answer_as=0-based.*answer_as=1-based"),
        ("a.csv", HEADER + "S,Q,x|y,0\nS,Q,x|y,2", "line 2 counts its answer from 0, but line 3 from 1"),
        ("a.csv", HEADER + "S,Q,3|2|1,3", "line 2: .*answer_as=text"),
        ("a.csv", HEADER + '"S\nS",Q,x|y,A\nS,Q,x|y,C', "line 4: the answer 'C'"),
        ("a.csv", HEADER + "S,Q,x|x,x", "line 2: the answer 'x'"),
        ("a.csv", HEADER + "S,Q,x|y,", "line 2: the answer is empty"),
        ("a.csv", HEADER + 'S,Q,x|y,"[0, 1]"', "line 2: the answer '.0, 1.'"),
        ("a.csv", HEADER + "S,Q,A. x B. y D. z,A", "line 2: the options skip the label C"),
        ("a.csv", HEADER + "S,Q,A. x B. C. z,A", "line 2: option B. is empty"),
        ("a.csv", HEADER + "S,Q,['x; y' 'z,A", "line 2: .*cannot be read as one"),
        ("a.csv", HEADER + "S\0,Q,x|y,A", "line 2: a NUL"),
        ("a.jsonl", JSONL + '{"story": "\\ud83d"}', "line 3: .*half of a character"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-20], "cannot be read"),
        ("a.jsonl.gz", gzip.compress(b"")[:10] + b"\xff" * 20, "cannot be read"),
        ("a.parquet", "version https://git-lfs", "git lfs pull"),
        ("a.csv", HEADER + "S,Q,x||y,A", "line 2: option B is empty"),
        ("a.csv", HEADER + 'S,Q,"x, y",A', "line 2: needs 2 to 26 options"),
        ("a.csv", HEADER + "S,Q,x|y,A\n,Q,x|y,A", "line 3: there is no story"),
        ("a.csv", HEADER + "S, and more,Q,x|y,A", "line 2: 5 cells under 4"),
        ("a.csv", HEADER + '"S,Q,x|y,A\nS,Q,x|y,A', "line 2: unbalanced quotes"),
        ("a.csv", "id," + HEADER + "1,S,Q,x|y,A\n1,S,Q,x|y,A", "line 3: the id '1' is already used at .*line 2"),
        ("a.csv", "text,question,options,answer\nS,Q,x|y,A", "::story=COLUMN"),
        ("a.csv", "story,question,options,label,gold\nS,Q,x|y,A,B", "both 'label' and 'gold'"),
        ("a.csv", "story,question,option_b,option_c,answer\nS,Q,x,y,B", "skip or repeat"),
        ("a.csv", "S,Q,x|y,A", "no header row"),
        ("a.csv", HEADER, "no questions"),
        ("a.csv", (HEADER + "Tom’s café,Q,x|y,A\n").encode() + b"\xe5\xb0", "line 3: not UTF-8"),
        ("a.csv", (HEADER + "小红把球放进了盒子里。,Q,x|y,A\n").encode() + b"Jos\xe9,Q,x|y,A", "line 3: not UTF-8"),
        ("a.jsonl", JSONL + '{"story": "S', "line 3: not valid JSON"),
        ("a.jsonl", JSONL + "7", "line 3: not a record"),
        ("a.jsonl", '{"answer": "A", "answer": "B"}', "'answer' has two values"),
        ("a.jsonl", "", "is empty"),
        ("a.xlsx", b"PK\x03\x04 cut short", "not an xlsx"),
        ("a.parquet", b"PAR1 cut short", "damaged Parquet"),
    ],
)
def test_faults_name_the_place(read, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(name, content)


def test_limits(read, monkeypatch):
    def nested(depth):
        return json.dumps(RECORDS[0])[:-1] + ', "extra": ' + "[" * depth + "]" * depth + "}"

    assert read("a.jsonl", nested(32)) and read("a.csv", HEADER + "S" * 999_000 + ",Q,x|y,A")
    for depth in (33, 100_000):
        with pytest.raises(UserError, match="line 1: .*more than 32 deep"):
            read("a.jsonl", nested(depth))
    for depth in (100, 100_000):
        with pytest.raises(UserError, match="line 2: "):
            read("a.csv", HEADER + "S,Q," + "[" * depth + "]" * depth + ",A")
    with pytest.raises(UserError, match="line 2: .*more than 1,000,000 characters"):
        read("a.csv", HEADER + "S" * 1_000_000 + ",Q,x|y,A")
    monkeypatch.setattr("socialjax.data.rows.MAX_FILE_BYTES", 1000)
    packed = pandas.DataFrame({"story": [" " * 2000]}).to_parquet(write_statistics=False, store_schema=False)
    for content in (b" " * 1001, gzip.compress(b" " * 1001), packed):
        with pytest.raises(UserError, match="more than 1,000 bytes"):
            read("a.csv", content)


TEXT = st.text(st.sampled_from('abAB12 ,;|"\t\né小\u2028['), min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(TEXT, TEXT, st.tuples(TEXT, TEXT), st.sampled_from("AB")), min_size=1, max_size=3))
def test_any_record_survives_being_written(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written"
    questions = [Question(f"item-{number}", *row) for number, row in enumerate(rows, 1)]
    grid = [
        ["story", "question", "A", "B", "answer"],
        *([q.story, q.question, *q.options, q.answer] for q in questions),
    ]
    lines = "\n".join(json.dumps(question.to_json(), ensure_ascii=False) for question in questions)
    for text in (lines, *(delimited(grid, delimiter) for delimiter in ",;\t")):
        path.write_bytes(text.encode())
        assert load_questions(str(path)) == questions


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from([JSONL, delimited(GRID)]), st.integers(0, 250), st.integers(0, 9), st.binary(max_size=3))
def test_damage_never_crashes(tmp_path_factory, text, start, length, insert):
    path, data = tmp_path_factory.getbasetemp() / "damaged", text.encode()
    path.write_bytes(data[:start] + insert + data[start + length :])
    try:
        load_questions(str(path))
    except UserError as error:
        assert "damaged" in str(error)


CELL = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, float("nan"), "", "A", "x", "x|y", "A. x B. y", "1. x", "[", "[1]", "{}"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["A", "B", "1", "text", "label"]), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.dictionaries(st.sampled_from(["story", "options", "answer", "meta", "id"]), CELL, min_size=1, max_size=2))
def test_any_cell_gives_a_sound_question_or_names_its_line(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.jsonl"
    path.write_text(JSONL + json.dumps(RECORDS[0] | cells))
    try:
        question = load_questions(str(path))[-1]
    except UserError as error:
        assert "cells.jsonl, line 3" in str(error)
    else:
        assert all(question.options) and question.gold and all(question.gold)
        assert question.is_open or question.gold <= set("ABC"[: len(question.options)])


@pytest.mark.parametrize("write", [json.dumps, lambda stories: "\n".join(map(json.dumps, stories))])
@pytest.mark.parametrize("count", [1, 2])
def test_questions_under_their_story(read, write, count):
    asked = [{name: value for name, value in record.items() if name != "story"} for record in RECORDS]
    stories = [{"Context": record["story"], "questions": [one]} for record, one in zip(RECORDS, asked, strict=True)]
    assert read("q.json", write(stories[:count])) == QUESTIONS[:count]
