"""A decoder with its weights and its tokenizer: what samples, and what is trained."""

import dataclasses
import logging
from typing import Self

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from socialjax.model import lora, partition
from socialjax.model.chat import Chat
from socialjax.model.decoder import Decoder, Variables
from socialjax.model.huggingface import load_variables, read_architecture
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.seeds import seed_of

log = logging.getLogger(__name__)

DTYPES = ("auto", "float32", "bfloat16")


@dataclasses.dataclass(frozen=True)
class Network:
    model: Decoder
    variables: Variables

    @property
    def trainable(self) -> Variables:
        """All weights, unless there is an adapter: then all but the checkpoint's own."""
        fixed = ("params", "merged") if "lora" in self.variables else ()
        return {name: tree for name, tree in self.variables.items() if name not in fixed}

    @property
    def frozen(self) -> Variables:
        return {name: tree for name, tree in self.variables.items() if name not in self.trainable}

    def with_weights(self, weights: Variables) -> Self:
        return dataclasses.replace(self, variables=self.variables | weights)


@dataclasses.dataclass(frozen=True)
class Policy(Network):
    """A model with its weights. `chat.encode(text)` gives a text's tokens."""

    chat: Chat


@dataclasses.dataclass(frozen=True)
class PolicySettings:
    dtype: str = "auto"
    thinking: bool = False
    remat: bool = False
    lora_rank: int = 0  # 0 trains all weights
    lora_alpha: float = 16.0
    lora_targets: str = "_proj"
    first_release: bool = False  # read the checkpoint as version 0.1.0 did, for the runs that it trained

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise UserError(f"The dtype {self.dtype!r} is not one of {', '.join(DTYPES)}.")
        if self.lora_rank < 0:
            raise UserError(f"model.lora_rank is {self.lora_rank}. Use 0 to train all weights, or a positive rank.")

    def compute_dtype(self, mesh: Mesh | None) -> jnp.dtype:
        """`auto` is bfloat16 on TPUs and on GPUs since Ampere. On a CPU, results should not depend on its kind."""
        if self.dtype != "auto":
            return jnp.dtype(self.dtype)
        device = jax.devices()[0] if mesh is None else mesh.devices.flat[0]
        fast = device.platform == "tpu" or float(getattr(device, "compute_capability", 0)) >= 8
        return jnp.dtype("bfloat16" if fast else "float32")

    def stored_dtype(self, mesh: Mesh | None, train: bool) -> jnp.dtype:
        """Weights under training are float32 masters: bfloat16 would round small updates away."""
        return jnp.dtype("float32") if train and not self.lora_rank else self.compute_dtype(mesh)


def load_policy(
    name_or_dir: str | AnyPath, settings: PolicySettings, mesh: Mesh | None, *, train: bool = False, seed: int = 0
) -> Policy:
    """A large model gets a mesh of its own, so take the mesh from the policy's model."""
    chat = Chat.load(name_or_dir, settings.thinking)
    given, mesh = mesh, partition.mesh_for(read_architecture(name_or_dir, settings.first_release), mesh)
    if mesh is not None and mesh is not given:
        log.info("%s is large, so it is split with tp=%d.", name_or_dir, mesh.shape["tp"])
    dtype, stored = settings.compute_dtype(mesh), settings.stored_dtype(mesh, train)
    model, variables = load_variables(name_or_dir, dtype, stored, mesh, first_release=settings.first_release)
    if settings.lora_rank:
        params, key = variables["params"], jax.random.key(seed_of(seed, "lora"))
        adapter = lora.init_adapter(params, key, settings.lora_rank, settings.lora_alpha, settings.lora_targets)
        variables["lora"] = jax.device_put(adapter, partition.shardings(adapter, mesh))
    return Policy(model.clone(remat=settings.remat, text_vocab=chat.vocab), variables, chat)
