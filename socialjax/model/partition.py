"""How each weight is split over the mesh."""

import jax
from jax.sharding import Mesh, Sharding
from jaxtyping import Array, PyTree

from socialjax.runtime.mesh import Axes, constrain, sharding

# [out, in] of each matrix. Heads, hidden units and the vocabulary go over `tp`; the model's width over `fsdp`.
_MATRIX_AXES: dict[str, Axes] = {
    **dict.fromkeys(("embed_tokens", "lm_head", "q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"), ("tp", "fsdp")),
    **dict.fromkeys(("o_proj", "down_proj"), ("fsdp", "tp")),
}


def _axes(path: jax.tree_util.KeyPath, ndim: int) -> Axes:
    """Goes by the end of the path, so it serves weights, gradients and optimiser state alike."""
    names = jax.tree_util.keystr(path, simple=True, separator="/").removesuffix("/weight").split("/")
    matrix = _MATRIX_AXES.get(names[-1])
    return [None] * (ndim - 2) + list(matrix) if matrix else []


def shardings(tree: PyTree, mesh: Mesh | None) -> PyTree[Sharding]:
    return jax.tree.map_with_path(lambda path, x: sharding(mesh, x.shape, _axes(path, x.ndim)), tree)


def for_training(tree: PyTree, mesh: Mesh | None) -> PyTree:
    return jax.tree.map_with_path(lambda path, x: constrain(x, mesh, *_axes(path, x.ndim)), tree)


def for_decoding(tree: PyTree, mesh: Mesh | None) -> PyTree:
    """Split over `tp` only: gathering weights over `fsdp` for every token would cost more than the token."""

    def gather(path: jax.tree_util.KeyPath, x: Array) -> Array:
        return constrain(x, mesh, *(axis if axis == "tp" else None for axis in _axes(path, x.ndim)))

    return jax.tree.map_with_path(gather, tree)
