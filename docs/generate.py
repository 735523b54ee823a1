"""MkDocs hooks for the pages that are not written in this folder: the README, the changelog and the reference.

The manual links to source files, whose docstrings hold the details. On the site each such file becomes a page.
"""

import argparse
import ast
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import socialjax
from socialjax import methods
from socialjax.cli.main import make_parser
from socialjax.runtime.run_folder import flatten

ROOT = Path(__file__).parents[1]
_SOURCE_LINK = re.compile(r"\]\(\.\./([\w/]+\.py)\)")


def on_config(config: MkDocsConfig) -> None:
    """Headings get the anchors that GitHub gives them, so that one link serves both."""
    config.mdx_configs["toc"] = {
        "slugify": lambda title, dash: re.sub(r"[^\w -]", "", title.lower()).replace(" ", dash)
    }


def on_files(files: Files, config: MkDocsConfig) -> None:
    linked = sorted({path for page in ROOT.glob("docs/*.md") for path in _SOURCE_LINK.findall(page.read_text())})
    pages = {f"source/{path}.md": _source(path) for path in linked} | {
        "index.md": _from_root("README.md"),
        "changelog.md": _from_root("CHANGELOG.md"),
        "reference/commands.md": "\n\n".join(_commands()),
        "reference/python.md": "\n\n".join(_python_names()),
        "reference/presets.md": "\n\n".join(_presets()),
        "reference/details.md": "\n".join(["# Details in the source\n", *map(_entry, linked)]),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    files.append(File.generated(config, "LICENSE", abs_src_path=str(ROOT / "LICENSE")))


def on_page_markdown(markdown: str, **_: object) -> str:
    return _SOURCE_LINK.sub(r"](source/\1.md)", markdown).replace("](../CHANGELOG.md)", "](changelog.md)")


def _docstring(path: str) -> str:
    return ast.get_docstring(ast.parse((ROOT / path).read_text())) or ""


def _source(path: str) -> str:
    code = (ROOT / path).read_text().split('"""', 2)[2].strip()
    return f"# `{path}`\n\n{_docstring(path)}\n\n## Source\n\n````python\n{code}\n````"


def _entry(path: str) -> str:
    return f"- [`{path}`](../source/{path}.md): {_docstring(path).splitlines()[0]}"


def _from_root(name: str) -> str:
    return (ROOT / name).read_text().replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def _commands() -> Iterator[str]:
    yield "# Commands"
    (commands,) = (action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        yield f"## {name}\n\n{textwrap.indent(parser.format_help(), '    ')}"


def _python_names() -> Iterator[str]:
    yield "# Python names\n\n[What stays](../interface.md) says what is promised about these."
    promised = (ROOT / "tests/released/interface.txt").read_text()
    for name in socialjax.__all__:
        found = getattr(socialjax, name)
        members = {f"{name}.{own}": getattr(found, own) for own in found.__all__} if inspect.ismodule(found) else {}
        for path, member in (members or {name: found}).items():
            yield f"## {path}\n\n{_usage(f'socialjax.{path}', member)}"
            for method in re.findall(rf"^method {member.__name__}\.(\w+)", promised, re.M):
                yield f"### {member.__name__}.{method}\n\n{_usage(method, getattr(member, method))}"


def _usage(name: str, member: Callable) -> str:
    if inspect.isclass(member) and issubclass(member, Exception):
        signature = "(message)"
    else:
        parameters = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
        signature = str(inspect.Signature(parameters))
    return textwrap.indent(f"{name}{signature}\n\n{inspect.getdoc(member) or ''}", "    ")


def _presets() -> Iterator[str]:
    yield "# Fields and presets"
    for shared in ("common", "dialogue"):
        yield _docstring(f"configs/{shared}.py")
    for method in (module.name for module in pkgutil.iter_modules(methods.__path__)):
        module = importlib.import_module(f"socialjax.configs.{method}")
        presets = {name: flatten(module.get_config(name).to_dict()) for name in module.PRESETS}
        rows = [["field", *presets], ["---"] * (len(presets) + 1)]
        for field in sorted(next(iter(presets.values()))):
            rows.append([f"`{field}`", *(f"`{fields[field]!r}`" for fields in presets.values())])
        yield f"## {method}\n\n{module.__doc__}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)
