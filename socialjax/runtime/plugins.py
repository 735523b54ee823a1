"""A user's own Python, named on the command line or in a config."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from socialjax.runtime.errors import UserError


def load_function(where: str, name: str) -> Callable:
    function = getattr(load_module(where), name, None)
    if not callable(function):
        raise UserError(f"{where} defines no function {name!r}. Check its name.")
    return function


def load_module(where: str) -> ModuleType:
    """`where` is a `.py` file or an importable module."""
    if where.endswith(".py"):
        path = Path(where).expanduser()
        spec = importlib.util.spec_from_file_location(f"socialjax_user_{path.stem}", path)
        if not (path.is_file() and spec and spec.loader):
            raise UserError(f"There is no file {where}. Give its path from the current folder.")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        try:
            module = importlib.import_module(where)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            raise UserError(f"{where!r} cannot be imported ({error}). Install it, or name a .py file.") from None
    return module
