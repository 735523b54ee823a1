import sys

import pytest

from socialjax.runtime.plugins import Plugin


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def reward_in(folder, value):
    (folder / "words").mkdir(parents=True, exist_ok=True)
    (folder / "helpers.py").write_text(f"VALUE = {value}\n")
    (folder / "words" / "lists.py").write_text("EXTRA = 10\n")
    (folder / "r.py").write_text("import helpers\nfrom words.lists import EXTRA\nf = lambda: helpers.VALUE + EXTRA\n")
    return Plugin(str(folder / "r.py"), "f").load()


def test_each_file_imports_its_own_neighbours_as_they_are_now(tmp_path):
    rewards = [reward_in(tmp_path / name, value) for name, value in (("a", 1), ("b", 2), ("b", 3))]
    assert [reward() for reward in rewards] == [11, 12, 13]


def test_a_neighbour_is_found_later_too_but_hides_no_library(tmp_path):
    (tmp_path / "late_neighbour.py").write_text("VALUE = 4\n")
    (tmp_path / "colorsys.py").write_text("raise SystemExit\n")
    (tmp_path / "r.py").write_text("def f():\n    import late_neighbour\n    return late_neighbour.VALUE\n")
    assert Plugin(str(tmp_path / "r.py"), "f").load()() == 4
    sys.modules.pop("colorsys", None)
    assert __import__("colorsys").rgb_to_hsv(0, 0, 0) == (0, 0, 0)
