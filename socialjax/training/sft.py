"""Supervised fine-tuning on the tokens of the answers."""

import dataclasses
from collections.abc import Callable, Sequence

from socialjax.model.policy import Policy
from socialjax.rl.losses import cross_entropy
from socialjax.rl.trees import Tokens, make_trees
from socialjax.rl.update import Optimizer, TokenObjective
from socialjax.runtime.mesh import put_batch
from socialjax.runtime.metrics import Stopwatch
from socialjax.training.stage import Item, Learner, Metrics, Run, draw, micro_batches, require_at_least, run_stage


@dataclasses.dataclass(frozen=True)
class SftSettings:
    steps: int
    batch_size: int
    micro_batch: int  # examples that one device takes at a time
    optimizer: Optimizer

    def __post_init__(self) -> None:
        require_at_least(0, "sft.", steps=self.steps)
        require_at_least(1, "sft.", batch_size=self.batch_size, micro_batch=self.micro_batch)


def fine_tune(
    run: Run,
    policy: Policy,
    settings: SftSettings,
    items: Sequence[Item],
    encode: Callable[[Item], tuple[Tokens, Tokens]],
) -> Policy:
    """`encode` turns an item into its prompt and its answer. Consumes the weights of `policy`."""
    model = policy.model
    slices, size = micro_batches(settings.batch_size, settings.micro_batch, model)

    def take_step(learner: Learner, step: int, _: Stopwatch) -> Metrics:
        examples = [encode(item) for item in draw(items, settings.batch_size, step, run.seed, "sft")]
        examples.sort(key=lambda example: len(example[0]) + len(example[1]))  # less padding
        prompts, answers = [prompt for prompt, _ in examples], [[answer] for _, answer in examples]
        batches = [put_batch((make_trees(prompts[part], answers[part], size), {}), model.mesh) for part in slices]
        return learner.update(TokenObjective(cross_entropy), batches)[0]

    return run_stage(run, "sft", policy, settings.optimizer, settings.steps, take_step)
