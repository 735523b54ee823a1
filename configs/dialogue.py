"""The fields and presets that the methods on dialogues share.

- `data.train`, `data.eval`: Sources of scenarios or episodes. A mixture cannot hold both kinds.
- `data.max_turns`: Lowers every scenario's limit. A longer log keeps its last turns, where it is decided.
- `data.max_prompt_tokens`: Beyond it, a model drops the oldest turns and keeps its briefing.
- `episodes.count`: The most logged episodes to use, or the number that the teacher plays.
- `episodes.self_play`: The teacher plays itself. If false it plays the partner, and only its own turns are learned.
- `teacher.model`, `partner.model`: A hub name, a folder, a run or `script:NAME`. An empty partner means self-play.
"""

from collections.abc import Callable

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder
from socialjax.configs.common import Fallback, base_config, name_or_object, role

_SMOL, _QWEN = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-7B-Instruct"

NEGOTIATION = {
    "data.train": "negotiation:train",
    "data.eval": Fallback("negotiation:test"),
    "teacher.model": "script:varied",
    "partner.model": "script:mixed",
    "episodes.self_play": False,
}

TINY = {
    **NEGOTIATION,
    "model.name": "scratch",
    "model.dtype": "float32",
    "model.scratch.width": 64,
    "model.scratch.heads": 2,
    "model.scratch.vocab": 600,
    "episodes.count": 4000,
    "sampler.max_new_tokens": 24,
    "sft.steps": 2200,
    "sft.batch_size": 16,
    "sft.micro_batch": 8,
    "sft.optimizer.learning_rate": 5e-3,
    "sft.optimizer.warmup_steps": 20,
    "sft.optimizer.decay_steps": 2180,
    "sft.optimizer.b2": 0.95,
    "grpo.steps": 60,
    "grpo.prompts": 16,
    "grpo.micro_batch": 16,
    "grpo.optimizer.learning_rate": 6e-4,
    "grpo.optimizer.warmup_steps": 5,
    "eval.every": 20,
    "eval.limit": 256,
    "eval.validation_size": 128,
    "eval.batch_size": 128,
    "checkpoint.every": 500,
}
CPU = {
    "model.name": _SMOL,
    "model.lora_rank": 16,
    "model.lora_alpha": 32.0,
    "judge.model": _SMOL,
    "judge.batch_size": 1,
    "data.max_turns": 8,
    "sampler.max_new_tokens": 32,
    "sft.batch_size": 2,
    "sft.micro_batch": 2,
    "sft.optimizer.learning_rate": 1e-3,
    "sft.optimizer.warmup_steps": 2,
    "sft.optimizer.b2": 0.95,
    "grpo.steps": 2,
    "grpo.prompts": 2,
    "grpo.optimizer.learning_rate": 5e-5,
    "eval.limit": 4,
    "eval.validation_size": 0,
    "eval.batch_size": 8,
    "checkpoint.every": 10,
}
COLAB = {
    **NEGOTIATION,
    "model.name": "Qwen/Qwen2.5-0.5B-Instruct",
    "model.remat": True,
    "model.lora_rank": 16,
    "model.lora_alpha": 32.0,
    "episodes.count": 1000,
    "sampler.max_new_tokens": 40,
    "sft.steps": 100,
    "sft.batch_size": 16,
    "sft.optimizer.learning_rate": 3e-4,
    "sft.optimizer.warmup_steps": 5,
    "grpo.steps": 60,
    "grpo.prompts": 8,
    "grpo.optimizer.learning_rate": 2e-5,
    "eval.every": 20,
    "eval.limit": 128,
    "eval.validation_size": 32,
    "checkpoint.every": 20,
}
FULL_SIZE = {
    "model.name": _QWEN,
    "model.remat": True,
    "model.lora_rank": 8,
    "teacher.model": _QWEN,
    "partner.model": _QWEN,
    "judge.model": _QWEN,
    "judge.batch_size": 1,
    "sft.steps": 500,
    "sft.micro_batch": 1,
    "sft.optimizer.learning_rate": 1e-4,
    "grpo.prompts": 16,
    "grpo.optimizer.learning_rate": 5e-6,
    "eval.validation_size": 64,
    "eval.batch_size": 32,
}


def dialogue_config(method: str | Callable) -> ConfigDict:
    config = base_config(method)
    config.data = {
        "train": name_or_object("sotopia-pi"),
        "eval": name_or_object(Fallback("sotopia:all")),
        "max_turns": placeholder(int),
        "max_prompt_tokens": 3072,
    }
    config.episodes = {"count": 7500, "self_play": True}
    config.teacher, config.partner = role(), role()
    config.eval.temperature = 0.7
    return config
