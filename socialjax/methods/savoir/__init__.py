"""SAVOIR (arXiv 2604.18982): each utterance's Shapley share of the expected outcome trains a reward model for GRPO."""

from socialjax.methods.savoir.pipeline import recipe

__all__ = ["recipe"]
