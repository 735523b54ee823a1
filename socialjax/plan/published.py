"""Architectures that are known without a download: the presets' models, and the one made from scratch."""

from socialjax.model.architecture import Architecture
from socialjax.model.scratch import ScratchSize

_FIELDS = (
    *("model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "head_dim", "max_position_embeddings", "tie_word_embeddings"),
)
# From each model's config.json.
_ROWS = {
    "Qwen/Qwen3-0.6B": ("qwen3", 151_936, 1024, 3072, 28, 16, 8, 128, 40_960, True),
    "Qwen/Qwen3-4B": ("qwen3", 151_936, 2560, 9728, 36, 32, 8, 128, 40_960, True),
    "Qwen/Qwen3-8B": ("qwen3", 151_936, 4096, 12_288, 36, 32, 8, 128, 40_960, False),
    "Qwen/Qwen2.5-0.5B-Instruct": ("qwen2", 151_936, 896, 4864, 24, 14, 2, 64, 32_768, True),
    "Qwen/Qwen2.5-7B-Instruct": ("qwen2", 152_064, 3584, 18_944, 28, 28, 4, 128, 32_768, False),
}

PUBLISHED = {
    name: Architecture.from_config(dict(zip(_FIELDS, row, strict=True), rope_theta=1e6)) for name, row in _ROWS.items()
}


def from_scratch(size: ScratchSize) -> Architecture:
    """With the largest vocabulary that it may get."""
    return Architecture.from_config(size.config(size.vocab))
