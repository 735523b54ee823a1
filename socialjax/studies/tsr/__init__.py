"""Does TSR's variance gate help where the goal score is flat? docs/results.md has the answer.

A request is worth 5 for the right appeal and 5 for the right closing. The teacher picks the right strategy 80% of the
time and follows it 50% of the time, and the judge's noise has a deviation of 0.5. So the game is made for the gate:
strategies are better than their execution, adherence is exact, and noise is unbiased.

- Hypothesis: The gate beats `goal_only` and `no_planning` at 0.5 and 1, `adherence_only` at 0 and 0.5, and `fixed_mix`
  by little if at all. Noise of 2 removes its lead over `goal_only`.
- Measure: Worth after 40 steps, on 512 fresh samples for the same four neighbours, on seeds 10 to 14.
- Tuning: All variants share one learning rate, the better of two for `goal_only` on seed 0.

For noise of 2, add `--points=0.5 --config.data.train=env:socialjax.studies.tsr.favours:NOISY`.
"""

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
