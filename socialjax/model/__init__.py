"""The decoder, attention, LoRA, Hugging Face load and export, and chat templates."""

from socialjax.model.huggingface import load

__all__ = ["load"]
