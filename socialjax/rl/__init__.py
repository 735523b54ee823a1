"""Advantages, losses and update steps: arrays in, arrays out."""

from socialjax.rl.advantages import group_advantages

__all__ = ["group_advantages"]
