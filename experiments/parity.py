"""Compares the decoder's logits with those of `transformers`, and the sampler's log-probabilities with the learner's.

python experiments/parity.py                            random weights at Qwen3-0.6B's full size
python experiments/parity.py --dtype=bfloat16           the same, beside the rounding errors of `transformers` itself
python experiments/parity.py --model=Qwen/Qwen3-0.6B    real weights, from a hub name or a folder
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
import transformers

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.model.chat import Chat
from socialjax.model.decoder import Decoder, Variables
from socialjax.model.huggingface import load, locate
from socialjax.rl.trees import leaf_logprobs, make_trees
from socialjax.runtime.mesh import make_mesh

TOLERANCE = 1e-3  # in float32
ROUNDING_RATIO = 1.5  # in bfloat16, of our mean error to that of `transformers`
GROUP_SIZE = 4
QUESTION = "Ann puts her key in the box and leaves. Bo moves it to the bag. Where will Ann look for it, and why?"
QWEN3_0_6B = {
    "vocab_size": 151_936,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "tie_word_embeddings": True,
}


def save_random(folder: Path, sizes: dict) -> None:
    """Saved in bfloat16, as the real one is. Norm weights are random too, or a wrong one would go unnoticed."""
    torch.manual_seed(0)
    model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**sizes)).requires_grad_(False)
    for name, weight in model.named_parameters():
        if "norm" in name:
            weight.normal_(mean=1, std=0.2)
    model.to(torch.bfloat16).save_pretrained(folder)


def load_transformers(folder: Path, dtype: str) -> transformers.PreTrainedModel:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).requires_grad_(False)
    return model.to("cuda" if torch.cuda.is_available() else "cpu")


def their_greedy_tokens(model: transformers.PreTrainedModel, prompt: list[int], new_tokens: int) -> list[int]:
    """The prompt with its continuation, which no token ends."""
    model.generation_config = transformers.GenerationConfig(do_sample=False, max_new_tokens=new_tokens)
    tokens = torch.tensor([prompt], device=model.device)
    return model.generate(tokens, attention_mask=torch.ones_like(tokens), eos_token_id=None)[0].tolist()


def their_logits(model: transformers.PreTrainedModel, tokens: list[int]) -> np.ndarray:
    return model(torch.tensor([tokens], device=model.device)).logits.float().cpu().numpy()


def sampler_gaps(model: Decoder, variables: Variables, prompt: list[int], new_tokens: int) -> np.ndarray:
    """For each token of a sampled group, how far the learner's log-probability is from the sampler's."""
    (group,) = generate(model, variables, [prompt], [(0,)], SamplerSettings(new_tokens), (), group_size=GROUP_SIZE)
    trees = make_trees([prompt], [[completion.tokens for completion in group]], 1)
    learned, _ = leaf_logprobs(model, variables, trees, 1.0)
    return np.abs(np.asarray(learned)[:, :new_tokens] - [completion.logprobs for completion in group])


def compare(folder: Path, prompt: list[int], new_tokens: int, dtype: str) -> bool:
    reference = load_transformers(folder, "float32")
    tokens = their_greedy_tokens(reference, prompt, new_tokens)
    expected = their_logits(reference, tokens)
    device = reference.device
    del reference
    model, params = load(folder, dtype, mesh=make_mesh(devices=jax.devices()[:1]))
    variables = {"params": params}
    print(f"parameters: {sum(x.size for x in jax.tree.leaves(params)):,} in {model.arch.layers} layers")
    print(f"{dtype} on {jax.devices()[0].device_kind}, against transformers in float32 on {device}")
    ours = np.abs(np.asarray(jax.jit(model.apply)(variables, np.array([tokens]))) - expected)
    print(f"logit difference: mean {ours.mean():.1e}, largest {ours.max():.1e} (largest logit {expected.max():.1f})")
    gaps = sampler_gaps(model, variables, prompt, new_tokens)
    print(f"sampler's log-probabilities against the learner's: mean {gaps.mean():.1e}, largest {gaps.max():.1e}")
    if dtype == "bfloat16":  # near ties fall either way, so greedy tokens say nothing
        theirs = np.abs(their_logits(load_transformers(folder, dtype), tokens) - expected)
        print(f"transformers' own in bfloat16: mean {theirs.mean():.1e}, largest {theirs.max():.1e}")
        allowed = ROUNDING_RATIO * theirs.mean()
        return bool(ours.mean() < allowed and gaps.mean() < 2 * allowed)  # sampler and learner both round
    ((completion,),) = generate(model, variables, [prompt], [(0,)], SamplerSettings(new_tokens, 0.0), end_ids=())
    identical = completion.tokens == tokens[len(prompt) :]
    print(f"greedy tokens identical: {identical} ({new_tokens} tokens, {len(set(completion.tokens))} distinct)")
    return bool(ours.max() < TOLERANCE and gaps.max() < TOLERANCE) and identical


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a hub name or a folder, instead of random weights")
    parser.add_argument("--layers", type=int, default=QWEN3_0_6B["num_hidden_layers"], help="of the random model")
    parser.add_argument("--vocab", type=int, default=QWEN3_0_6B["vocab_size"], help="of the random model")
    parser.add_argument("--new-tokens", type=int, default=32)
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    args = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs the GPU too
    with tempfile.TemporaryDirectory() as scratch:
        if args.model:
            folder = locate(args.model)
            prompt = Chat.load(folder).prompt([{"role": "user", "content": QUESTION}])
        else:
            folder = Path(scratch)
            save_random(folder, QWEN3_0_6B | {"num_hidden_layers": args.layers, "vocab_size": args.vocab})
            prompt = np.random.default_rng(0).integers(args.vocab, size=64).tolist()
        sys.exit(0 if compare(folder, prompt, args.new_tokens, args.dtype) else 1)


if __name__ == "__main__":
    main()
