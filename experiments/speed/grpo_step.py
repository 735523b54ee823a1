"""Times a whole GRPO step (sample, score, update) in socialjax, TRL and Tunix.

    python3 -m venv runs/tunix && runs/tunix/bin/pip install google-tunix==0.1.7
    python experiments/speed/grpo_step.py --tunix=runs/tunix/bin/python

All train all weights with AdamW and beta = 0, on the same prompts, and recompute layers only with --remat. Each
samples the whole batch at once. Every sample has exactly --new_tokens tokens, and no group is flat. The first step,
which compiles, is reported apart. Peak memory is the process's resident set, loading and compilation included, and on
a GPU also the most that its arrays took there.

With --dtype=bfloat16 socialjax keeps weights and optimiser in float32. TRL gets both in bfloat16, which is faster and
smaller.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import Result, compare, limit, parser_for, prompt_text

LEARNING_RATE = 1e-6


def make_prompts(args: argparse.Namespace, tokenizer: Any) -> list[str]:
    return [prompt_text(index, args.prompt_tokens, tokenizer) for index in range(args.prompts)]


def timings(seconds: Sequence[float], sampling: Sequence[float] = ()) -> Result:
    part = {"sampling_seconds": statistics.median(sampling[1:])} if sampling else {}
    return {"seconds": statistics.median(seconds[1:]), **part, "first_seconds": seconds[0]}


def distinct_rewards(count: int) -> list[float]:
    return [float(index) for index in range(count)]


def time_socialjax(args: argparse.Namespace) -> Result:
    import numpy as np

    from socialjax.engine.choice import SamplerSettings
    from socialjax.engine.generate import generate
    from socialjax.model import flops
    from socialjax.model.policy import PolicySettings, load_policy
    from socialjax.rl.update import Optimizer
    from socialjax.runtime.mesh import describe_devices, make_mesh
    from socialjax.runtime.metrics import Stopwatch
    from socialjax.training.groups import Group
    from socialjax.training.grpo import GrpoSettings, learn
    from socialjax.training.loop import Learner

    settings = GrpoSettings(args.steps, args.prompts, args.group_size, args.micro_batch, Optimizer(LEARNING_RATE), 0.0)
    sampler = SamplerSettings(args.new_tokens)
    learner = Learner(
        load_policy(args.model, PolicySettings(args.dtype, remat=args.remat), make_mesh(), train=True),
        settings.optimizer,
    )
    model, chat = learner.policy.model, learner.policy.chat
    texts, seconds, sampling = make_prompts(args, chat.tokenizer), [], []
    for step in range(args.steps):
        start = time.perf_counter()
        prompts, identities = [chat.encode(text) for text in texts], [(step, item) for item in range(len(texts))]
        samples = generate(
            model, learner.policy.variables, prompts, identities, sampler, (), group_size=args.group_size
        )
        replies = [[chat.decode(completion.tokens) for completion in group] for group in samples]
        sampling.append(time.perf_counter() - start)
        groups = [
            Group("", prompt, group, np.array(distinct_rewards(len(reply))), {})
            for prompt, group, reply in zip(prompts, samples, replies, strict=True)
        ]
        metrics = learn(learner, None, groups, settings, sampler, Stopwatch())
        seconds.append(time.perf_counter() - start)
        assert metrics["grad_norm"] > 0 and {len(c.tokens) for group in samples for c in group} == {args.new_tokens}
    rows = args.prompts * args.group_size
    levels = [(args.prompts, args.prompt_tokens), (rows, args.new_tokens)]
    work = 4 * flops.forward(model.arch, levels, logits=rows * args.new_tokens)
    result = timings(seconds, sampling) | limit(work, args.dtype)
    updating = result["seconds"] - result["sampling_seconds"]
    print(f"Devices: {describe_devices()}", file=sys.stderr)
    return result | {
        "sampled_tokens_per_second": rows * args.new_tokens / result["sampling_seconds"],
        "update_share_of_limit": 0.75 * result["limit_seconds"] / updating,  # three of the four passes
    }


def trl_generation(args: argparse.Namespace, on_gpu: bool) -> dict[str, Any]:
    if args.trl_generation == "continuous":
        return {
            "generation_kwargs": {"eos_token_id": -1},
            "use_transformers_continuous_batching": True,
            "transformers_continuous_batching_config": {"use_cuda_graph": on_gpu, "max_memory_percent": 0.15},
        }
    cache = "static" if args.trl_generation == "compiled" else None  # `generate` compiles for a static cache
    return {"generation_kwargs": {"min_new_tokens": args.new_tokens}, "cache_implementation": cache}


def time_trl(args: argparse.Namespace) -> Result:
    import datasets
    import torch
    import transformers
    import trl

    starts, seconds, sampling = [], [], []

    class Clock(transformers.TrainerCallback):
        def on_step_begin(self, *_args: Any, **_kwargs: Any) -> None:
            starts.append(time.perf_counter())

        def on_step_end(self, *_args: Any, **_kwargs: Any) -> None:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - starts[-1])

    def reward(completion_ids: Sequence[Sequence[int]], **_columns: Any) -> list[float]:
        assert [len(ids) for ids in completion_ids] == [args.new_tokens] * args.prompts * args.group_size
        sampling.append(time.perf_counter() - starts[-1])
        return distinct_rewards(len(completion_ids))

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder,
            max_steps=args.steps,
            num_generations=args.group_size,
            per_device_train_batch_size=args.trl_micro_batch,
            gradient_accumulation_steps=args.prompts * args.group_size // args.trl_micro_batch,
            max_completion_length=args.new_tokens,
            learning_rate=LEARNING_RATE,
            beta=0.0,
            loss_type="grpo",
            bf16=False,
            gradient_checkpointing=args.remat,
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            **trl_generation(args, torch.cuda.is_available()),
        )
        trl.GRPOTrainer(
            transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=args.dtype),
            reward,
            config,
            train_dataset=datasets.Dataset.from_dict({"prompt": make_prompts(args, tokenizer)}),
            processing_class=tokenizer,
            callbacks=[Clock()],
        ).train()
    return timings(seconds, sampling)


def time_tunix(args: argparse.Namespace) -> Result:
    import huggingface_hub
    import jax
    import optax
    import transformers
    from flax import nnx
    from tunix.models.llama3 import model as llama
    from tunix.models.llama3 import params
    from tunix.rl import rl_cluster
    from tunix.rl.grpo import grpo_learner
    from tunix.rl.rollout import base_rollout

    seconds = []

    class TimedLearner(grpo_learner.GRPOLearner):
        def _run_global_step(self, *arguments: Any) -> None:
            start = time.perf_counter()
            super()._run_global_step(*arguments)
            jax.block_until_ready(nnx.state(self.rl_cluster.actor_trainer.model))
            seconds.append(time.perf_counter() - start)

    folder = args.model
    if not Path(folder).is_dir():
        folder = huggingface_hub.snapshot_download(folder, allow_patterns=["*.json", "model*.safetensors"])
    hf, tokenizer = transformers.AutoConfig.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    if hf.model_type != "llama":
        raise SystemExit("Only Llama models are loaded into Tunix here. Leave out --tunix.")
    tokenizer.bos_token = None  # or Tunix would add it to each prompt
    sizes = hf.num_hidden_layers, hf.vocab_size, hf.hidden_size, hf.intermediate_size
    heads, theta = (hf.num_attention_heads, hf.head_dim, hf.num_key_value_heads), hf.rope_parameters["rope_theta"]
    config = llama.ModelConfig(*sizes, *heads, theta, hf.rms_norm_eps, weight_tying=hf.tie_word_embeddings)
    mesh = jax.make_mesh((jax.device_count(), 1), ("fsdp", "tp"), (jax.sharding.AxisType.Auto,) * 2)
    training = rl_cluster.RLTrainingConfig(
        actor_optimizer=optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(LEARNING_RATE)),
        eval_every_n_steps=args.steps + 1,
        max_steps=args.steps,
        mini_batch_size=args.prompts,
        train_micro_batch_size=args.tunix_micro_batch,
        rollout_micro_batch_size=args.prompts,
    )
    rollout = base_rollout.RolloutConfig(
        max_tokens_to_generate=args.new_tokens,
        temperature=1.0,
        max_prompt_length=args.prompt_tokens,
        kv_cache_size=args.prompt_tokens + args.new_tokens,
        eos_tokens=[-1],
    )
    roles = dict.fromkeys((rl_cluster.Role.ACTOR, rl_cluster.Role.REFERENCE, rl_cluster.Role.ROLLOUT), mesh)
    with jax.set_mesh(mesh):
        cluster = rl_cluster.RLCluster(
            actor=params.create_model_from_safe_tensors(folder, config, mesh, jax.numpy.float32),
            tokenizer=tokenizer,
            cluster_config=rl_cluster.ClusterConfig(
                role_to_mesh=roles, training_config=training, rollout_config=rollout
            ),
        )
        TimedLearner(
            cluster,
            grpo_learner.GRPOConfig(num_generations=args.group_size, beta=0.0),
            lambda completions, **_: distinct_rewards(len(completions)),
        ).train([{"prompts": make_prompts(args, tokenizer)}] * args.steps)
    return timings(seconds)


CONTENDERS = {"socialjax": time_socialjax, "trl": time_trl, "tunix": time_tunix}


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--remat", action="store_true", help="for socialjax and TRL")
    parser.add_argument("--steps", type=int, default=2, help="the first one included")
    parser.add_argument("--prompts", type=int, default=2)
    parser.add_argument("--group_size", type=int, default=8)
    parser.add_argument("--new_tokens", type=int, default=64)
    parser.add_argument("--micro_batch", type=int, default=2, help="groups per backward pass")
    parser.add_argument("--tunix_micro_batch", type=int, default=1, help="Tunix's")
    parser.add_argument("--trl_micro_batch", type=int, default=2, help="TRL's, in sequences")
    parser.add_argument("--trl_generation", choices=("default", "compiled", "continuous"), default="default")
    parser.add_argument("--tunix", metavar="PYTHON", help="of an environment with Tunix; without it Tunix is left out")
    args = parser.parse_args()
    if args.prompts % args.tunix_micro_batch or args.prompts * args.group_size % args.trl_micro_batch:
        parser.error("--tunix_micro_batch must divide the prompts, and --trl_micro_batch the sequences")
    if args.steps < 2 or (args.tunix and args.dtype != "float32"):
        parser.error("--steps must be at least 2, and Tunix is set up for float32 only")
    present = {name: run for name, run in CONTENDERS.items() if name != "tunix" or args.tunix or args.only}
    compare(args, present, {"tunix": args.tunix})


if __name__ == "__main__":
    main()
