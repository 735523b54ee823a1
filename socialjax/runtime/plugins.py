"""A user's own Python, named on the command line or in a config."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from socialjax.runtime import functions
from socialjax.runtime.errors import UserError

# Undoes what the last file added to the import system, which would give the next one its neighbours.
_last_file = contextlib.ExitStack()


class Plugin(NamedTuple):
    """A reward, an environment or a method: in a file, in a module, or as the object that a script passed."""

    where: str
    name: str

    @classmethod
    def read(cls, text: str, field: str) -> "Plugin":
        where, _, name = text.rpartition(":")
        if not where:
            raise UserError(f"{field} is {text!r}. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
        return cls(where, name)

    @property
    def is_from_script(self) -> bool:
        return self.where.startswith(functions.PREFIX)

    def load(self) -> Any:
        if self.is_from_script:
            return functions.registered(f"{self.where}:{self.name}")
        found = getattr(load_module(self.where), self.name, None)
        if found is None or isinstance(found, int | float | str | list | dict | ModuleType):
            raise UserError(f"{self.where} defines no function or class {self.name!r}. Check its name.")
        return found

    def files(self) -> dict[str, Path]:
        return {} if self.is_from_script else source_files(self.where)

    def digest(self) -> str:
        """Of its code, wherever that lies. What a script passed has its digest in its name."""
        hashed = [(name, hashlib.sha256(file.read_bytes()).hexdigest()) for name, file in self.files().items()]
        parts = [hashed[0][1], sorted(hashed[1:])] if hashed else [self.where]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def load_module(where: str) -> ModuleType:
    """`where` is an importable module, or a `.py` file, which may import its neighbours as a script would."""
    if not where.endswith(".py"):
        try:
            return importlib.import_module(where)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            raise _not_importable(where, error) from None
    path = _file(where)
    module = sys.modules[f"socialjax_user_{path.stem}"] = ModuleType(f"socialjax_user_{path.stem}")
    module.__file__ = str(path)
    with _importing_from(path.parent):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def source_files(where: str) -> dict[str, Path]:
    """The module's file first, then all that it imports from its own folder or package, by their paths from there.

    Nothing is run, so imports inside functions count too.
    """
    path, root, within = _place(where)
    found, todo = {}, [path]
    while todo:
        file = todo.pop()
        if (name := file.relative_to(root).as_posix()) not in found:
            found[name] = file
            todo += [other for other in _imported(file, root) if other.is_relative_to(within)]
    return found


def _file(where: str) -> Path:
    if not (path := Path(where).expanduser().resolve()).is_file():
        raise UserError(f"There is no file {where}. Give its path from the current folder.")
    return path


def _not_importable(where: str, cause: object) -> UserError:
    return UserError(f"{where!r} cannot be imported ({cause}). Install it, or name a .py file.")


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The folder comes first while the file runs. Then it goes last, where it cannot hide a library from socialjax."""
    _last_file.close()
    _last_file.callback(_forget, folder, set(sys.modules), str(folder) in sys.path)
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True  # which would miss an edit within its second
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _forget(folder: Path, known: set[str], was_on_path: bool) -> None:
    if not was_on_path and str(folder) in sys.path:
        sys.path.remove(str(folder))
    for name in set(sys.modules) - known:
        top = folder / name.partition(".")[0]
        if top.name == "socialjax" or not (top.is_dir() or os.path.isfile(f"{top}.py")):
            continue
        file = getattr(sys.modules[name], "__file__", None) or ""
        if top in Path(file).parents or file == f"{top}.py":
            del sys.modules[name]


def _place(where: str) -> tuple[Path, Path, Path]:
    """A module's file, the folder that its imports start from, and the part of that which is the user's."""
    if where.endswith(".py"):
        path = _file(where)
        return path, path.parent, path.parent
    try:
        spec = importlib.util.find_spec(where)
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        raise _not_importable(where, error) from None
    if not (spec and spec.origin and spec.has_location):
        raise _not_importable(where, "it has no file")
    path = Path(spec.origin)
    root = path.parents[where.count(".") + (path.stem == "__init__")]
    installed = root.name in ("site-packages", "dist-packages")
    return path, root, root / where.partition(".")[0] if installed else root


def _imported(file: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say so
        return
    package = file.parent.relative_to(root).parts
    for node in ast.walk(tree):
        for parts in _named_modules(node, package):
            if parts[:1] == ["socialjax"]:  # as for a file in a checkout
                continue
            for stem in (root.joinpath(*parts[: length + 1]) for length in range(len(parts))):
                yield from filter(os.path.isfile, (stem / "__init__.py", Path(f"{stem}.py")))


def _named_modules(node: ast.AST, package: Sequence[str]) -> list[list[str]]:
    match node:
        case ast.Import(names):
            return [alias.name.split(".") for alias in names]
        case ast.ImportFrom(module, names, level):
            start = package[: len(package) - level + 1] if level else []
            return [[*start, *(module.split(".") if module else []), alias.name] for alias in names]
        case ast.Call(ast.Attribute(attr="import_module") | ast.Name("import_module"), [ast.Constant(str(name)), *_]):
            return [name.split(".")] if name.replace(".", "").isidentifier() else []
    return []
