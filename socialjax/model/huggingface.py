"""Reading and writing checkpoints in Hugging Face's format. Only JSON and safetensors are read, never code."""

import fnmatch
import functools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import PyTree

from socialjax.model import lora, partition
from socialjax.model.architecture import Architecture
from socialjax.model.decoder import Decoder, Variables
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.mesh import fetch
from socialjax.runtime.paths import AnyPath, as_path, children, download, in_bucket, writing

_INDEX = "model.safetensors.index.json"
_SIDE_FILES = (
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
    if not (folder / "config.json").is_file():
        raise UserError(
            f"{name_or_dir} holds no config.json. Name a folder that transformers or socialjax export wrote."
        )
    return folder


@functools.cache
def _download(name: str, weights: bool) -> Path:
    patterns = ["config.json", *_SIDE_FILES, *([_INDEX, "model*.safetensors"] if weights else [])]
    if in_bucket(name):
        files = children(as_path(name))
        return download(file for file in files if any(fnmatch.fnmatch(file.name, one) for one in patterns))
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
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


def read_architecture(name_or_dir: str | AnyPath) -> Architecture:
    return Architecture.from_config(read_json(locate(name_or_dir, weights=False) / "config.json"))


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
    model = Decoder(read_architecture(name_or_dir), jnp.dtype(dtype), mesh)
    tensors = _open_tensors(locate(name_or_dir))
    shapes = jax.eval_shape(model.init_params, jax.random.key(0))
    shardings = flatten_dict(partition.shardings(shapes, mesh))

    def read(path: tuple[str, ...], shape: tuple[int, ...]) -> jax.Array:
        stacked = path[0] == "layers"
        names = _tensor_names(path, model.arch)
        for name in names:
            if name not in tensors or tuple(tensors[name].get_shape()) != shape[stacked:]:
                raise UserError(
                    f"{name_or_dir} has no tensor {name} of shape {shape[stacked:]}, which its config.json calls for. "
                    "Download or save the model again."
                )

        def share(index: Any) -> np.ndarray:
            parts = [tensors[name][index[stacked:]] for name in names]
            return (np.stack(parts) if stacked else parts[0]).astype(param_dtype or dtype)

        return jax.make_array_from_callback(shape, shardings[path], share)

    return model, unflatten_dict({path: read(path, x.shape) for path, x in flatten_dict(shapes).items()})


def export(variables: Variables, source: str | AnyPath, to: Path, shard_bytes: int = 4 << 30) -> None:
    """Writes the weights in float32, any adapter merged in, beside the config and tokenizer of `source`."""
    source = locate(source, weights=False)
    to.mkdir(parents=True, exist_ok=True)
    config, before = read_json(source / "config.json"), set(to.iterdir())
    try:
        with writing(to):
            write_weights(variables, read_architecture(source), to, shard_bytes)
            for name in _SIDE_FILES:
                if (source / name).is_file():
                    shutil.copyfile(source / name, to / name)
        # Written last: a folder without it is not taken for a model.
        write_json(to / "config.json", config | {"dtype": "float32", "torch_dtype": "float32"})
    except BaseException:  # half a model would only stand in the way of the next try
        for path in set(to.iterdir()) - before:
            path.unlink()
        raise


def write_weights(variables: Variables, arch: Architecture, to: Path, shard_bytes: int = 4 << 30) -> None:
    files: dict[str, str] = {}
    total = 0
    for number, shard in enumerate(_shards(variables, arch, shard_bytes), start=1):
        file = f"model-{number:05d}.safetensors"
        safetensors.numpy.save_file(shard, to / file, metadata={"format": "pt"})
        files |= dict.fromkeys(shard, file)
        total += sum(tensor.nbytes for tensor in shard.values())
    if number == 1:
        (to / file).replace(to / "model.safetensors")
    else:
        (to / _INDEX).write_text(json.dumps({"metadata": {"total_size": total}, "weight_map": files}, indent=2))


def _shards(variables: Variables, arch: Architecture, shard_bytes: int) -> Iterator[dict[str, np.ndarray]]:
    shard: dict[str, np.ndarray] = {}
    for path in flatten_dict(variables["params"]):
        weight = fetch(lora.merged_weight(variables, path))
        if shard and sum(tensor.nbytes for tensor in shard.values()) + weight.nbytes > shard_bytes:
            yield shard
            shard = {}
        shard |= zip(_tensor_names(path, arch), weight if path[0] == "layers" else [weight], strict=True)
    yield shard


def _tensor_names(path: tuple[str, ...], arch: Architecture) -> list[str]:
    if path[0] == "layers":
        return [f"model.layers.{layer}.{'.'.join(path[1:])}" for layer in range(arch.layers)]
    return ["lm_head.weight" if path[0] == "lm_head" else f"model.{path[0]}.weight"]


def _open_tensors(folder: Path) -> dict[str, Any]:
    single = (folder / "model.safetensors").is_file()
    if not single and not (folder / _INDEX).is_file():
        raise UserError(
            f"{folder} holds no model.safetensors. Finish its download or, since other formats can hold code, "
            "save it as safetensors."
        )
    tensors: dict[str, Any] = {}
    for file in ["model.safetensors"] if single else set(read_json(folder / _INDEX).get("weight_map", {}).values()):
        try:
            handle = safetensors.safe_open(folder / file, framework="numpy")
        except (OSError, safetensors.SafetensorError) as error:
            path = (folder / file).resolve()  # the hub's cache would only link to the same bytes again
            raise UserError(
                f"{folder / file} is missing or damaged ({error}). Delete {path}, and download or save it again."
            ) from None
        tensors |= {name: handle.get_slice(name) for name in handle.keys()}  # noqa: SIM118
    return tensors
