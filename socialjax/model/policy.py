"""A decoder with its weights and its tokenizer: what samples, and what is trained."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from socialjax.model import lora, partition
from socialjax.model.chat import Chat
from socialjax.model.decoder import Decoder, Variables
from socialjax.model.huggingface import load
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import seed_of

DTYPES = ("auto", "float32", "bfloat16")


@dataclasses.dataclass(frozen=True)
class Policy:
    model: Decoder
    variables: Variables
    chat: Chat

    @property
    def trainable(self) -> Variables:
        """All weights, unless there is an adapter: then all but the decoder's own."""
        adapted = "lora" in self.variables
        return {name: tree for name, tree in self.variables.items() if not (adapted and name == "params")}

    @property
    def frozen(self) -> Variables:
        return {name: tree for name, tree in self.variables.items() if name not in self.trainable}

    def with_weights(self, weights: Variables) -> "Policy":
        return dataclasses.replace(self, variables=self.variables | weights)


@dataclasses.dataclass(frozen=True)
class PolicySettings:
    dtype: str = "auto"
    thinking: bool = False
    remat: bool = False
    lora_rank: int = 0  # 0 trains all weights
    lora_alpha: float = 16.0
    lora_targets: str = "_proj"

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise UserError(f"The dtype {self.dtype!r} is not one of {', '.join(DTYPES)}.")
        if self.lora_rank < 0:
            raise UserError(f"model.lora_rank is {self.lora_rank}. Use 0 to train all weights, or a positive rank.")


def load_policy(
    name_or_dir: str | Path, settings: PolicySettings, mesh: Mesh | None, *, train: bool = False, seed: int = 0
) -> Policy:
    """With `train`, the trainable weights are float32 masters: bfloat16 would round small updates away."""
    chat = Chat.load(name_or_dir, settings.thinking)
    dtype = _fastest_dtype() if settings.dtype == "auto" else settings.dtype
    masters = train and not settings.lora_rank
    model, params = load(name_or_dir, dtype, param_dtype=jnp.float32 if masters else dtype, mesh=mesh)
    variables = {"params": params}
    if settings.lora_rank:
        key = jax.random.key(seed_of(seed, "lora"))
        adapter = lora.init_adapter(params, key, settings.lora_rank, settings.lora_alpha, settings.lora_targets)
        variables["lora"] = jax.device_put(adapter, partition.shardings(adapter, mesh))
    return Policy(model.clone(remat=settings.remat, text_vocab=chat.vocab), variables, chat)


def _fastest_dtype() -> str:
    """bfloat16 on TPUs and on GPUs since Ampere. A CPU or a T4 has no fast bfloat16."""
    device = jax.devices()[0]
    fast = device.platform == "tpu" or float(getattr(device, "compute_capability", 0)) >= 8
    return "bfloat16" if fast else "float32"
