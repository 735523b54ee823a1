"""Low-rank adapters (Hu et al. 2021, arXiv 2106.09685): W x + (alpha / rank) B A x.

An adapter is the variable collection "lora". It carries its own scale, so a checkpoint needs no settings to be read.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, PyTree

from socialjax.model.decoder import ADAPTERS, Variables
from socialjax.runtime.errors import UserError

Flat = dict[tuple[str, ...], np.ndarray]  # an adapter on the host, by path


def init_adapter(params: PyTree, key: Array, rank: int, alpha: float, targets: str) -> PyTree:
    """An adapter that changes nothing yet, on the layer matrices whose names match the expression `targets`."""
    matrices = {path[:-1]: w for path, w in flatten_dict(params).items() if path[0] == "layers" and w.ndim == 3}
    try:
        chosen = sorted(path for path in matrices if re.search(targets, ".".join(path)))
    except re.error as error:
        raise UserError(f"The LoRA targets {targets!r} are not a regular expression: {error}.") from None
    if not chosen:
        names = ", ".join(".".join(path) for path in matrices)
        raise UserError(f"The LoRA targets {targets!r} match no weight. Match some of: {names}.")
    adapter = {}
    for path, subkey in zip(chosen, jax.random.split(key, len(chosen)), strict=True):
        layers, outputs, inputs = matrices[path].shape
        adapter[path] = {
            "a": jax.random.uniform(subkey, (layers, rank, inputs), minval=-1, maxval=1) * inputs**-0.5,
            "b": jnp.zeros((layers, outputs, rank)),
            "scale": jnp.full((layers,), alpha / rank, jnp.float32),
        }
    return unflatten_dict(adapter)


def joined(*adapters: Flat) -> Flat:
    """One adapter that adds what all of these add, with their ranks side by side."""
    result: Flat = {}
    for module in {path[:-1] for adapter in adapters for path in adapter}:
        parts = [
            [adapter[*module, name] for name in ("a", "b", "scale")]
            for adapter in adapters
            if (*module, "a") in adapter
        ]
        result[*module, "a"] = np.concatenate([down for down, _, _ in parts], axis=1)
        result[*module, "b"] = np.concatenate([up * scale[:, None, None] for _, up, scale in parts], axis=2)
        result[*module, "scale"] = np.ones_like(parts[0][2])
    return result


def merged_weight(variables: Variables, path: tuple[str, ...]) -> Float[Array, "..."]:
    """One weight in float32, with its adapters added."""
    weight = flatten_dict(variables["params"])[path].astype(jnp.float32)
    for adapter in (flatten_dict(variables.get(collection, {})) for collection in ADAPTERS):
        if path[-1] == "weight" and (*path[:-1], "a") in adapter:
            down, up, scale = (adapter[*path[:-1], name] for name in ("a", "b", "scale"))
            weight += jnp.einsum("l,lor,lri->loi", scale, up, down, precision="highest")
    return weight
