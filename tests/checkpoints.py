"""Models for tests: small random ones that `transformers` saved, real ones from the hub, and Qwen's tokenizers."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from socialjax.model.huggingface import locate
from socialjax.runtime.errors import UserError

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}


def save_random(folder, family, *, dtype="float32", max_shard_size="1GB", **config):
    """Biases and norm weights are random too: at their initial 0 and 1, a decoder could ignore them unnoticed."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(family, **SIZES | config))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.normal_(mean=float("norm" in name), std=0.2)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=max_shard_size)
    return folder


def load_reference(folder):
    import transformers

    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32", output_loading_info=True)
    assert not any(report.values()), report
    return model.requires_grad_(False)


def reference_logits(reference, tokens):
    import torch

    return reference(torch.tensor(np.asarray(tokens))).logits.numpy()


def from_hub(name, *, weights=True):
    try:
        return locate(name, weights=weights)
    except UserError as error:
        pytest.skip(f"The {'weights' if weights else 'tokenizer'} of {name} cannot be had here: {error}")


def qwen_files():
    root = os.environ.get("SOCIALJAX_DATA")
    if not root or not Path(root, "qwen").is_dir():
        pytest.skip("Qwen's configs and tokenizer files are not in $SOCIALJAX_DATA/qwen.")
    return Path(root, "qwen")


def random_qwen(folder, name):
    """A small random model with the tokenizer, template and end tokens of `name`."""
    family = "qwen3" if name.startswith("Qwen3") else "qwen2"
    weights = {"vocab_size": 151936, "max_position_embeddings": 8192, "head_dim": 8, "tie_word_embeddings": True}
    return save_random(assemble_qwen(folder, name), family, **weights, eos_token_id=[151645, 151643])


def assemble_qwen(folder, name):
    """A model folder without weights. What `name` lacks comes from a relative with the same tokenizer."""
    relatives = ["Qwen2.5-7B-Instruct", *(["Qwen3-4B"] if name in ("Qwen3-0.6B", "Qwen3-8B") else [])]
    sources = [qwen_files() / source for source in [*relatives, name]]
    if name in ("Qwen3-0.6B", "Qwen3-8B"):
        sources.append(qwen_files() / "Qwen3-tokenizer")
    for source in sources:
        for file in source.iterdir():
            shutil.copyfile(file, folder / file.name)
    return folder
