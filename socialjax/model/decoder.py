"""One decoder for Qwen2, Qwen2.5, Qwen3 and Llama. Weights keep their Hugging Face names and [out, in] layout."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PyTree

from socialjax.model.architecture import Architecture
from socialjax.model.attention import Heads, TreeAttention, pack
from socialjax.model.paged import PagedAttention
from socialjax.model.products import project
from socialjax.runtime.mesh import constrain

Variables = dict[str, PyTree]  # the collection "params", and those of ADAPTERS that there are
Hidden = Float[Array, "rows time width"]
Rotation = tuple[Float[Array, "rows time 1 half_head_dim"], Float[Array, "rows time 1 half_head_dim"]]
Attention = TreeAttention | PagedAttention
Carry = tuple[Hidden, Any]  # with the cache

ADAPTERS = ("merged", "lora")  # one taken out of an export's weights, which stays as it is, and one that is trained
NO_TOKEN = -1e30  # the logit of an id that has no text; finite, so that p * log p is 0
_init = nn.initializers.lecun_normal(in_axis=-1, out_axis=-2)
# Far above the usual 0.02: at a small model's learning rate, the embeddings of words that stand in the same places
# would merge before any layer had learned to tell them apart.
_init_embedding = nn.initializers.normal(0.3)


def rotate(x: Heads, rotation: Rotation) -> Heads:
    cos, sin = rotation
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


class Linear(nn.Module):
    outputs: int
    use_bias: bool
    rounded: bool = False

    @nn.compact
    def __call__(self, x: Hidden) -> Float[Array, "rows time outputs"]:
        y = project(x, self.param("weight", _init, (self.outputs, x.shape[-1])), rounded=self.rounded)
        for adapter in (self.variables[name] for name in ADAPTERS if self.has_variable(name, "a")):
            y += project(project(x, adapter["a"]), adapter["b"] * jax.lax.stop_gradient(adapter["scale"]))
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.outputs,)).astype(y.dtype)
        return y


class RMSNorm(nn.Module):
    eps: float

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        weight = self.param("weight", nn.initializers.ones, x.shape[-1:])
        wide = x.astype(jnp.float32)
        normed = wide * jax.lax.rsqrt(jnp.mean(wide**2, axis=-1, keepdims=True) + self.eps)
        return normed.astype(x.dtype) * weight.astype(x.dtype)


class SelfAttention(nn.Module):
    arch: Architecture
    rounded: bool

    @nn.compact
    def __call__(self, x: Hidden, cache: Any, rotation: Rotation, attention: Attention) -> tuple[Hidden, Any]:
        arch, linear = self.arch, functools.partial(Linear, rounded=self.rounded)

        def heads(name: str, count: int) -> Heads:
            return linear(count * arch.head_dim, arch.qkv_bias, name=name)(x).reshape(*x.shape[:2], count, -1)

        q, k, v = heads("q_proj", arch.heads), heads("k_proj", arch.kv_heads), heads("v_proj", arch.kv_heads)
        if arch.qk_norm:
            q, k = RMSNorm(arch.norm_eps, name="q_norm")(q), RMSNorm(arch.norm_eps, name="k_norm")(k)
        mixed, cache = attention(rotate(q, rotation), rotate(k, rotation), v, cache)
        return linear(arch.width, arch.out_bias, name="o_proj")(mixed.reshape(*x.shape[:2], -1)), cache


class MLP(nn.Module):
    arch: Architecture
    rounded: bool

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        linear = functools.partial(Linear, use_bias=self.arch.mlp_bias, rounded=self.rounded)
        gate = linear(self.arch.mlp_width, name="gate_proj")(x)
        up = linear(self.arch.mlp_width, name="up_proj")(x)
        return linear(self.arch.width, name="down_proj")(nn.silu(gate) * up)


class Block(nn.Module):
    arch: Architecture
    mesh: Mesh | None
    rounded: bool
    split_input: bool = False  # over `tp`, since the backward pass keeps every layer's

    @nn.compact
    def __call__(self, carry: Carry, rotation: Rotation, attention: Attention) -> tuple[Carry, None]:
        x, cache = carry
        if self.split_input:
            x = constrain(x, self.mesh, "fsdp", "tp")
        x = constrain(x, self.mesh, "fsdp")
        normed = RMSNorm(self.arch.norm_eps, name="input_layernorm")(x)
        attended, cache = SelfAttention(self.arch, self.rounded, name="self_attn")(normed, cache, rotation, attention)
        x += attended
        normed = RMSNorm(self.arch.norm_eps, name="post_attention_layernorm")(x)
        x += MLP(self.arch, self.rounded, name="mlp")(normed)
        return (x, cache), None


class Decoder(nn.Module):
    arch: Architecture
    dtype: DTypeLike = jnp.float32  # of the computation, whatever the weights are stored in
    mesh: Mesh | None = None
    remat: bool = False  # recompute each layer in the backward pass instead of storing its activations
    unrolled: bool = False  # take weights as `unstack` gives them; slower to compile, but no layer is copied
    text_vocab: int | None = None  # the tokenizer's size, where the output layer is wider
    products_only: bool = False  # only the products with weights are in `dtype`: a CPU has no other use for bfloat16

    @property
    def activation_dtype(self) -> DTypeLike:
        return jnp.float32 if self.products_only else self.dtype

    def setup(self) -> None:
        table = (self.arch.vocab, self.arch.width)
        self.embedding = self.param("embed_tokens", _init_embedding, table)
        self.head = self.embedding if self.arch.tied_head else self.param("lm_head", _init, table)
        self.norm = RMSNorm(self.arch.norm_eps)
        if self.unrolled:
            self.blocks = [Block(self.arch, self.mesh, self.products_only) for _ in range(self.arch.layers)]
        else:
            # Even without `remat`, only the products with weights are stored: the rest is cheaper to redo than to keep.
            stored = None if self.remat else jax.checkpoint_policies.dots_with_no_batch_dims_saveable
            self.layers = nn.scan(
                nn.remat(Block, prevent_cse=False, policy=stored),
                variable_axes=dict.fromkeys(("params", *ADAPTERS), 0),
                split_rngs={"params": True},
                in_axes=nn.broadcast,
                length=self.arch.layers,
            )(self.arch, self.mesh, self.products_only, self.remat)

    def __call__(
        self, tokens: Int[Array, "batch time"], mask: Bool[Array, "batch time"] | None = None
    ) -> Float[Array, "batch time vocab"]:
        """The logits of the whole output layer. `mask` is false on padding, which may stand anywhere."""
        tokens = jnp.asarray(tokens)
        mask = jnp.ones(tokens.shape, bool) if mask is None else jnp.asarray(mask, bool)
        (hidden,) = self.read_trees([tokens], [mask])
        return project(hidden, self.head, jnp.float32, self.products_only)

    def read_trees(
        self,
        tokens: Sequence[Int[Array, "trees*nodes time"]],
        masks: Sequence[Bool[Array, "trees*nodes time"]],
        childless: tuple[int, ...] = (),
    ) -> list[Hidden]:
        """Each level's final hidden states."""
        attention = TreeAttention(tuple(masks), childless, self.mesh)
        hidden, _ = self.read(pack(tokens, len(tokens[0])), attention.positions(), attention, None)
        return attention.unpack(hidden)

    def read(
        self, tokens: Int[Array, "rows time"], positions: Int[Array, "rows time"], attention: Attention, cache: PyTree
    ) -> tuple[Hidden, PyTree]:
        """`cache` is None, or a list of `Pages`: one for each layer if the decoder is unrolled, else one for all."""
        x = jnp.asarray(self.embedding)[tokens].astype(self.activation_dtype)
        if self.products_only:  # as in a rounded copy of the table. XLA would skip a cast there and back.
            x = jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7)
        angles = positions[..., None, None] * self.arch.rope_frequencies()
        rotation = jnp.cos(angles), jnp.sin(angles)
        if cache is None:
            (x, _), _ = self.layers((x, None), rotation, attention)
        else:
            cache = list(cache)
            for index, layers in enumerate(self.blocks if self.unrolled else [self.layers]):
                (x, (cache[index], _)), _ = layers((x, (cache[index], jnp.int32(0))), rotation, attention)
        return self.norm(x), cache

    def log_softmax(self, hidden: Hidden, temperature: float) -> Float[Array, "rows time vocab"]:
        """The policy's distribution over the next token. Sampler, learner and reference all take it from here."""
        logits = project(hidden, self.head, jnp.float32, self.products_only) / temperature
        if self.text_vocab is not None and self.text_vocab < self.arch.vocab:
            logits = jnp.where(jnp.arange(self.arch.vocab) < self.text_vocab, logits, NO_TOKEN)
        return nn.log_softmax(constrain(logits, self.mesh, "fsdp", None, "tp"))

    @nn.nowrap
    def init_params(self, key: Array) -> PyTree:
        return self.init(key, jnp.zeros((1, 1), jnp.int32))["params"]


def in_compute_dtype(model: Decoder, variables: Variables) -> Variables:
    """Rounds the weights as the decoder would. An adapter stays as it is, since it is scaled before it is rounded."""

    def rounded(path: jax.tree_util.KeyPath, x: Array) -> Array:
        is_vector = x.ndim == 1 + (path[0].key == "layers")  # a norm's weight or a bias
        return x if is_vector and model.products_only else x.astype(model.dtype)

    return variables | {"params": jax.tree.map_with_path(rounded, variables["params"])}


def split_layers(stacked: PyTree) -> list[PyTree]:
    leaves, structure = jax.tree.flatten(stacked)
    return [jax.tree.unflatten(structure, layer) for layer in zip(*map(jnp.unstack, leaves), strict=True)]


def unstack(variables: Variables) -> Variables:
    """Weights for an unrolled decoder: an array per layer instead of one stack."""
    return {
        collection: {name: value for name, value in tree.items() if name != "layers"}
        | {f"blocks_{index}": layer for index, layer in enumerate(split_layers(tree["layers"]))}
        for collection, tree in variables.items()
    }
