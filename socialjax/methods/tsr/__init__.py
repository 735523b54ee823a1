"""Think-Strategy-Response with LHRL-VGR (arXiv 2608.05832): GRPO on plans and responses, with gated rewards."""

from socialjax.methods.tsr.pipeline import recipe

__all__ = ["recipe"]
