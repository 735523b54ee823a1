"""Times a whole GRPO step (sample, score, update) in socialjax and in TRL, each in a process of its own.

    python experiments/speed/grpo_step.py [--json]

Both train all weights in float32 with AdamW and beta = 0, on the same prompts and in the same micro-batches, with
layer checkpointing off. Every sample has exactly --new_tokens tokens, and no group is flat. The first step, which
compiles, is reported apart. Peak memory is the process's resident set, loading and compilation included.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from typing import Any

from harness import compare, parser_for

LEARNING_RATE = 1e-6


def make_prompts(args: argparse.Namespace, tokenizer: Any) -> list[str]:
    """Story text of exactly --prompt_tokens tokens."""
    from socialjax.data import stories

    prompts = []
    for index in range(args.prompts):
        text = " ".join(question.story for question in stories.load("stories", "train")[100 * index :][:100])
        prompts.append(tokenizer.decode(tokenizer.encode(text, add_special_tokens=False)[: args.prompt_tokens]))
        assert len(tokenizer.encode(prompts[-1], add_special_tokens=False)) == args.prompt_tokens
    return prompts


def distinct_rewards(count: int) -> list[float]:
    return [float(index) for index in range(count)]


def time_socialjax(args: argparse.Namespace) -> list[float]:
    import numpy as np

    from socialjax.model.policy import PolicySettings, load_policy
    from socialjax.rl.update import Optimizer
    from socialjax.runtime.mesh import make_mesh
    from socialjax.runtime.metrics import Stopwatch
    from socialjax.sampling.choice import SamplerSettings
    from socialjax.sampling.generate import generate
    from socialjax.training.grpo import Group, GrpoSettings, learn
    from socialjax.training.stage import Learner

    settings = GrpoSettings(args.steps, args.prompts, args.group_size, args.micro_batch, Optimizer(LEARNING_RATE), 0.0)
    sampler = SamplerSettings(args.new_tokens)
    learner = Learner(load_policy(args.model, PolicySettings("float32"), make_mesh(), train=True), settings.optimizer)
    model, chat = learner.policy.model, learner.policy.chat
    texts, seconds = make_prompts(args, chat.tokenizer), []
    for step in range(args.steps + 1):
        start = time.perf_counter()
        prompts, identities = [chat.encode(text) for text in texts], [(step, item) for item in range(len(texts))]
        samples = generate(
            model, learner.policy.variables, prompts, identities, sampler, (), group_size=args.group_size
        )
        replies = [[chat.decode(completion.tokens) for completion in group] for group in samples]
        groups = [
            Group("", prompt, group, np.array(distinct_rewards(len(reply))), {})
            for prompt, group, reply in zip(prompts, samples, replies, strict=True)
        ]
        metrics = learn(learner, None, groups, settings, sampler, Stopwatch())
        seconds.append(time.perf_counter() - start)
        assert metrics["grad_norm"] > 0 and {len(c.tokens) for group in samples for c in group} == {args.new_tokens}
    return seconds


def time_trl(args: argparse.Namespace) -> list[float]:
    import datasets
    import torch
    import transformers
    import trl

    starts, seconds = [], []

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_args: Any, **_kwargs: Any) -> None:
            starts.append(time.perf_counter())

        def on_step_end(self, *_args: Any, **_kwargs: Any) -> None:
            seconds.append(time.perf_counter() - starts[-1])

    def reward(completion_ids: Sequence[Sequence[int]], **_columns: Any) -> list[float]:
        assert [len(ids) for ids in completion_ids] == [args.new_tokens] * args.prompts * args.group_size
        return distinct_rewards(len(completion_ids))

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder,
            max_steps=args.steps + 1,
            num_generations=args.group_size,
            per_device_train_batch_size=args.micro_batch * args.group_size,
            gradient_accumulation_steps=args.prompts // args.micro_batch,
            max_completion_length=args.new_tokens,
            generation_kwargs={"min_new_tokens": args.new_tokens},
            learning_rate=LEARNING_RATE,
            beta=0.0,
            loss_type="grpo",
            bf16=False,
            gradient_checkpointing=False,
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trl.GRPOTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32),
            reward,
            config,
            train_dataset=datasets.Dataset.from_dict({"prompt": make_prompts(args, tokenizer)}),
            processing_class=tokenizer,
            callbacks=[Clock()],
        ).train()
    return seconds


CONTENDERS = {"socialjax": time_socialjax, "trl": time_trl}


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    first, *rest = CONTENDERS[name](args)
    return {"seconds": statistics.median(rest), "first_step_seconds": first, "steps": rest}


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS)
    parser.add_argument("--prompts", type=int, default=2)
    parser.add_argument("--group_size", type=int, default=8)
    parser.add_argument("--new_tokens", type=int, default=64)
    parser.add_argument("--micro_batch", type=int, default=1, help="groups per backward pass")
    parser.add_argument("--steps", type=int, default=2, help="timed steps after the first")
    args = parser.parse_args()
    if args.steps < 1 or args.prompts % args.micro_batch:
        parser.error("--steps must be at least 1, and --micro_batch must divide --prompts")
    results = compare(args, CONTENDERS, measure)
    speedup = results["trl"]["seconds"] / results["socialjax"]["seconds"]
    if args.json:
        print(json.dumps(results | {"speedup": speedup}, indent=2))
        return
    for name, result in results.items():
        first, peak = result["first_step_seconds"], result["peak_bytes"] / 1e9
        print(f"{name:10} {result['seconds']:6.1f} s a step (the first: {first:.1f} s), peak {peak:.1f} GB")
    print(f"socialjax runs at {speedup:.2f} times TRL's speed")


if __name__ == "__main__":
    main()
