"""The latest of a series of Orbax checkpoints, readable on any mesh."""

import logging
import shutil
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from socialjax.runtime.errors import UserError

log = logging.getLogger(__name__)


class Checkpoints:
    """`folder/STEP/` holds named pytrees and a little JSON. A step appears whole or not at all."""

    def __init__(self, folder: Path, keep: int = 1) -> None:
        self.folder = folder.resolve()
        self._keep = keep

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdigit())

    def latest(self) -> int | None:
        return max(self.steps(), default=None)

    def discard_unfinished(self) -> None:
        for path in self.folder.glob("*.orbax-checkpoint-tmp*"):
            log.warning("Skipping the half-written checkpoint %s.", path)
            shutil.rmtree(path)

    def save(self, step: int, trees: dict[str, PyTree], info: dict[str, Any] | None = None) -> None:
        """Returns once the step is on disk: a failed write fails the run there and then."""
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        self.folder.mkdir(parents=True, exist_ok=True)
        with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as writer:
            writer.save(self.folder / str(step), ocp.args.Composite(info=ocp.args.JsonSave(info or {}), **items))
        for old in self.steps()[: -self._keep]:
            shutil.rmtree(self.folder / str(old))

    def restore(self, step: int, name: str, like: PyTree) -> PyTree:
        """The tree `name`, with the types and shardings of `like`."""
        target = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), like)
        return self._read(step, name, ocp.args.StandardRestore(target))

    def info(self, step: int) -> dict[str, Any]:
        return self._read(step, "info", ocp.args.JsonRestore())

    def _read(self, step: int, name: str, args: ocp.args.CheckpointArgs) -> Any:
        path = self.folder / str(step)
        try:
            with ocp.Checkpointer(ocp.CompositeCheckpointHandler()) as reader:
                return reader.restore(path, ocp.args.Composite(**{name: args}))[name]
        except Exception as error:  # TensorStore raises plain Exception
            cause = str(error).splitlines()[0][:200]
            raise UserError(
                f"The checkpoint {path} cannot be read ({cause}). Restore it, or delete it to redo its steps."
            ) from error
