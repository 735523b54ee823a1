"""Computes on a mesh in a process of its own, since the device count is fixed when JAX starts."""

import sys
from pathlib import Path

import jax
import numpy as np

out, devices, tp, *cluster = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
jax.config.update("jax_enable_compilation_cache", False)
if cluster:
    port, process = cluster
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, int(process), cluster_detection_method="deactivate", coordinator_bind_address=address
    )

from socialjax.engine.choice import SamplerSettings  # noqa: E402
from socialjax.engine.generate import generate  # noqa: E402
from socialjax.rl import group_advantages  # noqa: E402
from socialjax.runtime.checkpoints import Checkpoints  # noqa: E402
from socialjax.runtime.mesh import make_mesh  # noqa: E402
from socialjax.training.loop import draw  # noqa: E402
from tests.small import GROUP, mean_gradient, ragged_groups, small_model  # noqa: E402

mesh = make_mesh(int(tp))
model, variables = small_model(mesh)
prompts, groups, advantages = ragged_groups()
loss, grads = mean_gradient(model, variables, prompts, groups, advantages, size=mesh.shape["fsdp"])
samples = generate(model, variables, prompts, [(0,), (1,), (2,)], SamplerSettings(8), (), group_size=GROUP)
results = {
    "loss": loss,
    "grads": grads,
    "samples": [[one.tokens for one in group] for group in samples],
    "order": draw(range(50), 10, 1, 0),
    "shard": variables["params"]["layers"]["mlp"]["up_proj"]["weight"].addressable_shards[0].data.shape,
}
if not cluster:
    Checkpoints(Path(out) / "checkpoints").save(1, {"weights": variables})
    rewards = np.array([[0, 0, 1, 1], [-1, -3, np.nan, -2], [0.1] * 4, [np.nan, np.nan, 2, np.nan]], np.float32)
    by_pmap = jax.pmap(lambda r: group_advantages(r, "group"), "group", in_axes=1, out_axes=1)
    results["pmap"] = by_pmap(rewards.reshape(4, 2, 2)).reshape(4, 4)
    split = jax.sharding.PartitionSpec(None, "tp")
    results["shard_map"] = jax.shard_map(
        lambda r: group_advantages(r, "tp"), mesh=mesh, in_specs=split, out_specs=split
    )(rewards)
np.savez(Path(out) / f"{jax.process_index()}.npz", **results)
