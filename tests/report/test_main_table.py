"""A paper's main table, from folders written by hand and from `eval` against a scripted server."""

import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import socialjax
from socialjax.cli.main import main
from socialjax.report.notebook import in_this_process as show
from socialjax.runtime.table_folder import TableFolder, TableRow
from tests.mock_server import MockServer, Response, prompt_of
from tests.report.folders import SCRIPT, evaluated, records, swept, talk


def table(folder, rows, **flags):
    """`rows` give each benchmark's marks or episodes, in a tuple for seeds. `flags` are by row."""
    columns = {name: (name,) for own in rows.values() for name in own}
    seeds = {
        name: max((range(len(x)) for x in own.values() if isinstance(x, tuple)), key=len, default=[None])
        for name, own in rows.items()
    }
    stored = TableFolder(folder, {name: TableRow((name,), list(seeds[name])) for name in rows}, columns)
    stored.save()
    for name, own in rows.items():
        for column, marks in own.items():
            for seed, items in enumerate(marks) if isinstance(marks, tuple) else [(None, marks)]:
                items = records(items) if isinstance(items, str) else items
                evaluated(stored.cell(name, column, seed), items, column, **flags.get(name, {}))
    return folder


@pytest.fixture
def report(capsys):
    def run(*words, format="terminal"):
        capsys.readouterr()
        main(["report", *map(str, words), f"--format={format}"])
        text = capsys.readouterr().out
        if format != "csv":
            return text
        lines = csv.DictReader(io.StringIO(text))
        return {(line["variant"], line.get("benchmark", line["measure"])): line for line in lines}

    return run


def test_seeds_are_pooled_as_in_a_sweep_and_the_average_is_over_what_all_rows_have(tmp_path, report):
    ours, base = ("11101110", "11111110", "11001110"), ("10001000", "10101000", "00001100")
    rows = {"base": {"a": base, "b": ("1000",) * 3}, "ours": {"a": ours, "b": ("1100", "1110"), "c": ("1111",) * 3}}
    lines = report(table(tmp_path / "t", rows | {"new": {}}), format="csv")
    alone = report(swept(tmp_path / "s", {"base": base, "ours": ours}), format="csv")["ours", "accuracy (%)"]
    figures = [kind + end for kind in ("mean", "difference") for end in ("", "_low", "_high")]
    assert [lines["ours", "a"][name] for name in figures] == [alone[name] for name in figures]
    average = lines["ours", "average"]
    assert float(average["mean"]) == 100 * np.mean([6 / 8, 7 / 8, 2 / 4, 3 / 4]) and average["runs"] == "2"
    assert float(average["difference"]) == 100 * np.mean([4 / 8, 4 / 8, 1 / 4, 2 / 4])
    assert lines["base", "c"]["mean"] == lines["ours", "c"]["p"] == lines["new", "average"]["mean"] == ""
    text = report(tmp_path / "t")
    assert all(words in text for words in ("2 of 3", "It leaves out c", "seed 2 not started", "and so count: 2"))


def test_p_values_are_scipys_and_say_how_they_are_corrected(tmp_path, report):
    goals = np.random.default_rng(0).integers(0, 8, (3, 2, 12)) + np.array([0, 1, 3])[:, None, None]
    rows = {
        name: {test: [talk(n, int(goal)) for n, goal in enumerate(own)] for test, own in zip("ab", both, strict=True)}
        for name, both in zip("xyz", goals, strict=True)
    }
    lines = report(table(tmp_path, rows), "--reference=y", format="csv")
    for row, column in np.ndindex(2, 2):
        expected = stats.ttest_rel(goals[2 * row, column], goals[1, column]).pvalue
        assert float(lines["xz"[row], "ab"[column]]["p"]) == pytest.approx(expected, rel=1e-4)
    raw, adjusted = np.array([[float(x["p"]), float(x["p_adjusted"])] for x in lines.values() if x["p"]]).T
    assert adjusted == pytest.approx(stats.false_discovery_control(raw), rel=1e-4)
    assert "against y, and corrected by Benjamini-Hochberg for all 6" in report(tmp_path, "--reference=y")


def test_other_items_prompts_and_kinds_of_score_are_never_silently_compared(tmp_path, report):
    rows = {name: {"a": "1100", "b": "1010"} for name in ("base", "shots", "votes")}
    rows |= {"fewer": {"a": "11--", "b": "1010", "c": "1"}}
    rows["votes"]["c"] = "11"
    table(tmp_path / "t", rows, shots={"shots": 3, "shots_digest": "x"}, votes={"votes": 5})
    text = report(tmp_path / "t")
    assert re.search(r"† shots, unlike base, has another prompt \(3-shot #\w+, not zero-shot\) \(on a, b\)", text)
    assert "another number of votes (5, not 1)" in text and re.search("† fewer, unlike votes, .* task list", text)
    assert next(line for line in text.splitlines() if "fewer" in line).count("†") == 3  # on a, c and the average
    mixed = report(table(tmp_path / "m", {"x": {"a": "10", "b": [talk(0, 1), talk(1, 5)]}}))
    assert "b: goal" in mixed and "of different kinds" in mixed


def test_rows_and_columns_are_chosen_and_renamed_and_names_stay_text(tmp_path, report):
    rows = {name: {"a": "1100", "b": marks, "c": "11"} for name, marks in (("x", "10"), ("y=1,z", "11"), ("w", "00"))}
    folder, name = table(tmp_path / "t", rows), f"=1+1 | *a_b* 5% \\input {SCRIPT}"
    words = [folder, "--rows", "y=1,z", "x", "--columns", "c", "b", "--rename", "y=1,z", name, "--rename", "b", "@B&"]
    assert list(report(*words, format="csv")) == [(r, c) for r in (f"'{name}", "x") for c in ("c", "'@B&", "average")]
    latex = report(*words, "--label=tab:main", f"--to={tmp_path / 'paper'}", format="latex")
    assert latex == (tmp_path / "paper" / "table.tex").read_text() and r"\input" not in latex and r"@B\&" in latex
    first, second = re.findall(r"\\label\{(.*)\}", latex)
    assert first == "tab:main" and re.fullmatch(r"tab:main-differences-from[\w-]+", second)
    tokens = MarkdownIt("commonmark").enable("table").parse(report(*words, format="markdown"))
    assert name in [token.children[0].content for token in tokens if token.children and len(token.children) == 1]
    page = (tmp_path / "paper" / "report.html").read_text()
    assert "<script" not in page and "<img" not in page and "&lt;script&gt;" in page
    assert "83.3" in show(folder)._repr_html_()


def test_other_reports_take_the_same_choices(tmp_path, report):
    sweep = swept(tmp_path, {"full": ["1110"], "less": ["1100"], "none": ["0000"]})
    words = [sweep, "--rows", "full", "none", "--reference=none", "--rename", "full", "Ours", "--columns", "tokens"]
    lines = report(*words, format="csv")
    assert list(lines) == [(row, column) for row in ("none", "Ours") for column in ("accuracy (%)", "tokens")]
    assert lines["Ours", "accuracy (%)"]["difference"] == "75"
    assert r"\label{tab:accuracy-on-mine}" in report(sweep, format="latex")


@pytest.mark.parametrize(
    "words, message",
    [
        ("--rows bse", "Did you mean 'base'"),
        ("--columns z", "--columns names 'z'"),
        ("--rows ours --reference base", "--reference names"),
        ("--rename ours base", "a name of its own"),
        ("--rename nobody x", "--rename names"),
        ("--label a}b", "--label is"),
    ],
)
def test_a_mistaken_choice_is_refused(tmp_path, report, capsys, words, message):
    with pytest.raises(SystemExit, match="2"):
        report(table(tmp_path, {"base": {"a": "1"}, "ours": {"a": "1"}}), *words.split())
    assert message in capsys.readouterr().err


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("socialjax.api.evaluation.write_report", lambda _: None)
    for name, answers in {"one.jsonl": "AAAB", "table.csv.jsonl": "AB"}.items():
        rows = [{"question": f"{name} {n}?", "options": ["x", "y"], "answer": a} for n, a in enumerate(answers)]
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["one.jsonl", "table.csv.jsonl"]


def test_one_command_gives_the_table_and_later_ones_resume_it_and_add_to_it(files, capsys):
    with MockServer(lambda body: body["model"][-1]) as server:
        main(["eval", "--model", "org/A", "org/B", "--data", *files, f"--url={server.url}", "--workdir=t"])
        printed = capsys.readouterr().out
        assert printed == Path("t/table.txt").read_text() and len(server.bodies) == 12
        socialjax.evaluate(["org/A", "org/B"], data=files, url=server.url, workdir="t")
        (folder,) = Path("t").glob("evals/one.jsonl/org_B*")
        cell = socialjax.evaluate("org/B", data=files[0], url=server.url, workdir=folder)
        assert len(server.bodies) == 12 and cell.results["scores"]["accuracy"]["mean"] == 0.25
        run = socialjax.evaluate("org/A", data=files, url=server.url, workdir="t", votes=2, temperature=1)
    averages = {line["variant"]: line["mean"] for line in run.results["scores"] if line["benchmark"] == "average"}
    assert averages == pytest.approx({"org/A": 62.5, "org/B": 37.5, "org/A,votes=2": 62.5})
    assert len(run.records) == 18 and run.records[0]["benchmark"] == "one.jsonl"


def test_a_mistake_in_any_cell_is_refused_before_the_first_and_a_failure_spares_the_others(files, tmp_path):
    def reply(body):
        return Response("A", finish_reason="content_filter" if "one" in prompt_of(body) + body["model"] else "stop")

    def evaluate(models=("m", "n"), **flags):
        return socialjax.evaluate(models, **{"data": files, "url": server.url, "workdir": "t"} | flags)

    with MockServer(reply) as server:
        for flags, message in [
            ({"data": [*files, "tombnch"]}, "m on tombnch"),
            ({"data": [*files, f"./{files[0]}"]}, "twice"),
            ({"models": ["m", "m"]}, "twice"),
            ({"models": None}, "Add --model"),
            ({"data": [*files, "negotiation:test"], "shuffle_options": True}, "not for dialogues"),
            ({"workdir": tmp_path}, "holds other work"),
        ]:
            with pytest.raises(socialjax.UserError, match=message):
                evaluate(**flags)
        assert not server.bodies and not (tmp_path / "t").exists()
        with pytest.raises(socialjax.UserError, match="2 of 4 evaluations failed"):
            evaluate()
        assert [line["mean"] for line in socialjax.Run("t").results["scores"]] == [None, 50] * 2
        before = {path: path.read_bytes() for path in Path("t").rglob("*") if path.is_file()}
        with pytest.raises(socialjax.UserError, match=r"m on one.jsonl: .*temperature: 0.0 -> 1.0"):
            evaluate(["new", "m"], temperature=1)
        assert before == {path: path.read_bytes() for path in Path("t").rglob("*") if path.is_file()}


def test_a_sweep_gives_a_row_for_each_variant_and_only_its_finished_runs_are_scored(files, monkeypatch):
    def run(args):
        evaluated(Path(args.workdir), records("10" if "full" in args.model else "00"), args.data)

    monkeypatch.setattr("socialjax.api.evaluation._check_one", lambda _: None)
    monkeypatch.setattr("socialjax.api.evaluation._run_one", run)
    sweep = swept(Path("s"), {"full": ["1", "1"], "less": ["1", ""]})
    lines = socialjax.evaluate(sweep, data=files[0], workdir="t").results["scores"]
    assert [(line["variant"], line["runs"], line["mean"]) for line in lines] == [("full", 2, 50), ("less", 1, 0)]


def test_scripts_play_dialogues_into_a_table(tmp_path):
    models, data = ["script:fair", "script:touchy"], ["negotiation:test", "negotiation:validation"]
    lines = socialjax.evaluate(models, data=data, workdir=tmp_path, limit=3).results["scores"]
    assert [line["measure"] for line in lines] == ["points"] * 6
    assert lines[2]["mean"] == pytest.approx((lines[0]["mean"] + lines[1]["mean"]) / 2)


def test_rows_of_several_seeds_that_share_only_one_get_no_p_value(tmp_path, report):
    stored = TableFolder(tmp_path, {"x": TableRow(("x",), [0, 1]), "y": TableRow(("y",), [1, 2])}, {"a": ("a",)})
    stored.save()
    for row, seed, goal in [("x", 0, 9), ("x", 1, 1), ("y", 1, 9), ("y", 2, 1)]:
        evaluated(stored.cell(row, "a", seed), [talk(n, goal + n % 2 * (row == "x")) for n in range(12)], "a")
    assert not report(tmp_path, format="csv")["y", "a"]["p"]
    assert "paired with the reference's: 0 of 2" in report(tmp_path)


def test_a_cell_whose_every_reply_was_cut_off_has_no_score(files):
    def reply(body):
        return Response("Let me see", finish_reason="length") if body["model"] == "slow" else "A"

    with MockServer(reply) as server, pytest.raises(socialjax.UserError, match="Every reply was cut off"):
        socialjax.evaluate(["slow", "quick"], data=files[0], url=server.url, workdir="t")
    assert [line["mean"] for line in socialjax.Run("t").results["scores"]] == [None, 75]


def test_the_share_of_cut_off_replies_counts_those_that_lost_a_vote(files):
    cut_off = Response("Let me see", finish_reason="length")
    with MockServer(*[cut_off, cut_off, cut_off, "A"] * 6) as server:
        socialjax.evaluate("m", data=files, url=server.url, workdir="t", votes=4, temperature=1, concurrency=1)
    assert "75% of its replies reached the token limit" in Path("t/table.txt").read_text()
