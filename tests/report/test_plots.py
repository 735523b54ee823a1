from matplotlib.image import imread

from socialjax.data.questions import Question
from socialjax.evaluation import analyses
from socialjax.evaluation.grading import Grades
from socialjax.evaluation.responders import Response
from socialjax.evaluation.scoring import answer_all
from socialjax.report.plots import save_analyses
from socialjax.runtime.files import read_json, write_json


def test_saved_results_with_gaps_and_dollar_signs_are_drawn(tmp_path):
    """One story gives no interval, the judge failed throughout, and its name is broken mathtext."""
    questions = [Question("q", "Story.", "Where?", ("bag", "box"), "A")]
    records = answer_all(lambda _: [Response("A")], questions, "thinking", 1)
    grades = Grades(r"$\nonsense{$", {"q": None})
    write_json(tmp_path / "results.json", analyses.analyse(questions, records, grades, {2: records}))
    paths = save_analyses(read_json(tmp_path / "results.json"), tmp_path / "plots")
    assert [path.name for path in paths] == ["stages.png", "distractors.png"]
    assert all(imread(path)[..., :3].min() < 0.5 for path in paths)


def test_only_outdated_plots_of_ours_are_removed(tmp_path):
    for name in ("twins.png", "mine.png"):
        (tmp_path / name).touch()
    save_analyses({}, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.png"]
