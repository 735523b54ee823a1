import fnmatch
import importlib
import re
import subprocess
import sys

import pytest
from socialjax.configs import common, dialogue

from socialjax.cli.main import parse
from socialjax.runtime.run_folder import flatten
from tests.manual.pages import PAGES, ROOT, blocks, commands, shown_commands


@pytest.mark.slow
def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path], cwd=ROOT, check=True)
    index = (tmp_path / "search" / "search_index.json").read_text()
    assert all(word in index for word in ("--judge_calls", "reward.target_tokens", "group_advantages"))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_has_only_flags_that_exist(page):
    run = [words for block in blocks(page) if block.language == "bash" for words in commands(block.code)]
    for program, *words in run + shown_commands(page):
        assert program != "socialjax" or all(word.startswith("--config.") for word in parse(words).overrides), words


def test_only_the_long_experiments_are_shown_without_being_run():
    assert {page for page in PAGES if shown_commands(page)} == {"README", "results"}


@pytest.mark.parametrize("method", ["social_r1", "savoir", "tsr", "ampo"])
def test_every_field_is_explained_and_every_explanation_has_a_field(method):
    def explained(module):
        return re.findall(r"`([\w.*]+)`", " ".join(re.findall(r"^- (.*?`):", module.__doc__, re.M)))

    module = importlib.import_module(f"socialjax.configs.{method}")
    fields = flatten(module.get_config("tiny").to_dict())
    own = explained(module) + (explained(dialogue) if "episodes.count" in fields else [])
    shared = [name for name in explained(common) if "heads.steps" in fields or not name.startswith("heads.")]
    assert not [name for name in own + shared if not fnmatch.filter(fields, name)]
    assert not [field for field in fields if not any(fnmatch.fnmatch(field, name) for name in own + shared)]
