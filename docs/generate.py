"""MkDocs hooks for the pages that are not written in this folder: the README, the changelog and the reference."""

import argparse
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import socialjax
from socialjax import methods
from socialjax.cli.main import make_parser
from socialjax.runtime.run_folder import flatten

ROOT = Path(__file__).parents[1]


def on_config(config: MkDocsConfig) -> None:
    """Headings get the anchors that GitHub gives them, so that one link serves both."""
    config.mdx_configs["toc"] = {
        "slugify": lambda title, dash: re.sub(r"[^\w -]", "", title.lower()).replace(" ", dash)
    }


def on_files(files: Files, config: MkDocsConfig) -> None:
    pages = {
        "index.md": _from_root("README.md"),
        "changelog.md": _from_root("CHANGELOG.md"),
        "reference/commands.md": "\n\n".join(_commands()),
        "reference/python.md": "\n\n".join(_python_names()),
        "reference/presets.md": "\n\n".join(_presets()),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    files.append(File.generated(config, "LICENSE", abs_src_path=str(ROOT / "LICENSE")))


def _from_root(name: str) -> str:
    return (ROOT / name).read_text().replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def _commands() -> Iterator[str]:
    yield "# Commands"
    (commands,) = (action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        yield f"## {name}\n\n{textwrap.indent(parser.format_help(), '    ')}"


def _python_names() -> Iterator[str]:
    yield "# Python names\n\n[What stays](../interface.md) says what is promised about these."
    for name in socialjax.__all__:
        found = getattr(socialjax, name)
        members = {f"{name}.{own}": getattr(found, own) for own in found.__all__} if inspect.ismodule(found) else {}
        for path, member in (members or {name: found}).items():
            is_error = inspect.isclass(member) and issubclass(member, Exception)
            parameters = "message" if is_error else ", ".join(inspect.signature(member).parameters)
            usage = f"socialjax.{path}({parameters})\n\n{inspect.getdoc(member) or ''}"
            yield f"## {path}\n\n{textwrap.indent(usage, '    ')}"


def _presets() -> Iterator[str]:
    yield "# Fields and presets\n\n[Configs](../configs.md) and each method's page say what the fields mean."
    for method in (module.name for module in pkgutil.iter_modules(methods.__path__)):
        module = importlib.import_module(f"socialjax.configs.{method}")
        presets = {name: flatten(module.get_config(name).to_dict()) for name in module.PRESETS}
        rows = [["field", *presets], ["---"] * (len(presets) + 1)]
        for field in sorted(next(iter(presets.values()))):
            rows.append([f"`{field}`", *(f"`{fields[field]!r}`" for fields in presets.values())])
        yield f"## {method}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)
