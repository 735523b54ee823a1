"""The one training loop. It is given a step, and adds metrics, validation, checkpoints and resuming."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import grain
import jax
from jaxtyping import PyTree

from socialjax.model.decoder import Decoder
from socialjax.model.policy import Policy
from socialjax.rl.update import Objective, Optimizer, update
from socialjax.runtime import hosts, mappings, stopping, usage
from socialjax.runtime.checkpoints import DIVERGED, Checkpoints
from socialjax.runtime.dashboards import WeightsAndBiases
from socialjax.runtime.errors import Stopped, UserError, require_at_least
from socialjax.runtime.mesh import batch_shards
from socialjax.runtime.metrics import MetricsLog, Stopwatch, forget_after
from socialjax.runtime.paths import AnyPath, remove_folder
from socialjax.runtime.seeds import seed_of

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Metrics = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Workspace:
    """Where a run saves and logs."""

    folder: AnyPath
    seed: int
    checkpoint_every: int
    checkpoints_kept: int = 1
    profile: bool = False
    wandb: WeightsAndBiases | None = None

    def checkpoints(self, stage: str) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints" / stage, 1 if stage == "best" else self.checkpoints_kept)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How long and how fast a supervised stage trains."""

    steps: int
    batch_size: int
    micro_batch: int  # examples that one device takes at a time
    optimizer: Optimizer

    @classmethod
    def of(cls, stage: str, fields: Mapping[str, Any]) -> "Schedule":
        steps, batch_size, micro_batch = fields["steps"], fields["batch_size"], fields["micro_batch"]
        require_at_least(0, f"{stage}.", steps=steps)
        require_at_least(1, f"{stage}.", batch_size=batch_size, micro_batch=micro_batch)
        return cls(steps, batch_size, micro_batch, Optimizer(**fields["optimizer"]))


@dataclasses.dataclass(frozen=True)
class Validation:
    every: int
    measure: Callable[[Policy], Metrics]
    key: str  # the metric that the best checkpoint is highest in


class Learner:
    """A policy under training. Each update consumes the previous weights, so hold on to the learner, not to them."""

    def __init__(self, policy: Policy, optimizer: Optimizer) -> None:
        self.policy, self._optimizer = policy, optimizer
        self.opt_state = optimizer.init(policy.trainable, policy.model.mesh)

    def update(
        self, objective: Objective, batches: Sequence[PyTree], skipped: int = 0, most: int = 0
    ) -> tuple[Metrics, list[PyTree]]:
        policy = self.policy
        weights, self.opt_state, metrics, outputs = update(
            policy.model,
            objective,
            self._optimizer,
            policy.trainable,
            policy.frozen,
            self.opt_state,
            batches,
            skipped,
            most,
        )
        self.policy = policy.with_weights(weights)
        return metrics, outputs


def take_steps(
    workspace: Workspace,
    name: str,
    policy: Policy,
    optimizer: Optimizer,
    steps: int,
    take_step: Callable[[Learner, int, Stopwatch], Metrics],
    validation: Validation | None = None,
) -> Policy:
    """Takes the steps that the run folder still lacks, and consumes the weights of `policy`.

    `take_step` must depend on nothing but its arguments. A step that uses up a `usage.allowance` is the last.
    """
    checkpoints = workspace.checkpoints(name)
    checkpoints.discard_unfinished()
    done = checkpoints.latest() or 0
    if done > steps:
        raise UserError(f"{workspace.folder} has already taken {done} {name} steps. Ask for at least that many.")
    forget_after(workspace.folder, name, done)
    if done:
        log.info("%s: restoring step %d of %d", name, done, steps)
        policy = policy.with_weights(checkpoints.replace(done, "weights", policy.trainable))
    if done == steps:
        return policy
    learner = Learner(policy, optimizer)
    if done:
        learner.opt_state = checkpoints.replace(done, "optimizer", learner.opt_state)
    elif validation:
        if (best := workspace.checkpoints("best").folder).exists():  # of a start whose settings may have been others
            hosts.on_first(lambda: remove_folder(best))
        _validate(workspace, validation, policy, step=0)

    with (
        contextlib.closing(MetricsLog(workspace.folder, name, done, steps, workspace.wandb)) as metrics_log,
        stopping.deferred(),
        checkpoints.in_background() as save,
        usage.refunded_on_error() as keep_usage,
    ):
        for step in range(done + 1, steps + 1):
            mappings.make_room()
            stopwatch = Stopwatch()
            traced = workspace.profile and step == min(done + 2, steps)  # the first step mostly compiles
            with (
                _trace(workspace.folder / "tensorboard" / name) if traced else contextlib.nullcontext(),
                stopwatch("step"),
            ):
                metrics = take_step(learner, step, stopwatch)
            if not math.isfinite(metrics["loss"] + metrics["grad_norm"]):
                raise UserError(f"The loss or its gradient is not finite at {name} step {step}. {DIVERGED}")
            is_last = step == steps or usage.is_used_up()
            if validation and (step % validation.every == 0 or is_last):
                with stopwatch("validation"):
                    metrics |= _validate(workspace, validation, learner.policy, step)
            metrics_log.write(step, metrics | stopwatch.seconds)
            if (stop := stopping.asked()) or step % workspace.checkpoint_every == 0 or is_last:
                metrics_log.flush()
                save(step, {"weights": learner.policy.trainable, "optimizer": learner.opt_state})
                keep_usage()
            if stop:
                raise Stopped
            if is_last:
                break
    return learner.policy


def _trace(folder: AnyPath) -> contextlib.AbstractContextManager[None]:
    log.info("Writing a trace of this step to %s", folder / "plugins" / "profile")
    return jax.profiler.trace(str(folder))


def _validate(workspace: Workspace, validation: Validation, policy: Policy, step: int) -> Metrics:
    measured = validation.measure(policy)
    best = workspace.checkpoints("best")
    best.discard_unfinished()
    best_step = best.latest()
    # A resumed run passes steps again that it has validated before it was killed.
    improved = best_step is None or (
        step > best_step and measured[validation.key] > best.info(best_step)[validation.key]
    )
    if improved:
        best.save(step, {"weights": policy.trainable}, measured)
    log.info("validation at step %d: %s %.3f%s", step, validation.key, measured[validation.key], " (best)" * improved)
    return {f"validation/{name}": value for name, value in measured.items()}


def draw(items: Sequence[Item], count: int, step: int, *identity: int | str) -> list[Item]:
    """The items of a step (from 1), in an order that is shuffled anew each epoch and the same on every host."""
    stream = grain.MapDataset.source(items).shuffle(seed_of(*identity)).repeat()
    return [stream[index] for index in range((step - 1) * count, step * count)]


def micro_batches(total: int, per_device: int, model: Decoder) -> tuple[list[slice], int]:
    """Slices of `total` trees, and the size that each is filled up to."""
    shards = batch_shards(model.mesh)
    size = min(per_device, -(-total // shards)) * shards
    return [slice(start, start + size) for start in range(0, total, size)], size
