"""Think-Strategy-Response. docs/results.md gives what the presets have been measured to do.

    tsr:tiny              from scratch on generated negotiations, no download; minutes on two cores
    tsr:cpu               SmolLM2-135M-Instruct on a few negotiations: shows that the stages run
    tsr:colab             Qwen2.5-0.5B-Instruct with LoRA on generated negotiations, on one chip
    tsr:qwen2.5-7b        the paper's sizes, for accelerators

- `planning.enabled`, `planning.max_new_tokens`: Whether the agent plans, and the limit for a plan.
- `planning.responses`: The responses to each of a context's `grpo.group_size` plans.
- `planning.contexts`: The episodes that the warm start plays, whose turns are GRPO's contexts.
- `reward.response`, `reward.mix`: `gate`, `goal`, `adherence`, or `mix` with that share for the goal.
- `reward.threshold`: The variance of the goal scores above which the gate takes the goal reward.
- `reward.goal`: `progress`, or `episode` for the final score of a dialogue that is played on.
- `reward.weights.completeness`, `reward.weights.goal`: The two parts of a plan's advantage.
- `reward.weights.repetition`: The power of the repetition factor.
- `reward.spare_moves`: Leaves a move's fixed wording out of the repetition, unless a negotiator repeats a whole turn.
- `reward.exact`: Computes the scores where the game allows it, and asks no judge.
- `reward.model`: A run of SAVOIR, a tenth of whose credit becomes the goal reward. Neither paper has this.

The metrics `gate/goal` and `gate/adherence` are the shares of groups on each side. A group without any goal score
trains on adherence and counts in neither. `reward/response` is the responses' mean reward, and `reward` the plans'.
"""

from ml_collections import ConfigDict
from socialjax.configs import dialogue
from socialjax.configs.common import custom_rewards, name_or_object, with_preset

PRESETS: dict[str, dict] = {
    "tiny": {
        **dialogue.TINY,
        "sft.steps": 3600,  # only half the examples are responses
        "sft.optimizer.decay_steps": 3580,
        "planning.max_new_tokens": 20,
        "planning.contexts": 512,
        "grpo.prompts": 8,
    },
    "cpu": {
        **dialogue.CPU,
        **dialogue.NEGOTIATION,
        "episodes.count": 32,
        "sampler.max_new_tokens": 40,
        "sft.steps": 30,
        "planning.max_new_tokens": 48,
        "planning.contexts": 4,
        "planning.responses": 2,
        "grpo.group_size": 2,
    },
    "colab": {**dialogue.COLAB, "planning.max_new_tokens": 48, "planning.contexts": 256},
    "qwen2.5-7b": {**dialogue.FULL_SIZE, "episodes.count": 1000},
}

# What a run that is older than a field has for it.
BEFORE = {"grpo.max_importance_weight": None, "reward.spare_moves": False}


def get_config(preset: str) -> ConfigDict:
    config = dialogue.dialogue_config("tsr")
    config.grpo.group_size = 4
    config.planning = {"enabled": True, "max_new_tokens": 512, "responses": 4, "contexts": 1000}
    config.reward = {
        **custom_rewards({"completeness": 0.5, "goal": 0.5, "repetition": 1.0}),
        "response": "gate",
        "threshold": 1.0,
        "mix": 0.5,
        "goal": "progress",
        "exact": True,
        "spare_moves": True,
        "model": name_or_object(),
    }
    return with_preset(config, PRESETS, preset)


def get_ablations(config: ConfigDict) -> dict[str, dict]:  # noqa: ARG001
    return {
        "full": {},
        "goal_only": {"reward.response": "goal"},
        "adherence_only": {"reward.response": "adherence"},
        "fixed_mix": {"reward.response": "mix"},
        "episode_score": {"reward.goal": "episode"},
        "no_planning": {"planning.enabled": False, "reward.response": "goal"},
    }
