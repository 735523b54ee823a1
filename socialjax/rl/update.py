"""One optimiser step from any number of micro-batches, for any objective."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, PyTree

from socialjax.model import partition
from socialjax.model.decoder import Decoder, Variables
from socialjax.rl.losses import Mean, token_mean
from socialjax.rl.trees import Trees, leaf_logprobs
from socialjax.runtime.errors import UserError

# (model, variables, micro-batch) -> means by name, "loss" among them, and what the caller wants back per micro-batch.
# It is a static argument of the compiled program, so it must be hashable.
Objective = Callable[[Decoder, Variables, PyTree], tuple[dict[str, Mean], PyTree]]


@dataclasses.dataclass(frozen=True)
class TokenObjective:
    """A loss on the log-probabilities of the leaves. A micro-batch is the trees and the loss's further arguments."""

    loss: Callable[..., dict[str, Mean]]
    temperature: float = 1.0

    def __call__(
        self, model: Decoder, variables: Variables, batch: tuple[Trees, dict[str, Array]]
    ) -> tuple[dict[str, Mean], Array]:
        trees, arguments = batch
        logprobs, entropy = leaf_logprobs(model, variables, trees, self.temperature)
        mask = trees.leaf_mask
        return self.loss(logprobs, mask, **arguments) | {"entropy": token_mean(entropy, mask)}, logprobs


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """AdamW with clipping. The schedule has a horizon of its own, so that adding steps continues a run."""

    learning_rate: float
    warmup_steps: int = 0
    decay_steps: int | None = None  # cosine decay to a tenth over so many updates after the warm-up; None is constant
    weight_decay: float = 0.0
    max_grad_norm: float | None = 1.0
    b1: float = 0.9
    b2: float = 0.999

    def __post_init__(self) -> None:
        optional = [value for value in (self.decay_steps, self.max_grad_norm) if value is not None]
        if min(self.learning_rate, self.warmup_steps, self.weight_decay) < 0 or min(optional, default=1) <= 0:
            raise UserError(f"{self} has a negative setting, or 0 where None turns a feature off.")

    def schedule(self, count: Array) -> Array:
        rate = self.learning_rate * jnp.minimum((count + 1) / (self.warmup_steps + 1), 1)
        if self.decay_steps is None:
            return rate
        return optax.cosine_decay_schedule(1, self.decay_steps, 0.1)(jnp.maximum(count - self.warmup_steps, 0)) * rate

    def transform(self) -> optax.GradientTransformation:
        def matrices(weights: Variables) -> PyTree:
            names = {"weight", "a", "b"}  # stacked by layer, so three dimensions; a norm's weight has two
            return jax.tree.map_with_path(lambda path, x: x.ndim == 3 and path[-1].key in names, weights)

        return optax.chain(
            optax.clip_by_global_norm(self.max_grad_norm or float("inf")),
            optax.adamw(self.schedule, self.b1, self.b2, weight_decay=self.weight_decay, mask=matrices),
        )

    def init(self, weights: Variables, mesh: Mesh | None) -> optax.OptState:
        init = self.transform().init
        return jax.jit(init, out_shardings=partition.shardings(jax.eval_shape(init, weights), mesh))(weights)


def gradient(
    model: Decoder,
    objective: Objective,
    weights: Variables,
    frozen: Variables,
    batches: Sequence[PyTree],
    most: int = 0,
) -> tuple[Variables, dict[str, Mean], list[PyTree]]:
    """The gradient of the loss's *sum* over all micro-batches, the means, and each micro-batch's outputs.

    A lone micro-batch needs no sum beside its gradient. That is another program, so if their number varies from
    step to step, give the `most` that there can be.
    """
    alone = len(batches) == 1 and most <= 1
    grads = None if alone else _keeping_shardings(_zeros_like, weights)(weights)
    means, outputs = [], []
    for batch in batches:
        grads, batch_means, output = accumulate(model, objective, grads, weights, frozen, batch)
        jax.block_until_ready(batch_means)  # queued micro-batches would each hold their working memory
        means.append(batch_means)
        outputs.append(output)
    assert grads is not None
    return grads, jax.tree.map(lambda *parts: sum(parts), *means) if means else {}, outputs


def update(
    model: Decoder,
    objective: Objective,
    optimizer: Optimizer,
    weights: Variables,
    frozen: Variables,
    opt_state: optax.OptState,
    batches: Sequence[PyTree],
    skipped: int = 0,
    most: int = 0,
) -> tuple[Variables, optax.OptState, dict[str, float], list[PyTree]]:
    """One step. It consumes `weights` and `opt_state`: their buffers are reused.

    `skipped` joins the loss's count: terms that are not in `batches`, since they and their gradients are 0.
    """
    grads, means, outputs = gradient(model, objective, weights, frozen, batches, most)
    total, count = np.array(means.pop("loss", (0, 0)), np.float32)
    count += skipped
    weights, opt_state, norm = applier(weights, opt_state)(optimizer, weights, opt_state, grads, count)
    metrics = {name: float(mean.value) for name, mean in means.items()}
    return weights, opt_state, metrics | {"loss": float(total / max(count, 1)), "grad_norm": float(norm)}, outputs


@functools.partial(jax.jit, static_argnames=("model", "objective"), donate_argnames="grads")
def accumulate(
    model: Decoder, objective: Objective, grads: Variables | None, weights: Variables, frozen: Variables, batch: PyTree
) -> tuple[Variables, dict[str, Mean], PyTree]:
    def total_loss(weights: Variables) -> tuple[Array, PyTree]:
        means, output = objective(model, frozen | weights, batch)
        return means["loss"].total, (means, output)

    new, (means, output) = jax.grad(total_loss, has_aux=True)(weights)
    total = new if grads is None else jax.tree.map(jnp.add, grads, new)
    return partition.for_training(total, model.mesh), means, output


def applier(weights: Variables, opt_state: optax.OptState) -> Callable:
    return _keeping_shardings(_apply, (weights, opt_state, None), static_argnums=(0,), donate_argnums=(1, 2))


def _apply(
    optimizer: Optimizer, weights: Variables, opt_state: optax.OptState, grads: Variables, count: Array
) -> tuple[Variables, optax.OptState, Array]:
    grads = jax.tree.map(lambda grad: grad / jnp.maximum(count, 1), grads)
    updates, opt_state = optimizer.transform().update(grads, opt_state, weights)
    return optax.apply_updates(weights, updates), opt_state, optax.tree.norm(grads)


def _zeros_like(weights: Variables) -> Variables:
    return jax.tree.map(jnp.zeros_like, weights)


def _keeping_shardings(function: Callable, like: PyTree, **options: tuple[int, ...]) -> Callable:
    """`jax.jit` with outputs laid out like `like`, so that the next step meets the program it has compiled."""
    return jax.jit(function, out_shardings=jax.tree.map(lambda x: x.sharding, like), **options)  # type: ignore[call-overload]
