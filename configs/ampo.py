"""AMPO. It has been trained only at the sizes of its study in docs/results.md, and with no preset to the end.

socialjax train --config=ampo:tiny          from scratch on generated negotiations, no download
socialjax train --config=ampo:cpu           SmolLM2-135M-Instruct on a few negotiations
socialjax train --config=ampo:colab         Qwen2.5-0.5B-Instruct with LoRA on generated negotiations, on one chip
socialjax train --config=ampo:qwen2.5-7b    the sizes of the other methods on SOTOPIA, for accelerators
"""

from ml_collections import ConfigDict, FieldReference
from socialjax.configs import dialogue
from socialjax.configs.common import custom_rewards, with_preset

PRESETS: dict[str, dict] = {
    "tiny": {**dialogue.TINY, "thinking_tokens": 64, "reward.target_tokens": 20, "grpo.steps": 40},
    "cpu": {
        **dialogue.CPU,
        **dialogue.NEGOTIATION,
        "episodes.count": 32,
        "sampler.max_new_tokens": 40,
        "thinking_tokens": 192,
        "sft.steps": 30,
        "reward.target_tokens": 32,
        "grpo.group_size": 4,
    },
    "colab": {**dialogue.COLAB, "thinking_tokens": 192, "reward.target_tokens": 32},
    "qwen2.5-7b": {**dialogue.FULL_SIZE, "episodes.count": 1000},
}


def get_config(preset: str) -> ConfigDict:
    config = dialogue.dialogue_config("ampo")
    config.grpo.group_size = 8
    config.thinking_tokens = 1024
    config.modes = {"shallowest": 1, "deepest": 4}
    config.reward = {
        **custom_rewards({}),
        "target_tokens": FieldReference(128, int),
        "mode_advantage": True,
        "exact": True,
    }
    return with_preset(config, PRESETS, preset)


def get_ablations(config: ConfigDict) -> dict[str, dict]:  # noqa: ARG001
    return {
        "full": {},
        "plain_grpo": {"reward.mode_advantage": False},
        "no_length": {"reward.target_tokens": None},
        "no_thinking": {"modes.deepest": 1},
        "always_deep": {"modes.shallowest": 4},
    }
