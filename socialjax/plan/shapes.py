"""Models and batches as shapes on a mesh, laid out as a run lays them out."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import PyTree

from socialjax.model import lora, partition
from socialjax.model.architecture import Architecture
from socialjax.model.decoder import Decoder
from socialjax.model.heads import Heads
from socialjax.model.huggingface import read_architecture
from socialjax.model.policy import Network, PolicySettings
from socialjax.model.scratch import ScratchSize
from socialjax.plan.published import PUBLISHED, from_scratch
from socialjax.runtime.mesh import sharding
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import is_run, read_config
from socialjax.training.heads import Backbone
from socialjax.training.saved import SCRATCH, base_model, policy_settings


@dataclasses.dataclass(frozen=True)
class Models:
    """Stands in for the functions that load a model."""

    mesh: Mesh
    scratch: ScratchSize

    def load(self, name: str, settings: PolicySettings, *, train: bool = False) -> Network:
        if settings.dtype == "auto":  # as on a TPU, whichever devices stand for it
            settings = dataclasses.replace(settings, dtype="bfloat16")
        arch = self._architecture(name)
        mesh = partition.mesh_for(arch, self.mesh)
        # Most tokenizers are smaller than their output layer, and by how much does not change the memory.
        model = Decoder(arch, settings.compute_dtype(mesh), mesh, settings.remat, text_vocab=arch.vocab - 1)
        stored = settings.stored_dtype(mesh, train)

        def create() -> PyTree:
            key = jax.random.key(0)
            params = jax.tree.map(lambda x: x.astype(stored), Decoder(arch).init_params(key))
            adapter = settings.lora_rank, settings.lora_alpha, settings.lora_targets
            return {"params": params} | ({"lora": lora.init_adapter(params, key, *adapter)} if adapter[0] else {})

        return Network(model, weights(create, mesh))

    def scorer(self, backbone: Backbone, count: int, *, surprise: bool) -> Network:
        network = self.load(backbone.name, backbone.settings, train=True)

        def create() -> PyTree:
            hidden, logprobs = jnp.zeros((1, 1, network.model.arch.width)), jnp.zeros((1, 1)) if surprise else None
            return {"head": Heads(count).init(jax.random.key(0), hidden, logprobs, jnp.ones((1, 1), bool))["params"]}

        return network.with_weights(weights(create, network.model.mesh))

    def trained(self, folder: AnyPath, dtype: str) -> Network:
        """The policy of a run."""
        model = read_config(folder)["model"]
        return self.load(str(folder), policy_settings(model | {"dtype": dtype}), train=True)

    def trained_scorer(self, folder: AnyPath, count: int, *, surprise: bool) -> Network:
        config = read_config(folder)
        backbone = Backbone.of(config["model"], config["heads"])
        return self._of_run(config["model"]).scorer(backbone, count, surprise=surprise)

    def _of_run(self, model: dict) -> "Models":
        return Models(self.mesh, ScratchSize(**model["scratch"]))

    def _architecture(self, name: str) -> Architecture:
        if is_run(folder := as_path(name)):
            return read_architecture(base_model(folder, read_config(folder)["model"]["name"]))
        return from_scratch(self.scratch) if name == SCRATCH else PUBLISHED.get(name) or read_architecture(name)


def weights(create: Callable[[], PyTree], mesh: Mesh | None) -> PyTree:
    """What `create` would return, split as weights are in training."""
    tree = jax.eval_shape(create)
    return placed(tree, partition.shardings(tree, mesh))


def batch(tree: PyTree, mesh: Mesh | None, *axes: str) -> PyTree:
    """Split by rows, and then over `axes`."""
    return placed(tree, jax.tree.map(lambda x: sharding(mesh, x.shape, ["fsdp", *axes]), tree))


def placed(tree: PyTree, shardings: PyTree) -> PyTree:
    return jax.tree.map(lambda x, where: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=where), tree, shardings)


def arrays(tree: PyTree) -> dict[int, jax.ShapeDtypeStruct]:
    """By identity: one object stands for one array on the devices, wherever else it is named."""
    return {id(leaf): leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.ShapeDtypeStruct)}


def bytes_per_chip(tree: PyTree) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in arrays(tree).values())
