import csv
import dataclasses
import io
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from matplotlib.image import imread
from scipy import stats

from socialjax.cli.main import main
from socialjax.report import conditions
from socialjax.report.notebook import in_this_process as show
from socialjax.runtime.files import read_json, write_lines
from tests.report.folders import evaluated, records, start, swept, talk, trained


@pytest.fixture
def report(capsys):
    def run(*folders, format="terminal"):
        main(["report", *map(str, folders), f"--format={format}"])
        return capsys.readouterr().out

    return run


@pytest.fixture
def rows(report):
    def run(*folders, measure="accuracy (%)"):
        lines = csv.DictReader(io.StringIO(report(*folders, format="csv")))
        return {line["variant"]: line for line in lines if line["measure"] == measure}

    return run


def figures(row, kind):
    return [float(row[kind + end]) for end in ("", "_low", "_high")]


def test_pairing_by_seed_and_item_finds_what_the_spread_of_seeds_hides(tmp_path, rows, report):
    full = ["1" * right + "0" * (40 - right) for right in (20, 30, 40)]
    table = rows(swept(tmp_path, {"full": full, "less": ["0" * 10 + marks[10:] for marks in full]}, before="0" * 40))
    assert figures(table["full"], "mean")[0] == figures(table["full"], "gain")[0] == 75
    assert figures(table["less"], "mean")[0] == 50 > figures(table["full"], "mean")[1]
    expected = stats.ttest_1samp([-100] * 10 + [0] * 30, 0).confidence_interval()
    assert figures(table["less"], "difference") == pytest.approx([-25, *expected], abs=1e-3)
    assert f"-25.0 [{expected.low:.1f}, {expected.high:.1f}]*" in report(tmp_path)


def test_questions_on_one_story_are_one_cluster(tmp_path, rows):
    before, after = (records(marks, per_story=5) for marks in ("0" * 20, "1" * 10 + "0" * 10))
    table = rows(trained(tmp_path, before, after))
    margin = 28.8675 * stats.t.ppf(0.975, 3)
    assert figures(table["GRPO step 1"], "difference") == pytest.approx([50, 50 - margin, 50 + margin], abs=0.01)
    stored = read_json(tmp_path / "results.json")["scores"]["grpo"]["accuracy"]
    expected = [100 * stored[name] for name in ("mean", "low", "high")]
    assert figures(table["GRPO step 1"], "mean") == pytest.approx(expected, abs=1e-3)


def test_runs_that_did_not_finish_are_shown_and_count_for_nothing(tmp_path, rows, report):
    variants = {"full": ["1111", "1100", "1000"], "some": ["", "1110", None], "none": ["", "", "1111"]}
    swept(tmp_path, variants)
    (tmp_path / "none" / "seed-2" / "results.json").write_text("{")
    table = rows(tmp_path)
    assert (table["some"]["runs"], table["some"]["mean"], table["some"]["difference"]) == ("1", "75", "25")
    assert (table["none"]["runs"], table["none"]["mean"], table["none"]["difference"]) == ("0", "", "")
    for name in ("terminal", "markdown", "latex"):
        text = report(tmp_path, format=name)
        assert "1 of 3" in text and "0 of 3" in text and "n/a" in text and "seed 2 unreadable" in text
        assert "some: seed 0 failed or unfinished after grpo step 1; seed 2 not started" in text


def test_results_from_before_a_run_was_given_more_steps_are_not_its_results(tmp_path, rows):
    trained(tmp_path / "run", records("0000"), records("1111"))
    start(tmp_path / "run", {"method": "made_up", "grpo": {"steps": 2}})
    write_lines(tmp_path / "run" / "evals" / "grpo_2.jsonl", records("11"))
    (row,) = rows(tmp_path / "run", measure="score").values()
    assert not row["mean"] and "unfinished" in row["notes"]


def test_missing_is_not_zero(tmp_path, rows):
    table = rows(evaluated(tmp_path / "a", records("0110")), evaluated(tmp_path / "b", records("1x1x")))
    assert (table["b"]["mean"], table["b"]["difference"]) == ("100", "50")
    assert table["b"]["notes"] == "failed questions, not counted: 2"

    broken = dataclasses.replace(talk(3, 0), failure="the partner raised", scores=())
    (row,) = rows(evaluated(tmp_path / "c", [talk(0, 8), talk(1, None), talk(2, 6), broken]), measure="goal").values()
    assert row["mean"] == "7" and "failed episodes, not counted: 1; episodes that the judge failed on" in row["notes"]

    steps = [{"reward/content": 9}] * 27 + [{"reward/content": value} for value in (0.2, None, 0.4)]
    folders = [
        trained(tmp_path / "with", records("00"), records("11"), steps),
        trained(tmp_path / "without", records("00"), records("11")),
    ]
    assert [row["mean"] for row in rows(*folders, measure="content").values()] == ["0.3", ""]


def test_a_gate_that_an_ablation_overrules_has_no_share(tmp_path, rows):
    folders = [
        trained(tmp_path / name, [talk(0, 1)], [talk(0, 2)], [{"gate/goal": 0.4}], reward={"response": name})
        for name in ("gate", "adherence")
    ]
    assert [row["mean"] for row in rows(*folders, measure="gate to goal (%)").values()] == ["40", ""]


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ([talk(0, 5), talk(1, 9)], ""),
        ([talk(n, 5, judge="mild") for n in (0, 1)], "another judge (mild, not strict)"),
        ([talk(n, 5, partner="cy") for n in (0, 1)], "another partner (cy, not bo)"),
        ([talk(n, 5, scores={"wit": 1}) for n in (0, 1)], "another rubric (goal, wit, not goal)"),
        ([talk(1, 5), talk(2, 5)], "another task list (2 of mine, not 2 of mine; 1 shared)"),
    ],
)
def test_unlike_runs_are_named_in_every_format(other, named, tmp_path, report):
    folders = evaluated(tmp_path / "a", [talk(0, 4), talk(1, 6)]), evaluated(tmp_path / "b", other)
    for name in ("terminal", "markdown", "csv", "latex"):
        text = report(*folders, format=name)
        assert named in text and text.count("another") == (text.count(named) if named else 0)


def test_on_questions_thinking_is_a_condition_and_the_judge_of_an_analysis_is_not(tmp_path, rows):
    flags = {"a": {"thinking": False}, "b": {"thinking": False, "judge.model": "j"}, "c": {"thinking": True}}
    table = rows(*(evaluated(tmp_path / name, records("10"), **own) for name, own in flags.items()))
    assert [row["notes"] for row in table.values()] == ["", "", "another thinking mode (on, not off)"]


def test_a_fixed_model_pairs_with_every_seed_of_a_sweep_on_the_items_they_share(tmp_path, rows):
    sweep, outside = swept(tmp_path / "s", {"full": ["1111", "1000"]}), evaluated(tmp_path / "e", records("-0001"))
    assert rows(sweep, outside)["e"]["difference"] == "-50"
    assert rows(outside, sweep)["s/full"]["difference"] == "50"


def test_questions_and_dialogues_have_no_difference(tmp_path, rows):
    table = rows(evaluated(tmp_path / "a/run", records("10")), evaluated(tmp_path / "b/run", [talk(0, 5)]))
    assert not table["b/run"]["mean"] and not table["b/run"]["difference"] and "0 shared" in table["b/run"]["notes"]


NAMES = (
    "=cmd|' /C calc'!A0",
    "+1",
    " -1",
    "@x;=y",
    "a_b 5% & $x$ #1 {~^} \\input",
    "[1] *a* _b_ <i>c</i> `d`\n\x1b[2J",
)


@pytest.fixture
def hostile(tmp_path):
    """The names stand as categories, and two of them as folders."""
    return [evaluated(tmp_path / name, records(marks, NAMES)) for name, marks in (("=cmd", "1" * 6), ("[_%&", "0" * 6))]


def test_no_cell_of_a_csv_is_a_formula_and_numbers_stay_numbers(hostile, report):
    text = report(*hostile, format="csv")
    lines = list(csv.DictReader(io.StringIO(text)))
    assert lines[0]["variant"] == "'=cmd" and "'=cmd|' /C calc'!A0 (%)" in [line["measure"] for line in lines]
    assert "-100" in [line["difference"] for line in lines]
    for delimiter in ",;":
        cells = {cell.strip() for line in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in line}
        assert all(re.fullmatch(r"-[\d.]+", cell) for cell in cells if cell.startswith(("=", "+", "-", "@")))


def test_markdown_and_the_terminal_show_names_as_they_are(hostile, report):
    tokens = MarkdownIt("commonmark").enable("table").parse(report(*hostile, format="markdown"))
    cells = [after.children for token, after in zip(tokens, tokens[1:], strict=False) if token.type == "th_open"]
    assert {child.type for cell in cells for child in cell} == {"text"}
    shown = {name.replace("\n\x1b", r" \x1b").strip() for name in NAMES}
    assert shown <= {cell[0].content for cell in cells if cell}
    text = report(*hostile)
    assert "\x1b" not in text and all(name in text for name in shown)


def test_latex_escapes_its_special_characters(hostile, report):
    text = report(*hostile, format="latex")
    assert "\n" + r"{[}\_\%\& & $0.0$" in text
    assert r"a\_b 5\% \& \$x\$ \#1 \{\textasciitilde{}\textasciicircum{}\} \textbackslash{}input" in text


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_compiles(hostile, report, tmp_path):
    body = report(*hostile, evaluated(tmp_path / "unlike", records("1")), format="latex")
    document = f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_to_writes_the_page_every_format_and_the_plot(tmp_path, report):
    sweep = swept(tmp_path / "s", {"full": ["1110", "1100"], r"$\nonsense{$": ["1000", "1100"], "none": ["", None]})
    report(sweep, f"--to={tmp_path / 'paper'}")
    for name, suffix in {"terminal": "txt", "markdown": "md", "csv": "csv", "latex": "tex"}.items():
        assert (tmp_path / "paper" / f"table.{suffix}").read_text() == report(sweep, format=name)
    assert "62.5" in (tmp_path / "paper" / "report.html").read_text()
    assert imread(tmp_path / "paper" / "comparison.png")[..., :3].min() < 0.5


def test_mistakes_are_refused(tmp_path, capsys):
    run = evaluated(tmp_path / "run", records("1"))
    for folders, message in [
        ([tmp_path], "neither a run"),
        ([tmp_path / "no"], "neither a run"),
        ([run, run], "twice"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            main(["report", *map(str, folders)])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["table.tex", "table.csv", "report.html", "comparison.png"])
def test_a_users_file_is_never_replaced_and_a_reports_own_is(tmp_path, report, capsys, monkeypatch, name):
    monkeypatch.setattr("socialjax.report.figure.comparison_png", lambda _: b"Matplotlib")
    first, second = (evaluated(tmp_path / marks, records(marks)) for marks in ("10", "11"))
    paper = tmp_path / "paper"

    def refused():
        (paper / name).write_text("mine")
        before = {path: path.read_bytes() for path in paper.iterdir()}
        with pytest.raises(SystemExit, match="2"):
            report(first, f"--to={paper}")
        assert name in capsys.readouterr().err and {path: path.read_bytes() for path in paper.iterdir()} == before
        (paper / name).unlink()

    paper.mkdir()
    refused()
    report(first, f"--to={paper}")
    (paper / ".socialjax-files.json").unlink()  # as the first release left its reports
    report(second, f"--to={paper}")
    assert "100.0" in (paper / "table.tex").read_text()
    refused()  # after an edit


def test_runs_that_agree_everywhere_get_a_width_and_equal_episodes_no_interval(tmp_path, rows, report):
    table = rows(*(evaluated(tmp_path / name, records("10" * 50)) for name in "ab"))
    assert figures(table["b"], "difference") == pytest.approx([0, -3.62, 3.62], abs=0.01)
    for count in (1, 4):
        folder = evaluated(tmp_path / str(count), [talk(number, 7) for number in range(count)])
        assert "7.00" in (text := report(folder)) and "[" not in text and "nan" not in text


def test_items_that_a_lower_limit_left_out_do_not_count(tmp_path, rows):
    answered = records("1100")
    evaluated(tmp_path / "a", answered[:2])
    write_lines(tmp_path / "a" / "records.jsonl", [*answered[:2], *(one | {"asked": False} for one in answered[2:])])
    row = rows(tmp_path / "a")["a"]
    assert (row["mean"], row["values"], row["notes"]) == ("100", "2", "")


def test_other_questions_under_the_same_ids_are_named_and_not_paired(tmp_path, rows, report):
    others = [record | {"digest": "other"} for record in records("1111")]
    folders = evaluated(tmp_path / "a", records("1000"), "stories"), evaluated(tmp_path / "b", others, "easy-stories")
    row = rows(*folders)["b"]
    assert not row["difference"] and "4 of easy-stories, not 4 of stories; 0 shared" in row["notes"]
    assert "Accuracy on stories and easy-stories" in report(*folders)
    shuffled = evaluated(tmp_path / "c", others, "stories", shuffle_options=True)
    assert rows(folders[0], shuffled)["c"]["difference"] == "75"


def test_two_versions_of_a_reward_are_named_and_not_paired(tmp_path, rows):
    def run(name, digest):
        fields = {"reward": {"custom": "r.py:f"}, "contents": {"reward.custom": f"{digest}::f"}}
        return trained(tmp_path / name, records("00"), records("11"), [{"reward/custom": 1}], **fields)

    table = rows(run("a", "first"), run("b", "first"), run("c", "edited"), measure="custom")
    assert [row["difference"] for row in table.values()] == ["", "0", ""]
    assert not table["b"]["notes"] and "another custom reward (f #" in table["c"]["notes"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"protocol": "default", "instruction": None}, ""),
        ({"protocol": "authors"}, "another protocol (authors, not default)"),
        ({"instruction": "Guess."}, "another instruction ('Guess.', not "),
        ({"url": "http://127.0.0.1:2/v1?key=SECRET"}, "another server for m (http://127.0.0.1:2/v1, not"),
        ({"contents": {"model": "second::"}}, "another version of m"),
    ],
)
def test_how_the_questions_were_asked_and_of_whom_is_named(tmp_path, rows, flags, named):
    first = {"url": "http://127.0.0.1:1/v1", "contents": {"model": "first::"}}
    folders = evaluated(tmp_path / "a", records("10"), **first), evaluated(tmp_path / "b", records("10"), **flags)
    notes = rows(*folders)["b"]["notes"]
    assert named in notes and bool(notes) == bool(named)
    assert "SECRET" not in show(*folders).html


@pytest.mark.parametrize("role", ["", "partner.", "judge."])
def test_one_model_in_several_roles_has_conditions_for_each(role):
    def of(changed, used):
        served = {"model": "m", "url": "http://127.0.0.1:1/v1"}
        fields = {prefix + name: served[name] for prefix in ("", "partner.", "judge.") for name in served}
        return conditions.of_run(fields | changed, {"servers": {role.strip(".") or "model": used}}, {}, None)

    first = of({}, {"answered_as": ["m-may"]})
    for changed in ({f"{role}url": "http://127.0.0.1:2/v1"}, {f"{role}extra": '{"reasoning_effort": "low"}'}):
        assert of(changed, {"answered_as": ["m-may"]}) != first
    assert of({}, {"answered_as": ["m-june"]}) != first


def test_the_positions_chosen_stand_beside_the_right_ones(tmp_path, rows, report):
    folder = evaluated(tmp_path / "a", records("1000"))
    assert [rows(folder, measure=f"{letter} (%)")["a"]["mean"] for letter in "AB"] == ["25", "75"]
    assert "the right answers lie at A 100.0, B 0.0" in report(folder)


def test_an_open_question_has_no_position_and_the_page_shows_its_answer(tmp_path, rows):
    choice, record = records("10")
    record |= {"options": 0, "gold": ["bag", "the sack"], "choice": [], "answer": "<b>box"}
    folder = evaluated(tmp_path / "a", [choice, record])
    assert rows(folder, measure="A (%)")["a"]["values"] == "1"
    assert rows(folder, measure="accuracy on open questions (%)")["a"]["mean"] == "0"
    assert r'{"right":false,"answer":"\u003cb\u003ebox","gold":"bag or the sack"}' in show(folder).html
