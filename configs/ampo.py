"""AMPO. docs/results.md gives what the presets have been measured to do.

    ampo:tiny             from scratch on generated negotiations, no download
    ampo:cpu              SmolLM2-135M-Instruct on a few negotiations
    ampo:colab            Qwen2.5-0.5B-Instruct with LoRA on generated negotiations, on one chip
    ampo:qwen2.5-7b       the sizes of the other methods on SOTOPIA, for accelerators

- `thinking_tokens`: The limit for a turn's thinking, on top of `sampler.max_new_tokens`. Thinking that uses it up makes
  a malformed turn, and the episode goes on.
- `modes.shallowest`, `modes.deepest`: The modes that the warm start teaches and the reward allows.
- `reward.target_tokens`: The length of an answer beyond which its reward shrinks. `None` turns that off.
- `reward.mode_advantage`: Adds the mode's advantage to GRPO's.
- `reward.exact`: Computes the goal score where the game allows it, and asks no judge.

The metrics `mode/1` to `mode/4` are the modes' shares of each step's samples.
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
