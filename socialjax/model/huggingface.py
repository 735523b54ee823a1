"""Finding and reading checkpoints in Hugging Face's format. Only JSON and safetensors are read, never code."""

import dataclasses
import functools
import glob
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import PyTree

from socialjax.model import lora, partition, tensors
from socialjax.model.architecture import Architecture
from socialjax.model.decoder import Decoder, Variables
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.files import read_json
from socialjax.runtime.mesh import on_cpu
from socialjax.runtime.paths import AnyPath, as_path, children, download, in_bucket

PEFT_CONFIG = "adapter_config.json"
# Beside an export's weights: the adapter that they include. Servers would take a *.safetensors for more weights.
MERGED_ADAPTER = "socialjax.adapter"
SIDE_FILES = (
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
)


def locate(name_or_dir: str | AnyPath, *, weights: bool = True) -> Path:
    """The folder of a model, downloaded if `name_or_dir` is a hub name or in a bucket."""
    folder = Path(str(name_or_dir)).expanduser()
    if in_bucket(name_or_dir) or not folder.is_dir():
        folder = _download(str(name_or_dir), weights)
    if (folder / PEFT_CONFIG).is_file():
        raise UserError(
            f"{name_or_dir} holds a PEFT adapter, which socialjax does not read. Name the run that trained it, or a "
            "model with the adapter merged in."
        )
    if not (folder / "config.json").is_file():
        raise UserError(
            f"{name_or_dir} holds no config.json. Name a folder that transformers or socialjax export wrote."
        )
    return folder


@functools.cache
def _download(name: str, weights: bool) -> Path:
    """Only the files that count: the config names the index of the weights, and the index their files."""
    files = ["config.json", PEFT_CONFIG, *SIDE_FILES]
    folder = _download(name, False) if weights else _fetch(name, files)
    if not weights or not (folder / "config.json").is_file():
        return folder
    entries = tensors.entry_files(read_json(folder / "config.json"))
    files += [MERGED_ADAPTER, *entries]
    folder = _fetch(name, files)
    shards = [file for file in tensors.weight_files(folder) if file not in entries]
    return _fetch(name, files + shards) if shards else folder


def _fetch(name: str, files: list[str]) -> Path:
    if in_bucket(name):
        return download(file for file in children(as_path(name)) if file.name in files)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(map(glob.escape, files))))
    except Exception as error:  # a download that breaks off raises whatever its HTTP client does
        cause = str(error).strip().partition("\n")[0]
        if "No space left" in cause:
            raise UserError(f"The disk is too full to download {name}. Make room, or set HF_HOME to another.") from None
        refused = isinstance(error, ValueError | PermissionError) or _is_refusal(error) or _is_refusal(error.__cause__)
        raise (UserError if refused else Unreachable)(
            f"{name!r} is not a folder, and the Hugging Face hub did not serve it ({cause}). "
            "Check the name, the network and, for a gated model, HF_TOKEN."
        ) from None


def _is_refusal(error: BaseException | None) -> bool:
    return getattr(getattr(error, "response", None), "status_code", None) in (400, 401, 403, 404)


def read_model_config(name_or_dir: str | AnyPath, first_release: bool = False) -> dict[str, Any]:
    """With `first_release`, without the RoPE settings that version 0.1.0 passed over."""
    config = read_json(locate(name_or_dir, weights=False) / "config.json")
    unread = ["original_max_position_embeddings", *(["rope_scaling"] if config.get("rope_parameters") else [])]
    return {name: value for name, value in config.items() if not (first_release and name in unread)}


def read_architecture(name_or_dir: str | AnyPath, first_release: bool = False) -> Architecture:
    """As config.json gives it. Whether the output layer is really tied shows only in the weights."""
    return Architecture.from_config(read_model_config(name_or_dir, first_release))


def was_misread(name_or_dir: str | AnyPath) -> bool:
    """Whether version 0.1.0 made another model of this checkpoint than `transformers` does."""
    return read_architecture(name_or_dir, first_release=True) != _open(name_or_dir, first_release=False)[0]


def merged_adapter(name_or_dir: str | AnyPath) -> lora.Flat:
    """The adapter that an export's weights include. Empty for any other model."""
    file = locate(name_or_dir) / MERGED_ADAPTER
    stored = tensors.open_file(file) if file.is_file() else {}
    return {tuple(name.split(".")): tensor[:] for name, tensor in stored.items()}


def load(
    name_or_dir: str | AnyPath,
    dtype: DTypeLike = jnp.float32,
    *,
    param_dtype: DTypeLike | None = None,
    mesh: Mesh | None = None,
) -> tuple[Decoder, PyTree]:
    """A decoder that computes in `dtype`, and its weights in `param_dtype` (by default the same).

    With a mesh, each device's share is read straight from the files.
    """
    return _load(name_or_dir, dtype, param_dtype or dtype, mesh, {}, first_release=False)


def load_variables(
    name_or_dir: str | AnyPath,
    dtype: DTypeLike,
    param_dtype: DTypeLike,
    mesh: Mesh | None = None,
    *,
    first_release: bool = False,
) -> tuple[Decoder, Variables]:
    """As `load`, but where weights are kept in bfloat16, an export's adapter is taken out of them again.

    Rounding the merged weights would erase a small update. Apart, base and adapter compute what they did in training.
    """
    adapter = merged_adapter(name_or_dir) if jnp.dtype(param_dtype) != jnp.float32 else {}
    model, params = _load(name_or_dir, dtype, param_dtype, mesh, adapter, first_release)
    if not adapter:
        return model, {"params": params}
    tree = unflatten_dict(adapter)
    return model, {"params": params, "merged": jax.device_put(tree, partition.shardings(tree, mesh))}


def _open(name_or_dir: str | AnyPath, first_release: bool) -> tuple[Architecture, tensors.Tensors]:
    """As in `transformers`, the file overrules a config that calls the output layer tied. In 0.1.0 it did not."""
    arch, found = read_architecture(name_or_dir, first_release), tensors.open_weights(locate(name_or_dir))
    if arch.tied_head and tensors.HEAD in found and not first_release:
        embedding, head = found.setdefault(tensors.EMBEDDING, found[tensors.HEAD]), found[tensors.HEAD]
        arch = dataclasses.replace(arch, tied_head=tensors.are_equal(embedding, head))
    return arch, found


def _load(
    name_or_dir: str | AnyPath,
    dtype: DTypeLike,
    param_dtype: DTypeLike,
    mesh: Mesh | None,
    without: lora.Flat,
    first_release: bool,
) -> tuple[Decoder, PyTree]:
    """`without` is an adapter to subtract from the weights."""
    arch, found = _open(name_or_dir, first_release)
    model = Decoder(arch, jnp.dtype(dtype), mesh, products_only=on_cpu(mesh) and jnp.dtype(dtype) == jnp.bfloat16)
    shapes = jax.eval_shape(model.init_params, jax.random.key(0))
    shardings = flatten_dict(partition.shardings(shapes, mesh))

    def read(path: tuple[str, ...], shape: tuple[int, ...]) -> jax.Array:
        stacked, names = path[0] == "layers", tensors.names_of(path, arch.layers)
        for name in names:
            _check_tensor(name_or_dir, found, name, shape[stacked:])

        def share(index: Any) -> np.ndarray:
            parts = [found[name][index[stacked:]] for name in names]
            weight = np.stack(parts) if stacked else parts[0]
            if path[-1] == "weight" and (*path[:-1], "a") in without:
                down, up, scale = (without[*path[:-1], name] for name in ("a", "b", "scale"))
                weight = weight - (scale[:, None, None] * up[:, index[1]]) @ down[:, :, index[2]]
            return weight.astype(param_dtype)

        return jax.make_array_from_callback(shape, shardings[path], share)

    return model, unflatten_dict({path: read(path, x.shape) for path, x in flatten_dict(shapes).items()})


def _check_tensor(name_or_dir: str | AnyPath, found: tensors.Tensors, name: str, shape: tuple[int, ...]) -> None:
    if name not in found or tuple(found[name].get_shape()) != shape:
        raise UserError(
            f"{name_or_dir} has no tensor {name} of shape {shape}, which its config.json calls for. "
            "Download or save the model again."
        )
    if (stored := found[name].get_dtype()) not in tensors.FLOATS:
        raise UserError(f"{name_or_dir} holds {name} quantised, as {stored}. Use a checkpoint that is not quantised.")
