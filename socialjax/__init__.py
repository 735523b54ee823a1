"""Training language models for social intelligence in JAX."""

import importlib
from types import ModuleType

__all__ = ["model", "report", "rl", "shapley"]


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, so that the command line starts without importing JAX.
    if name in __all__:
        return importlib.import_module(f"socialjax.{name}")
    raise AttributeError(f"module 'socialjax' has no attribute {name!r}")
