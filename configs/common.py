"""The fields that every method has.

- `method`: `social_r1`, `savoir`, `tsr`, `ampo`, or your own as a function or `FILE.py:FUNCTION`.
- `seed`: All randomness follows from it, and from the stage, step, item, sample and position.
- `reuse`: A run or a sweep whose finished stages are copied, as far as this config would give the same.
- `wandb`: A Weights & Biases project for the metrics. It needs the extra `wandb`.
- `profile`: Traces each stage's second step into `tensorboard/STAGE/plugins/profile/`, for XProf or Perfetto.
- `checkpoint.every`, `checkpoint.keep`: The steps between checkpoints, and how many of each stage stay.

The model:

- `model.name`: A hub name, a folder, a run, or `scratch` for a random Qwen3 with a vocabulary from the training data.
- `model.scratch.*`: The size of that random model.
- `model.dtype`: `float32`, `bfloat16`, or `auto`, which is bfloat16 on TPUs and on GPUs since Ampere. On a CPU `auto`
  is float32, so that results do not depend on its kind. Trained weights are float32 in any case.
- `model.thinking`: The chat template's own thinking mode.
- `model.remat`: Recomputes each layer in the backward pass, for about a third more time and much less memory.
- `model.lora_rank`, `model.lora_alpha`: LoRA. Rank 0 trains all weights.
- `model.lora_targets`: A regular expression on names such as `layers.self_attn.q_proj`.
- `mesh.tp`: The least number of devices that each matrix is split over. The others form the `fsdp` axis.
- `sampler.max_new_tokens`, `sampler.temperature`, `sampler.top_k`, `sampler.top_p`: Sampling in training. A `top_k` of
  0 keeps all tokens. Log-probabilities include the temperature, but not top-k or top-p.

Training:

- `sft.steps`, `sft.batch_size`: The warm start, which 0 steps skip.
- `grpo.steps`, `grpo.prompts`, `grpo.group_size`: A step samples `group_size` replies to each of `prompts` prompts.
- `*.micro_batch`: Examples or groups for each device and pass. They change memory, and results only by rounding.
- `grpo.beta`: The weight of the KL. At 0 no reference is kept, and flat groups are not passed through the model, so
  `entropy`, `clipped` and `sampler_gap` leave them out.
- `grpo.variant`, `grpo.clip_low`, `grpo.clip_high`: `grpo`, `dapo`, `dr_grpo` or `gspo`, and other clips than its own.
- `grpo.updates`: Optimiser steps on each rollout, each over all of it.
- `grpo.resample_rounds`: For `dapo`, the most further rollouts in a step to replace flat groups.
- `grpo.max_importance_weight`: In bfloat16, the cap on a token's probability under the learner over that under the
  sampler. `None` turns these weights off.
- `grpo.shuffle_rewards`: A control, which permutes the rewards within each group so that they teach nothing.
- `*.optimizer.learning_rate`, `*.optimizer.b1`, `*.optimizer.b2`: AdamW.
- `*.optimizer.warmup_steps`, `*.optimizer.decay_steps`: A linear warm-up, and then a cosine to a tenth, or a constant
  rate with `None`. Both ignore `steps`, so that more steps continue a run.
- `*.optimizer.weight_decay`, `*.optimizer.max_grad_norm`: Decay applies to the layers' matrices only.
- `reward.custom`, `reward.weights.custom`, `reward.concurrency`: Your own rewards as `FILE.py:FUNCTION` or
  `MODULE:FUNCTION`, their default weight, and the calls that run side by side.

Evaluation:

- `eval.every`, `eval.validation_size`: Validates before GRPO, every so many steps and at the end. Size 0 turns it off.
- `eval.limit`: Scores a fixed sample of `data.eval`, or all of it with `None`.
- `eval.batch_size`, `eval.temperature`: Questions or dialogues at a time. Temperature 0 is greedy.

Other models, which are the judge, the teacher and the partner:

- `judge.model`: A hub name or a folder. With `url` it is the server's name for a model.
- `judge.batch_size`: Cases at a time in JAX. A case that is longer than the judge's context fails.
- `judge.max_tokens`: A served judge's limit, thinking included. By default 1,024, and 256 more for each reason.
- `judge.reasons`: A served judge writes a reason before each score, which the report shows.
- `*.url`, `*.key_env`: The address before `/chat/completions`, and the variable that holds its key.
- `*.extra`: A JSON object of further request fields. It cannot set the model, the messages or the limit on tokens.
- `*.max_calls`, `*.concurrency`, `*.timeout`: The cap on requests, those in flight, and the seconds for one.

The reward heads of Social-R1, and SAVOIR's reward model:

- `heads.model`, `heads.lora_rank`, `heads.lora_alpha`: The backbone, by default the untrained `model.name`, and its
  LoRA.
- `heads.steps`, `heads.batch_size`: Their training.
- `heads.validation_size`: The questions or episodes that are held out, at most a fifth.
- `heads.load`: Another run, whose heads are used in place. Keep that run where it is.
"""

from collections.abc import Callable, Mapping

from ml_collections import ConfigDict
from ml_collections.config_dict import FieldReference, placeholder

from socialjax.runtime.errors import UserError, suggest


class Fallback(str):
    """A preset's `data.eval`. Where `data.train` is an environment, that environment's test tasks take its place."""


def optimizer(learning_rate: float) -> dict:
    return {
        "learning_rate": learning_rate,
        "warmup_steps": 0,
        "decay_steps": placeholder(int),
        "weight_decay": 0.0,
        "max_grad_norm": FieldReference(1.0, float),
        "b1": 0.9,
        "b2": 0.999,
    }


def name_or_object(name: str | Callable = "") -> FieldReference:
    """A field that from Python also takes the thing itself, such as records, a function or a run."""
    return FieldReference(name, object)


def role() -> dict:
    """A model in JAX or, with `url`, on a server. The other fields are for a server."""
    served = {"url": "", "key_env": "", "extra": "", "max_calls": placeholder(int), "concurrency": 8, "timeout": 600.0}
    return {"model": name_or_object(), **served}


def custom_rewards(weights: Mapping[str, float]) -> dict:
    """The start of a `reward` section: a method's own weights, and the fields for a user's rewards."""
    return {"weights": {**weights, "custom": 1.0}, "custom": name_or_object(), "concurrency": 8}


def heads_section() -> dict:
    return {
        "model": name_or_object(),
        "load": name_or_object(),
        "lora_rank": 16,
        "lora_alpha": 32.0,
        "steps": 600,
        "batch_size": 8,
        "micro_batch": 1,
        "validation_size": 256,
        "optimizer": optimizer(1e-4),
    }


def with_preset(config: ConfigDict, presets: Mapping[str, dict], preset: str) -> ConfigDict:
    if preset not in presets:
        raise UserError(f"{config.method} has no preset {preset!r}. {suggest(preset, presets)}")
    config.lock().update_from_flattened_dict(presets[preset])
    if "custom" in config.get("reward", {}):
        config.reward.weights.unlock()  # for a user's own rewards
    return config


def base_config(method: str | Callable) -> ConfigDict:
    return ConfigDict(
        {
            "method": name_or_object(method),
            "seed": 0,
            "reuse": name_or_object(),
            "wandb": "",
            "profile": False,
            "mesh": {"tp": 1},
            "model": {
                "name": name_or_object(),
                "dtype": "auto",
                "thinking": False,
                "remat": False,
                "lora_rank": 0,
                "lora_alpha": 16.0,
                "lora_targets": "_proj",
                "scratch": {"layers": 2, "width": 128, "heads": 4, "vocab": 1000},
            },
            "sampler": {"max_new_tokens": 256, "temperature": 1.0, "top_k": 0, "top_p": 1.0},
            "sft": {"steps": 0, "batch_size": 32, "micro_batch": 4, "optimizer": optimizer(1e-5)},
            "grpo": {
                "steps": 600,
                "prompts": 32,
                "group_size": 5,
                "micro_batch": 1,
                "beta": 0.04,
                "variant": "grpo",
                "clip_low": placeholder(float),
                "clip_high": placeholder(float),
                "updates": 1,
                "resample_rounds": 3,
                "max_importance_weight": FieldReference(2.0, float),
                "shuffle_rewards": False,
                "optimizer": optimizer(5e-7),
            },
            "eval": {
                "every": 50,
                "validation_size": 256,
                "limit": placeholder(int),
                "batch_size": 64,
                "temperature": 0.0,
            },
            "judge": {**role(), "batch_size": 8, "max_tokens": placeholder(int), "reasons": False},
            "checkpoint": {"every": 50, "keep": 1},
        }
    )
