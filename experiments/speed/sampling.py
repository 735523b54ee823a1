"""Times the sampling of groups in socialjax and with `transformers.generate`, in even and in uneven lengths.

    python experiments/speed/sampling.py

Uneven answers have from a tenth of --longest tokens to all of them, evenly spread and in random order. Of split
answers, just over half are the longest and the rest the shortest. Even answers all have the uneven ones' mean length.
Both sides sample in float32 at temperature 1, and no token ends an answer.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from harness import Result, compare, limit, parser_for, prompt_text, torch_model
from jaxtyping import Int

Lengths = Int[np.ndarray, "rows"]


def cases(args: argparse.Namespace) -> dict[str, Lengths]:
    uneven = np.linspace(args.longest / 10, args.longest, args.prompts * args.group_size).round().astype(int)
    split = np.where(np.arange(len(uneven)) < len(uneven) // 2 - 1, uneven[0], uneven[-1])
    order = np.random.default_rng(0).permutation(len(uneven))
    return {"": np.full_like(uneven, round(uneven.mean())), "uneven_": uneven[order], "split_": split[order]}


def timed(sample: Callable[[Lengths], Any], args: argparse.Namespace, names: Sequence[str], prefix: str = "") -> Result:
    result = {}
    for name in names:
        start = time.perf_counter()
        sample(cases(args)[name])
        result[f"{prefix}{name}seconds"] = time.perf_counter() - start
    return result


def prompt_ids(args: argparse.Namespace, tokenizer: Any) -> list[list[int]]:
    texts = (prompt_text(index, args.prompt_tokens, tokenizer) for index in range(args.prompts))
    return [tokenizer.encode(text, add_special_tokens=False) for text in texts]


def time_socialjax(args: argparse.Namespace) -> Result:
    from socialjax.engine.choice import SamplerSettings
    from socialjax.engine.engine import Engine
    from socialjax.engine.requests import Request
    from socialjax.model import flops
    from socialjax.model.policy import PolicySettings, load_policy
    from socialjax.runtime.mesh import make_mesh

    policy = load_policy(args.model, PolicySettings("float32"), make_mesh())
    model, variables, prompts = policy.model, policy.variables, prompt_ids(args, policy.chat.tokenizer)

    def sample(lengths: Lengths) -> None:
        by_prompt = lengths.reshape(args.prompts, -1).tolist()
        requests = [Request(prompt, (index,), limits=by_prompt[index]) for index, prompt in enumerate(prompts)]
        settings = SamplerSettings(args.longest, micro_batch=args.micro_batch)
        groups = Engine(model, variables, ()).complete(requests, settings, args.group_size)
        assert [[len(completion.tokens) for completion in group] for group in groups] == by_prompt

    even = cases(args)[""]
    work = flops.forward(model.arch, [(args.prompts, args.prompt_tokens), (len(even), even[0])], logits=even.sum())
    first = timed(sample, args, list(cases(args)), "first_")
    return first | timed(sample, args, list(cases(args))) | limit(float(work))


def time_transformers(args: argparse.Namespace) -> Result:
    import torch
    import transformers

    model = torch_model(args.model)
    ids = torch.tensor(prompt_ids(args, transformers.AutoTokenizer.from_pretrained(args.model)), device=model.device)

    def sample(lengths: Lengths) -> None:
        # It decodes all rows until the last has ended, so only the longest counts.
        options = {"do_sample": True, "top_k": 0, "max_new_tokens": int(lengths.max()), "pad_token_id": 0}
        model.generate(ids, attention_mask=torch.ones_like(ids), num_return_sequences=args.group_size, **options).cpu()

    sample(np.array([2]))
    return timed(sample, args, ["", "uneven_"])


def time_llama_cpp(args: argparse.Namespace) -> Result:
    """The even case, by llama.cpp's own benchmark. That chooses no tokens, and each prompt is counted once here."""
    rows, new = args.prompts * args.group_size, cases(args)[""][0]
    sizes = ["-npp", args.prompt_tokens, "-ntg", new, "-npl", rows, "-c", 2 * rows * (args.prompt_tokens + new)]
    command = ["llama-batched-bench", "-m", args.gguf, *sizes, *args.llama_flags.split(), "--output-format", "jsonl"]
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout
    times = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    return {"seconds": times["t_pp"] / args.group_size + times["t_tg"]}


CONTENDERS = {"socialjax": time_socialjax, "transformers": time_transformers, "llama_cpp": time_llama_cpp}


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS, prompt_tokens=128)
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--group_size", type=int, default=8)
    parser.add_argument("--longest", type=int, default=160)
    parser.add_argument("--micro_batch", type=int, default=0, help="groups that socialjax samples at a time")
    parser.add_argument("--gguf", help="the model in float32 for llama.cpp, which is left out without it")
    parser.add_argument("--llama_flags", default="-ctk f32 -ctv f32 -fa off -dev none", help="the fastest on a CPU")
    args = parser.parse_args()
    compare(args, {name: run for name, run in CONTENDERS.items() if name != "llama_cpp" or args.gguf})


if __name__ == "__main__":
    main()
