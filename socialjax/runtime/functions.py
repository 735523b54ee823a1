"""Functions that a script passes, under a name that follows from their code and from the values that they read.

The name covers the code, the defaults, and the variables, functions and objects of the script's that it reads, however
indirectly. Of an object from an installed library only the type counts, and files that it opens do not count.
"""

import argparse
import contextlib
import dis
import enum
import functools
import hashlib
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from socialjax.runtime.errors import UserError

PREFIX = "<function "

_LITERALS = (type(None), int, float, complex, str, bytes, range, PurePath, enum.Enum, np.generic)

_functions: dict[str, Callable] = {}
_first_digests: dict[str, str] = {}  # by the digest that a function had when a run was done with it


def register(function: Any) -> str:
    """A name of the form WHERE:FUNCTION, as for a function in a file. An environment gets one too."""
    digest = _digest(function)
    name = f"{PREFIX}{_first_digests.get(digest, digest)}>:{getattr(function, '__name__', type(function).__name__)}"
    _functions[name] = function
    return name


def registered(name: str) -> Callable:
    if name not in _functions:
        raise UserError(f"{name} was given from Python, and is not kept. Run that script, or name FILE.py:FUNCTION.")
    return _functions[name]


@contextlib.contextmanager
def in_use(names: str) -> Iterator[None]:
    """For those whose names stand in the text. One that fills a cache or counts its calls stays the same function."""
    try:
        yield
    finally:
        for name in filter(names.__contains__, _functions):
            _first_digests[_digest(_functions[name])] = name.removeprefix(PREFIX).partition(">")[0]


def _digest(function: Callable) -> str:
    """Without addresses, line numbers or the order of a set, so that every process gets the same."""
    digest = hashlib.sha256()
    seen: dict[int, tuple[int, Any]] = {}  # each value is held, or its id could be reused
    pending: list[Any] = [function]
    while pending:
        value = pending.pop()
        if isinstance(value, _LITERALS):
            token = repr(value)
        elif id(value) in seen:
            token = f"as number {seen[id(value)][0]}"
        else:
            if not isinstance(value, tuple | frozenset):  # of which equal ones may or may not be one object
                seen[id(value)] = (len(seen), value)
            parts = list(_parts(value))
            token = f"{type(value).__name__} of {len(parts)}"
            pending += parts
        digest.update(f"{token}\n".encode())
    return digest.hexdigest()[:16]


def _parts(value: Any) -> Iterator[Any]:
    """What decides how `value` behaves. Of an installed library's object, such as a model, only its type counts."""
    match value:
        case Mapping() | ConfigDict():
            yield from value.items()
        case list() | tuple():
            yield from value
        case set() | frozenset():
            yield from sorted(value, key=repr)
        case np.ndarray():
            yield from (value.shape, str(value.dtype), value.tolist() if value.dtype.hasobject else value.tobytes())
        case re.Pattern():
            yield from (value.pattern, value.flags)
        case types.CodeType():
            yield from (value.co_code, value.co_names, value.co_consts)
        case types.FunctionType():
            yield from _function_parts(value)
        case types.MethodType():
            yield from (value.__func__, value.__self__)
        case functools.partial():
            yield from (value.func, value.args, value.keywords)
        case types.ModuleType():
            yield value.__name__
            if _is_users(value.__name__):
                yield from (item for item in vars(value).items() if not item[0].startswith("__"))
        case type() if _is_users(value.__module__):
            yield value.__bases__
            yield from (item for item in vars(value).items() if not item[0].startswith("__") or callable(item[1]))
        case type() | types.BuiltinFunctionType():
            yield value.__qualname__
        case property():
            yield value.fget
        case _ if _is_users(type(value).__module__) or isinstance(value, types.SimpleNamespace | argparse.Namespace):
            yield from (type(value), object.__getstate__(value))
        case _ if callable(value) or isinstance(value, classmethod):
            yield getattr(value, "__wrapped__", None)


def _function_parts(function: types.FunctionType) -> Iterator[Any]:
    if not _is_users(function.__globals__.get("__name__", "")):
        yield from (function.__qualname__, getattr(function, "__wrapped__", None))
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    for name in sorted(_globals_read(function.__code__) & function.__globals__.keys()):
        yield name, function.__globals__[name]


def _globals_read(code: types.CodeType) -> set[str]:
    own = {instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, types.CodeType)))


def _is_users(module: str) -> bool:
    if module.partition(".")[0] in {"socialjax", *sys.stdlib_module_names}:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module == "__main__" or {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
