"""Stages that do nothing, for tests of what a folder accepts."""

from socialjax.stages import Stage

STAGES = [
    Stage("model", print, makes="policy", stores=["base"]),
    Stage("sft", print, ["policy"], "policy", ["sft.*"], ["checkpoints/sft"]),
    Stage("grpo", print, ["policy"], "policy", ["grpo.*", "reward.*"], ["rollouts"], shared=False),
]
