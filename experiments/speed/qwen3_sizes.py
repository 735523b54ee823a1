"""Times decoding, the update and a whole step at Qwen3's sizes, beside TRL, on whatever accelerator there is.

    python experiments/speed/qwen3_sizes.py [--sizes 0.6B 4B] [flags of grpo_step.py]

The weights are random, so nothing is downloaded. The defaults are 16 prompts x 8 samples in bfloat16.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import WORDS

STEP = [sys.executable, str(Path(__file__).with_name("grpo_step.py"))]
DEFAULTS = ["--dtype=bfloat16", "--prompts=16", "--new_tokens=256", "--micro_batch=1", "--steps=3", "--repeats=1"]


def write_random_model(name: str, folder: Path) -> None:
    """With a small tokenizer for the prompts' words. The output layer has its full size."""
    import torch
    import transformers

    from socialjax.model import scratch
    from socialjax.plan.published import PUBLISHED

    scratch.create(folder, scratch.ScratchSize(1, 16, 1, 1000), [" ".join(WORDS * 2)] * 2, (), 0)
    for weights in folder.glob("*.safetensors*"):
        weights.unlink()
    arch = PUBLISHED[name]
    config = transformers.Qwen3Config(
        vocab_size=arch.vocab,
        hidden_size=arch.width,
        intermediate_size=arch.mlp_width,
        num_hidden_layers=arch.layers,
        num_attention_heads=arch.heads,
        num_key_value_heads=arch.kv_heads,
        head_dim=arch.head_dim,
        tie_word_embeddings=arch.tied_head,
        eos_token_id=transformers.AutoTokenizer.from_pretrained(folder).eos_token_id,
    )
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=("0.6B", "4B", "8B"), default=["0.6B", "4B"])
    args, flags = parser.parse_known_args()
    environment = dict(os.environ)
    os.environ["JAX_PLATFORMS"] = "cpu"  # the accelerator is for the contenders alone
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_random_model(f"Qwen/Qwen3-{size}", Path(folder))
            print(f"Qwen3-{size}", flush=True)
            subprocess.run([*STEP, f"--model={folder}", *DEFAULTS, *flags], env=environment, check=True)


if __name__ == "__main__":
    main()
