"""SAVOIR. docs/results.md gives what the presets have been measured to do.

    savoir:tiny           from scratch on generated negotiations, no download; minutes on two cores
    savoir:cpu            SmolLM2-135M-Instruct on a few CaSiNo dialogues: shows that the stages run
    savoir:colab          Qwen2.5-0.5B-Instruct with LoRA on generated negotiations, on one chip
    savoir:qwen2.5-7b     the paper's sizes, for accelerators

- `reward.weights.*`: The utility. A judged episode has SOTOPIA's seven dimensions, and a game has `points` and
  `partner_points`, the mean of the others'. Any other dimension of a game has the weight 1.
- `credit.method`: `savoir`, `expected_utility`, `shapley`, `uniform` or `direct`.
- `credit.estimator`: `gaussian_process`, `kernel_shap` or `paper`. They differ from seven utterances up.
- `credit.budget`, `credit.rollouts`: The coalitions for each seat, by default the paper's, and the futures for each.
  Coalitions share no random numbers, since the standard errors take them to be independent.
- `credit.episodes`: Credits only the first so many episodes.
- `credit.rescale`: From 0 to 10 within each `dialogue`, or across all the `data`. The first gives 5 where all values
  are equal, as for a lone utterance however it ends, so presets with short dialogues use the second.
- `credit.batch_size`: The histories that are played at a time.
- `credit.max_failed`: Training stops, to be run again, if a greater share of seats lacks credits.
- `heads.from_policy`: Starts the reward model from the warm start, and not from the untrained model.
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder
from socialjax.configs import dialogue
from socialjax.configs.common import Fallback, custom_rewards, heads_section, with_preset

PRESETS: dict[str, dict] = {
    "tiny": {
        **dialogue.TINY,
        "credit.rescale": "data",
        "credit.batch_size": 64,
        "heads.from_policy": True,
        "heads.lora_rank": 0,
        "heads.lora_alpha": 16.0,
        "heads.steps": 1000,
        "heads.batch_size": 16,
        "heads.micro_batch": 8,
        "heads.validation_size": 200,
        "heads.optimizer.learning_rate": 1e-3,
        "heads.optimizer.warmup_steps": 10,
        "heads.optimizer.decay_steps": 990,
        "grpo.steps": 40,
        "grpo.group_size": 8,
    },
    "cpu": {
        **dialogue.CPU,
        "data.train": "casino:train",
        "data.eval": Fallback("casino:validation"),
        "teacher.model": dialogue.CPU["model.name"],
        "episodes.count": 16,
        "sft.steps": 10,
        "credit.episodes": 5,
        "credit.batch_size": 8,
        "heads.steps": 8,
        "heads.batch_size": 2,
        "heads.micro_batch": 2,
        "heads.optimizer.learning_rate": 3e-4,
        "grpo.group_size": 4,
    },
    "colab": {
        **dialogue.COLAB,
        "credit.episodes": 400,
        "credit.rescale": "data",
        "credit.batch_size": 32,
        "heads.from_policy": True,
        "heads.steps": 120,
        "heads.batch_size": 16,
        "heads.micro_batch": 4,
        "heads.validation_size": 60,
        "heads.optimizer.learning_rate": 3e-4,
        "heads.optimizer.warmup_steps": 5,
        "grpo.group_size": 8,
    },
    "qwen2.5-7b": {
        **dialogue.FULL_SIZE,
        "heads.lora_rank": 8,
        "heads.lora_alpha": 16.0,
        "heads.steps": 4000,
        "heads.batch_size": 32,
        "heads.optimizer.learning_rate": 1e-5,
        "grpo.group_size": 16,
    },
}

# What a run that is older than a field has for it.
BEFORE = {"grpo.max_importance_weight": None}


def get_config(preset: str) -> ConfigDict:
    config = dialogue.dialogue_config("savoir")
    config.credit = {
        "method": "savoir",
        "estimator": "gaussian_process",
        "episodes": placeholder(int),
        "budget": placeholder(int),
        "rollouts": 2,
        "rescale": "dialogue",
        "batch_size": 16,
        "max_failed": 0.1,
    }
    judged = {"goal": 0.5, "relationship": 0.3, "knowledge": 0.2}
    judged |= dict.fromkeys(("believability", "secret", "social_rules", "financial"), 0.0)
    config.reward = custom_rewards(judged | {"points": 1.0, "partner_points": 0.0})
    config.heads = heads_section() | {"from_policy": False}
    return with_preset(config, PRESETS, preset)


def get_ablations(config: ConfigDict) -> dict[str, dict]:
    """The paper's two, and Sotopia-RL's baselines. Direct attribution needs a judge."""
    credits = ["expected_utility", "shapley", "uniform", *(["direct"] if config.judge.model else [])]
    return {"full": {}, **{name: {"credit.method": name} for name in credits}}
