"""Samples the same short replies under a low and a high limit on new tokens. Neither should cost more.

python experiments/speed/token_limits.py
"""

import argparse
import functools
import time

from harness import Result, compare, limit, parser_for, prompt_text

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Request
from socialjax.model import flops
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.mesh import make_mesh

PROMPTS, SAMPLES = 4, 8


def time_limit(max_new_tokens: int, args: argparse.Namespace) -> Result:
    policy = load_policy(args.model, PolicySettings("float32"), make_mesh())
    texts = [prompt_text(index, args.prompt_tokens, policy.chat.tokenizer) for index in range(PROMPTS)]
    requests = [Request(policy.chat.encode(text), (text,)) for text in texts]
    # A fifth of all ids end a reply, so that replies end by themselves and the engine cannot know when.
    ends, seconds = tuple(range(0, policy.chat.vocab, 5)), []
    for _ in range(4):
        start = time.perf_counter()
        engine = Engine(policy.model, policy.variables, ends)
        groups = engine.complete(requests, SamplerSettings(max_new_tokens, temperature=1.5), SAMPLES)
        seconds.append(time.perf_counter() - start)
        del engine
    lengths = [len(completion.tokens) for group in groups for completion in group]
    assert max(lengths) < 64, "the replies must be the same under both limits"
    work = flops.forward(policy.model.arch, [(PROMPTS, args.prompt_tokens), (sum(lengths), 1)], logits=sum(lengths))
    counts = {"tokens": sum(lengths), "longest": max(lengths)}
    return {"seconds": sorted(seconds[1:])[1], "first_seconds": seconds[0], **counts} | limit(work)


CONTENDERS = {f"limit_{tokens}": functools.partial(time_limit, tokens) for tokens in (64, 2560)}

if __name__ == "__main__":
    compare(parser_for(__doc__, CONTENDERS, prompt_tokens=128).parse_args(), CONTENDERS)
