"""Does TSR's variance gate help where the goal score is flat? docs/results.md has the design and the result."""

from ml_collections import ConfigDict

from socialjax.configs import tsr
from socialjax.runtime.errors import UserError
from socialjax.studies.study import Study
from socialjax.studies.tsr import favours
from socialjax.studies.tsr.measures import measures

_SETTINGS = {
    "partner.model": "",
    "episodes.count": 1024,
    "sampler.max_new_tokens": 4,
    "planning.max_new_tokens": 8,
    "planning.contexts": 256,
    "model.scratch.layers": 2,
    "model.scratch.width": 32,
    "sft.steps": 200,
    "sft.batch_size": 32,
    "sft.micro_batch": 32,
    "sft.optimizer.decay_steps": 180,
    "grpo.steps": 40,
    "grpo.optimizer.learning_rate": 1e-3,
    "eval.limit": 512,
    "eval.batch_size": 256,
    "eval.validation_size": 0,
    "eval.temperature": 1.0,  # that of training, so that the warm start's worth is the teacher's
}


def config_at(flat_share: float) -> ConfigDict:
    if (flat := flat_share * len(favours.NEIGHBOURS)) not in range(len(favours.NEIGHBOURS) + 1):
        raise UserError(f"{flat_share:g} is no share of four neighbours. Give 0, 0.25, 0.5, 0.75 or 1.")
    config = tsr.get_config("tiny")
    config.update_from_flattened_dict(_SETTINGS | {"data.train": f"env:{favours.__name__}:FLAT_{flat:.0f}"})
    return config


_ABLATIONS = tsr.get_ablations(tsr.get_config("tiny"))
_SIMPLER = ("goal_only", "adherence_only", "fixed_mix", "no_planning")

STUDY = Study(
    dial="share with a flat goal score",
    points=(0.0, 0.5, 1.0),
    seeds=(10, 11, 12, 13, 14),
    config=config_at,
    variants={name: _ABLATIONS[name] for name in ("full", *_SIMPLER)},
    measures=measures,
    simpler=_SIMPLER,
)
