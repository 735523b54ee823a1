import fnmatch
import importlib
import re
import subprocess
import sys

import pytest
from socialjax.configs import common, dialogue

from socialjax.cli.config import load_config
from socialjax.cli.main import parse
from socialjax.runtime.run_folder import flatten
from tests.manual.pages import PAGES, ROOT, shown_commands

METHODS = ("social_r1", "savoir", "tsr", "ampo")


@pytest.mark.slow
def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    index = (tmp_path / "search" / "search_index.json").read_text()
    assert all(word in index for word in ("--judge_calls", "reward.target_tokens", "group_advantages"))
    # MkDocs itself passes a link to a page that it has left out.
    for page in set(tmp_path.rglob("*.html")) - {tmp_path / "404.html"}:
        links = re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^"#:]+)[#"]', page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page


@pytest.mark.parametrize("words", [words for page in PAGES for words in shown_commands(page)], ids=" ".join)
def test_a_command_that_is_only_shown_has_flags_and_fields_that_exist(words, monkeypatch):
    monkeypatch.chdir(ROOT)
    args = parse(words[1:])
    if words[1] in ("train", "compare"):
        specs = [args.config] if words[1] == "train" else args.config
        assert all(load_config(spec.partition("+")[0], args.overrides).method for spec in specs)
    else:
        assert not args.overrides


def test_the_fields_and_files_in_the_prose_exist():
    configs = [load_config(f"{method}:tiny") for method in METHODS]
    fields = [name for config in configs for name in flatten(config.to_dict())]
    sections = "|".join({name.split(".")[0] for name in fields if "." in name})
    text = " ".join(page.read_text() for page in PAGES.values())
    named = set(re.findall(rf"`(?:--config\.)?((?:{sections})\.[a-z_.*]+)(?<!jsonl)[`=]", text))
    assert len(named) > 30 and {name for name in named if not fnmatch.filter(fields, name)} == set()
    assert [
        path for path in re.findall(r"\b(?:experiments|configs)/[\w/.]*\w", text) if not (ROOT / path).exists()
    ] == []


def test_only_the_long_experiments_are_shown_without_being_run():
    assert {page for page in PAGES if shown_commands(page)} == {"README", "results"}


@pytest.mark.parametrize("method", METHODS)
def test_every_field_is_explained_and_every_explanation_has_a_field(method):
    def explained(module):
        return re.findall(r"`([\w.*]+)`", " ".join(re.findall(r"^- (.*?`):", module.__doc__, re.M)))

    module = importlib.import_module(f"socialjax.configs.{method}")
    fields = flatten(module.get_config("tiny").to_dict())
    own = explained(module) + (explained(dialogue) if "episodes.count" in fields else [])
    shared = [name for name in explained(common) if "heads.steps" in fields or not name.startswith("heads.")]
    assert not [name for name in own + shared if not fnmatch.filter(fields, name)]
    assert not [field for field in fields if not any(fnmatch.fnmatch(field, name) for name in own + shared)]
