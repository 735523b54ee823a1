import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from socialjax.cli.main import main, parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands(page):
    text = page.read_text().replace("\\\n", " ")
    code = "\n".join(re.findall(r"^ {4}(.*)", text, re.M) + re.findall(r"```bash\n(.*?)```", text, re.S))
    return [shlex.split(line, comments=True) for line in re.findall(r"^socialjax +([^>\n]*)", code, re.M)]


@pytest.mark.slow
def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    index = (tmp_path / "search" / "search_index.json").read_text()
    assert all(word in index for word in ("--judge_calls", "reward.target_tokens", "group_advantages"))


def test_every_command_has_only_flags_that_exist():
    shown = [words for page in PAGES for words in commands(page)]
    assert len(shown) > 50
    for words in shown:
        assert all(word.startswith("--config.") or "$" in word for word in parse(words).overrides), words


@pytest.mark.slow
def test_the_first_hour(tmp_path, monkeypatch, capsys):
    page = ROOT / "docs" / "first_hour.md"
    monkeypatch.chdir(tmp_path)
    Path("brief.py").write_text(re.search(r"```python\n(.*?)```", page.read_text(), re.S)[1])
    small = {"grpo.steps": 2, "heads.steps": 2, "eval.limit": 8, "eval.validation_size": 0}
    shorter = [f"--config.{name}={value}" for name, value in small.items()]
    for words in commands(page):
        main(words + {"train": shorter, "sweep": [*shorter, "--seeds=1"]}.get(words[0], []))
    assert len(list(Path("runs/brief").glob("*/seed-0/results.json"))) == 2
    assert "difference from" in capsys.readouterr().out and Path("runs/first/report.html").exists()
