import csv

from socialjax.report import formats, tables
from socialjax.report.comparison import compare
from socialjax.report.notebook import in_this_process as show
from tests.report.folders import evaluated, talk


def met(folder, model, partner, goal, judge="strict"):
    return evaluated(folder, [talk(number, goal + number, partner, judge) for number in range(3)], model=model)


def grid(*folders):
    found = [table for table in tables.tables(compare(folders)) if "against each partner" in table.title]
    return [[list(table.header), *([cell.text + cell.mark for cell in row] for row in table.rows)] for table in found]


def test_every_model_stands_against_every_partner(tmp_path):
    pairs = [("big", "kind", 7), ("big", "=harsh<b>", 3), ("small", "=harsh<b>", 1)]
    folders = [met(tmp_path / str(index), *pair) for index, pair in enumerate(pairs)]
    assert grid(*folders) == [
        [["", "kind", "=harsh<b>", "all partners"], ["big", "8.00", "4.00", "6.00"], ["small", "n/a", "2.00", "n/a"]]
    ]
    comparison = compare(folders)
    for text in (formats.written(comparison, name) for name in ("terminal", "markdown", "latex")):
        assert "Goal against each partner" in text and "[3.52, 8.48]" in text  # three clusters, not six
    assert '<th scope="col">=harsh&lt;b&gt;</th>' in show(*folders)._repr_html_()
    lines = [line for line in csv.DictReader(formats.csv(comparison).splitlines()) if line["part"] == "partner"]
    assert [(line["variant"], line["measure"], line["mean"], line["notes"]) for line in lines] == [
        ("big", "kind", "8", ""),
        ("big", "'=harsh<b>", "4", ""),
        ("big", "all partners", "6", ""),
        ("small", "'=harsh<b>", "2", ""),
    ]


def test_another_judge_is_marked_and_never_pooled(tmp_path):
    first, again = met(tmp_path / "a", "m", "kind", 1), met(tmp_path / "b", "m", "kind", 2, "mild")
    assert not grid(first, again)
    ((_, *rows),) = grid(first, again, met(tmp_path / "c", "m", "harsh", 3, "mild"))
    assert rows == [["m", "2.00", "4.00†", "n/a"], ["m (b)", "3.00†", "n/a", "n/a"]]
