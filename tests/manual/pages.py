"""The manual's pages as a reader follows them.

A fenced block after "Save it as `NAME`:" is a file. Other `bash` and `python` blocks are run.
Indented blocks are only shown.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


class Block(NamedTuple):
    file: str
    language: str
    code: str


def blocks(page):
    pattern = r"(?:\bas\s`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```"
    return [Block(*found) for found in re.findall(pattern, PAGES[page].read_text(), re.S)]


def commands(code):
    return [words for line in code.replace("\\\n", " ").splitlines() if (words := shlex.split(line, comments=True))]


def shown_commands(page):
    code = "\n".join(re.findall(r"^ {4}(socialjax .*)", PAGES[page].read_text().replace("\\\n", " "), re.M))
    return commands(code)
