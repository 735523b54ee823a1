"""The fields that every method has. docs/configs.md explains each."""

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
