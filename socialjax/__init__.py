"""Training language models for social intelligence in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from socialjax import envs, model, report, rl, shapley, stages
    from socialjax.api.evaluation import evaluate
    from socialjax.api.runs import Run
    from socialjax.api.training import train
    from socialjax.runtime.errors import UserError

__all__ = ["Run", "UserError", "envs", "evaluate", "model", "report", "rl", "shapley", "stages", "train"]

_HOMES = {"Run": "api.runs", "UserError": "runtime.errors", "evaluate": "api.evaluation", "train": "api.training"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line starts without importing JAX.
    if name in _HOMES:
        return getattr(importlib.import_module(f"socialjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"socialjax.{name}")
    raise AttributeError(f"module 'socialjax' has no attribute {name!r}")
