"""Questions without options, in the layouts of ToMi, ExploreToM and verl. The stories are made up here."""

import argparse
import json

import pandas
import pytest

from socialjax.cli import data as command
from socialjax.envs.questions.sources import fingerprint, load_questions
from socialjax.runtime.errors import UserError

TOMI = """1 Ida entered the den.
2 The fig is in the red_tub.
3 Where is the fig really?\tred_tub\t1
1 Uma entered the hall.
2 The cap is in the blue_bin.
3 Where is the cap?\tblue_bin\t2
4 Uma moved the cap to the red_tub.
5 Where is the cap?\tred_tub\t4
"""


def lines(*records):
    return "\n".join(map(json.dumps, records))


def asked(questions):
    return [(one.story, one.question, one.options, one.answer) for one in questions]


def test_numbered_lines(read, tmp_path):
    second = "Uma entered the hall.\nThe cap is in the blue_bin."
    assert asked(read("test.txt", TOMI.replace("\n", "\r\n").replace("2 The", "2\xa0The"))) == [
        ("Ida entered the den.\nThe fig is in the red_tub.", "Where is the fig really?", (), "red_tub"),
        (second, "Where is the cap?", (), "blue_bin"),
        (f"{second}\nUma moved the cap to the red_tub.", "Where is the cap?", (), "red_tub"),
    ]
    before = fingerprint(str(tmp_path / "test.txt"))
    (tmp_path / "test.trace").write_text("enter_agent_0,reality,true_belief\n" + "a,b,memory,false_belief\n" * 2)
    first, *_, last = read("test.txt", TOMI)
    assert (first.category, last.category, last.meta) == ("reality", "memory", {"story_type": "false_belief"})
    assert fingerprint(str(tmp_path / "test.txt")) != before
    with pytest.raises(UserError, match="test.trace does not have a line for each of the 6"):
        read("test.txt", TOMI * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TOMI + "1 Bo left.", "line 9: no question follows"),
        (TOMI.replace("\tred_tub\t1", ""), "line 1: no question follows"),
        (TOMI.replace("4 Uma moved the cap to the red_tub.\n", ""), "line 7: expected a sentence numbered 4"),
    ],
)
def test_faults_in_numbered_lines(read, text, message):
    with pytest.raises(UserError, match=message):
        read("test.txt", text)


def test_exploretom(read):
    header = "story_structure,infilled_story,question,expected_answer,qprop=params,qprop=nth_order,sprop=global_idx\n"
    rest = "\"(['Ida'], 'fig', 'container_location-True')\",1,0\n"
    text = f"{header}Ida left.,Ida slipped out.,Where is the fig?,red tub,{rest}Bo left.,,Does Bo know?,no,{rest}"
    assert asked(read("a.csv", text)) == [
        ("Ida slipped out.", "Where is the fig?", (), "red tub"),
        ("Bo left.", "Does Bo know?", (), "no"),
    ]
    assert read("a.csv", text, "::story=story_structure")[0].story == "Ida left."


def test_tomi_as_a_table(read):
    text = 'story,question,answer,cands,answerMem,answerReal\nS,Where?,tub,"[""bin"", ""tub""]",bin,tub'
    assert asked(read("a.csv", text)) == [("S", "Where?", ("bin", "tub"), "B")]
    assert asked(read("a.csv", text, "::options=")) == [("S", "Where?", (), "tub")]


def verl(content, truth, **others):
    prompt = [{"role": "user", "content": content}] if isinstance(content, str) else content
    graded = {"style": "rule", "ground_truth": truth}
    return {"data_source": "mine", "prompt": prompt, "ability": "tom", "reward_model": graded, **others}


SYSTEM = {"role": "system", "content": "All see all."}
RENDERED = "<|im_start|>user\nStory: Ida left.\n Question: Where?\n<|im_end|>\n<|im_start|>assistant\n<think>"


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (verl("Ida left. Where is it?", "tub", extra_info={"index": 0}), ("", "Ida left. Where is it?", (), "tub")),
        (verl("How many are left?", "2", answer="3 - 1 #### 2"), ("", "How many are left?", (), "2")),
        (verl("Where?", {"target": ["tub", "red tub"]}), ("", "Where?", (), ("tub", "red tub"))),
        (verl("Where?\nA. bin\nB. tub\nGive a letter.", "B"), ("", "Where?\nGive a letter.", ("bin", "tub"), "B")),
        (verl(RENDERED, "tub"), ("Ida left.", "Where?", (), "tub")),
        (
            verl("Read: Ida left. Where?", "tub", story="Ida left.", question="Where?"),
            ("Ida left.", "Where?", (), "tub"),
        ),
        (verl("Ida left. Where?", "tub", question="Where?"), ("", "Ida left. Where?", (), "tub")),
        (
            verl([SYSTEM, {"role": "user", "content": "Story: Ida left.\nQuestion: Where?"}], "tub"),
            ("All see all.\n\nIda left.", "Where?", (), "tub"),
        ),
    ],
)
def test_verl(tmp_path, record, expected):
    frame = pandas.DataFrame([record])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    pandas.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "a.csv", index=False)
    pandas.json_normalize([record]).to_csv(tmp_path / "flat.csv", index=False)
    for path in tmp_path.iterdir():
        assert asked(load_questions(str(path))) == [expected], path


def test_verl_among_other_rows(read):
    text = lines({"story": "S", "question": "Q", "answer": None, "label": "bin"}, verl("Where?", "tub"))
    assert asked(read("a.jsonl", text)) == [("S", "Q", (), "bin"), ("", "Where?", (), "tub")]


def test_a_hint_may_reach_into_a_cell(read):
    record = verl("Be brief. Ida left. Where?", "tub", extra_info={"story": "Ida left.", "question": "Where?"})
    found = read("a.jsonl", lines(record), "::story=extra_info.story,question=extra_info.question")
    assert asked(found) == [("Ida left.", "Where?", (), "tub")]


ANSWERS = [
    ("the tub", "the tub"),
    (["tub", "red tub", "tub"], ("tub", "red tub")),
    ("['tub', 'red tub']", ("tub", "red tub")),
    ("tub | red tub", ("tub", "red tub")),
    ({"text": ["tub"], "answer_start": [4]}, ("tub",)),
    (False, ("no", "false")),
    (12.0, "12"),
    ("[1, 2]", "[1, 2]"),
    ("P(a|b)", "P(a|b)"),
    ("A. Smith", "A. Smith"),
    ("B", "B"),
]


def test_accepted_answers_are_printed_so_that_they_read_back(read, tmp_path, capsysbinary):
    question = "Given (1) that Ida left and (2) that Bo stayed, what is it?"
    found = read("a.jsonl", lines(*({"story": "S", "question": question, "answer": one} for one, _ in ANSWERS)))
    assert asked(found) == [("S", question, (), answer) for _, answer in ANSWERS]

    read("b.csv", "story,question,answer\nS,Which group? (A) common (B) rare,B", "::options=")
    for source in (f"{tmp_path}/a.jsonl", f"{tmp_path}/b.csv::options="):
        command.run(argparse.Namespace(source=source, limit=None))
        assert read("printed.jsonl", capsysbinary.readouterr().out) == load_questions(source)


@pytest.mark.parametrize(
    "text",
    [
        "story,question,answer\nS,Q,B",
        "story,question,picks,answer\nS,Q,x or y,(b)",
        'story,question,answer\nS,Q,"A, C"',
        "story,question,answer\nS,Q,B. The box",
        "story,question,answer\nS,Q,Ｂ",
        "story,question,optoins,answer\nS,Q,x|y,y",
        "story,question,alternatives,answer\nS,Q,\"['x', 'y']\",1",
        "story,question,first,second,answer\nS,Q,x,y,0\nS,Q,x,y,1",
        "story,question,label\nS,Q,1",
        "story,question,answers,right\nS,Q,\"['x', 'y']\",1",
        "story,question,options,answer\nS,Q,x|y,A\nS,Q,x|y,A\nS,Q,,B",
        "story,question,options,answer\nS,Q,x|y,0\nS,Q,,1",
        "story,question,options,answer\nS,Q,x|y,A\nS,Q,[],B",
        "story,question,choices,answer\nS,Q,[],B",
    ],
)
def test_options_that_were_missed_do_not_make_a_question_open(read, text):
    with pytest.raises(UserError, match=r"line \d: no options were found.*::options=COLUMN"):
        read("a.csv", text)


def test_a_file_may_have_both_kinds(read):
    text = "story,question,A,B,answer\nS,Q,x,y,B\nS,Where?,,,tub\nS,How many?,,,2"
    assert [(one.is_open, one.answer) for one in read("a.csv", text)] == [(False, "B"), (True, "tub"), (True, "2")]
