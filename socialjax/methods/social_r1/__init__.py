"""Social-R1 (arXiv 2603.09249): GRPO on theory-of-mind questions, rewarding the reasoning as well as the answer."""

from socialjax.methods.social_r1.pipeline import recipe

__all__ = ["recipe"]
