"""TSR on SmolLM2-135M-Instruct and generated negotiations, sized for under two hours on one CPU core.

socialjax train --config=experiments/tsr_real_weights.py:cpu --workdir=runs/tsr-smol
"""

from ml_collections import ConfigDict
from socialjax.configs import tsr

FIELDS = {
    "judge.model": "",  # the game's scores are exact
    "episodes.count": 300,
    "sft.steps": 80,
    "sft.batch_size": 4,
    "sft.optimizer.warmup_steps": 5,
    "sft.optimizer.decay_steps": 75,
    "planning.contexts": 96,
    "grpo.steps": 40,
    "grpo.prompts": 6,
    "grpo.group_size": 4,
    "grpo.beta": 0.0,
    "grpo.optimizer.learning_rate": 1.5e-4,
    "grpo.optimizer.max_grad_norm": 0.1,  # near the usual norm, since a rare spike breaks the plans' format
    "eval.limit": 192,
    "eval.batch_size": 32,
}


def get_config(preset: str) -> ConfigDict:
    config = tsr.get_config(preset)
    config.update_from_flattened_dict(FIELDS)
    return config
