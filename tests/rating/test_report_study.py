"""`socialjax report` on studies with simulated ratings."""

import csv
import html
import io
import json

import pytest

from socialjax.cli.main import main
from socialjax.data.episodes import Character, Dimension, Episode, Scenario, Turn
from socialjax.report.rating.study import Item, Shown, Side, Study

SCALES = (Dimension("goal", "reaches its goal", 0, 10), Dimension("social_rules", "keeps the rules", -10, 0))
HOSTILE = '=HYPERLINK("x");+1 <script>alert(1)</script> | *b* [a](b) $x$ \\input{a} 5% [red]r[/red] \x1b[2J\nend'


def side(source, number, said, goal=None):
    scenario = Scenario(
        f"s{number}", f"Task {number}.", (Character("Ann", "Win."), Character("Bo", "Lose.")), dimensions=SCALES
    )
    turns = (Turn(0, text=said, private="PRIVATE"), Turn(1, text="Fine."), Turn(0, text="Bye."))
    scored = {} if goal is None else {"scores": ({"goal": goal, "social_rules": None}, {}), "scored_by": "old"}
    episode = Episode(f"e{number}", scenario, turns, players=(source, "partner"), **scored)
    return Side(source, episode, 0, (9, 1) if source == "tuned" else (5, 5))


def make_study(folder, kind, first="base", stored=False):
    """Eight items and two raters. The second has the items backwards, and the sides of each pair the other way round.

    Of single dialogues, the odd ones are by tuned. In a pair tuned says more, and is the first side of odd items.
    """
    items = {}
    for number in range(8):
        task = number // 2 if kind == "dimensions" else number
        base = side(first, task, "No.", number if stored else None)
        other = side("tuned", task, "A GOOD and long offer.", number + 3 if stored else None)
        sides = [other, base] if number % 2 else [base, other]
        items[f"i{number}"] = Item(f"s{task}", sides[:1] if kind == "dimensions" else sides)
    raters = {"rater-1": [Shown(item) for item in items]}
    raters["rater-2"] = [Shown(item, swapped=kind != "dimensions") for item in reversed(items)]
    study = Study("study-a", kind, SCALES, items, raters)
    study.save(folder)
    return study


def send(path, rater, answers, **changes):
    saved = {"format_version": 1, "study": "study-a", "rater": rater, "saved": "2026-01-01T10:00:00.000Z"}
    path.write_text(json.dumps(saved | {"answers": answers} | changes))
    return path


def choose_tuned(folder, but=()):
    for rater, first in (("rater-1", 1), ("rater-2", 0)):
        answers = {f"i{number}": {"choice": "first" if number % 2 == first else "second"} for number in range(8)}
        send(folder / f"ratings-{rater}.json", rater, answers | dict(but))


def figures(capsys, *paths):
    """Finds one line of the CSV by some of its columns."""
    capsys.readouterr()
    main(["report", *map(str, paths), "--format=csv"])
    lines = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    def find(table, measure, column="value", **labels):
        (line,) = (line for line in lines if line.items() >= {"table": table, "measure": measure, **labels}.items())
        return float(line[column]) if line[column] else None

    return find


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert stop.value.code == 2
    return capsys.readouterr().err


def test_means_and_a_judge_that_flatters_one_model(tmp_path, capsys):
    make_study(tmp_path, "dimensions", stored=True)
    for rater in ("rater-1", "rater-2"):
        send(tmp_path / f"ratings-{rater}.json", rater, {f"i{n}": {"scores": {"goal": n}} for n in range(8)})
    find = figures(capsys, tmp_path)
    assert [find("means", "mean", source=source) for source in ("base", "tuned")] == [3, 4]
    assert find("means", "mean", "low", source="base") == 0  # the end of the scale
    assert find("means", "difference from base") == 1
    assert find("rater agreement", "alpha") == 1
    assert find("judge means", "mean", source="tuned") == 7
    assert [find("judge agreement", "judge minus raters", source=name) for name in ("base", "tuned")] == [0, 3]
    assert (
        find("judge agreement", "correlation", source="tuned")
        == 1
        > find("judge agreement", "correlation", source="all")
    )
    assert find("judge agreement", "alpha", source="base") == 1 > find("judge agreement", "alpha", source="tuned")


def test_what_is_skipped_is_missing(tmp_path, capsys):
    make_study(tmp_path, "dimensions")
    answers = {"i0": {"scores": {"goal": 8}}, "i2": {"scores": {"goal": 6, "social_rules": -4}}, "i4": {"comment": "?"}}
    send(tmp_path / "ratings-rater-1.json", "rater-1", answers)
    find = figures(capsys, tmp_path)
    assert find("means", "mean", source="base", dimension="goal") == 7
    assert find("means", "mean", source="base", dimension="social_rules") == -4
    assert find("means", "mean", source="tuned", dimension="goal") is None
    assert find("rater agreement", "alpha", dimension="goal") is None
    assert [find("answered", "missing", by=rater) for rater in ("rater-1", "rater-2")] == [6, 8]
    main(["report", str(tmp_path)])
    assert "Only one rater has answered" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["agents", "credit"])
def test_choices_are_credited_to_the_source_whatever_its_side(tmp_path, capsys, kind):
    make_study(tmp_path, kind)
    choose_tuned(tmp_path, but={"i0": {"choice": "tie"}})
    find = figures(capsys, tmp_path)
    assert [find("win rates", name, source="base", against="tuned") for name in ("wins", "ties", "losses")] == [
        0,
        2,
        14,
    ]
    assert find("win rates", "win rate (%)") == 6.25
    assert 0 < find("win rates", "win rate (%)", "low") < 6.25 < find("win rates", "win rate (%)", "high") < 50
    assert (find("rater agreement", "alpha"), find("bias", "first wins (%)")) == (1, 50)


def test_stored_goal_scores_are_held_against_choices(tmp_path, capsys):
    make_study(tmp_path, "agents", stored=True)
    choose_tuned(tmp_path, but={"i0": {"choice": "tie"}})
    assert figures(capsys, tmp_path)("judge agreement", "same choice (%)", by="old (stored goal scores)") == 87.5


def test_a_difference_of_shares_stays_within_100_points(tmp_path, capsys):
    make_study(tmp_path, "agents", stored=True)
    for rater in ("rater-1", "rater-2"):  # whose pages have opposite sides
        send(tmp_path / f"{rater}.json", rater, {item: {"choice": "first"} for item in ("i0", "i2")})
    find = figures(capsys, tmp_path)
    assert [find("judge agreement", "judge minus raters (%)", end) for end in ("low", "high")] == [-100, 100]


def test_each_pair_of_three_sources_has_its_own_win_rate(tmp_path, capsys):
    pairs = [("c", "b"), ("c", "a"), ("a", "b"), ("b", "c")]
    items = {f"i{n}": Item(f"s{n}", [side(name, n, "Hi.") for name in pair]) for n, pair in enumerate(pairs)}
    Study("study-a", "agents", SCALES, items, {"rater-1": list(map(Shown, items))}).save(tmp_path)
    send(tmp_path / "ratings.json", "rater-1", {item: {"choice": "first"} for item in items})
    find = figures(capsys, tmp_path)
    rates = [find("win rates", "win rate (%)", source=ours, against=theirs) for ours, theirs in ("cb", "ca", "ba")]
    assert rates == [50, 100, 0]


def test_markup_and_formulas_stay_text(tmp_path, capsys):
    make_study(tmp_path, "dimensions", first=HOSTILE)  # the first source is in a header too
    send(tmp_path / "ratings.json", "rater-1", {f"i{n}": {"scores": {"goal": n}, "comment": HOSTILE} for n in (0, 1)})
    main(["report", str(tmp_path), f"--to={tmp_path}"])
    printed = capsys.readouterr().out
    page, markdown, latex, table = (
        (tmp_path / name).read_text() for name in ("report.html", "table.md", "table.tex", "table.csv")
    )
    assert "\x1b" not in printed + markdown + latex + table and "[red]r[/red]" in printed
    assert "<script" not in page and f'dir="auto">{HOSTILE}<' in html.unescape(page)
    escaped = r"\<script\>alert(1)\</script\> \| \*b\* \[a\](b) \$x\$ \\input{a}"
    assert markdown.count(escaped) == markdown.count("HYPERLINK") == 5
    assert latex.count(r"\$x\$ \textbackslash{}input\{a\} 5\%") == latex.count("HYPERLINK") == 5
    cells = [cell for line in csv.reader(io.StringIO(table)) for cell in line if "HYPERLINK" in cell]
    assert cells and all(not cell.startswith("=") and ";'+1" in cell for cell in cells)
    main(["report", str(tmp_path), f"--to={tmp_path}"])  # its own table.csv is not taken for ratings
    assert "warning" not in capsys.readouterr().err


def test_a_study_is_named_once_and_alone(tmp_path, capsys):
    for name in "ab":
        make_study(tmp_path / name, "agents")
    assert "two studies" in refusal(capsys, "report", tmp_path / "a", tmp_path / "b")
    assert "their study's folder" in refusal(capsys, "report", send(tmp_path / "r.json", "rater-1", {}))
    assert "does not exist" in refusal(capsys, "report", tmp_path / "a", tmp_path / "lost.json")
    main(["report", str(tmp_path / "a")])
    assert "No rater has answered yet" in capsys.readouterr().out
