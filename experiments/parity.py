"""Compares the decoder with `transformers` in float32: the largest logit difference, and the greedy tokens.

python experiments/parity.py                            random weights at Qwen3-0.6B's full size
python experiments/parity.py --model=Qwen/Qwen3-0.6B    real weights, from a hub name or a folder
"""

import argparse
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
import transformers

from socialjax.model.chat import Chat
from socialjax.model.huggingface import load, locate
from socialjax.sampling.choice import SamplerSettings
from socialjax.sampling.generate import generate

TOLERANCE = 1e-3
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


def run_transformers(folder: Path, prompt: list[int], new_tokens: int) -> tuple[list[int], np.ndarray]:
    """The prompt with its greedy continuation, and the logits along both. No token ends the continuation."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    model.generation_config = transformers.GenerationConfig(do_sample=False, max_new_tokens=new_tokens)
    tokens = model.generate(torch.tensor([prompt]), attention_mask=torch.ones(1, len(prompt)), eos_token_id=None)
    return tokens[0].tolist(), model(tokens).logits.numpy()


def compare(folder: Path, prompt: list[int], new_tokens: int) -> bool:
    tokens, expected = run_transformers(folder, prompt, new_tokens)
    model, params = load(folder)
    variables = {"params": params}
    with jax.default_matmul_precision("highest"):  # accelerators round float32 products by default
        difference = np.abs(jax.jit(model.apply)(variables, np.array([tokens])) - expected).max()
        ((completion,),) = generate(model, variables, [prompt], [(0,)], SamplerSettings(new_tokens, 0.0), end_ids=())
    identical = completion.tokens == tokens[len(prompt) :]
    print(f"parameters: {sum(x.size for x in jax.tree.leaves(params)):,} in {model.arch.layers} layers")
    print(f"largest logit difference: {difference:.1e} (largest logit {np.abs(expected).max():.1f})")
    print(f"greedy tokens identical: {identical} ({new_tokens} tokens, {len(set(completion.tokens))} distinct)")
    return bool(difference < TOLERANCE) and identical


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", help="a hub name or a folder, instead of random weights")
    parser.add_argument("--layers", type=int, default=QWEN3_0_6B["num_hidden_layers"], help="of the random model")
    parser.add_argument("--vocab", type=int, default=QWEN3_0_6B["vocab_size"], help="of the random model")
    parser.add_argument("--new-tokens", type=int, default=32)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.model:
            folder = locate(args.model)
            prompt = Chat.load(folder).prompt([{"role": "user", "content": QUESTION}])
        else:
            folder = Path(scratch)
            save_random(folder, QWEN3_0_6B | {"num_hidden_layers": args.layers, "vocab_size": args.vocab})
            prompt = np.random.default_rng(0).integers(args.vocab, size=64).tolist()
        sys.exit(0 if compare(folder, prompt, args.new_tokens) else 1)


if __name__ == "__main__":
    main()
