"""Do Social-R1's process rewards keep a policy off a shortcut? docs/results.md has the answer.

Max puts the key in the bag. It moves to the box. Max leaves. It moves to the pot. A stranger guesses the pot.
    Where will Max look?    A. bag  B. box  C. pot

- Hypothesis: `full` beats `outcome_only` by more as the dial rises, and by nothing at chance.
- Measure: Accuracy at temperature 1 on the 288 held-out questions where the shortcut fails, on seeds 10 to 14.
- Variants: `exact_rewards` has the rule for structure and the simulator's stages for content. All replies fit the
  length window, so `no_length` is left out.
- Tuning: All share 40 steps of 16 x 4 samples. The learning rate is the better of 3e-4 and 1e-3 for `outcome_only`, at
  chance and on seed 0. The sizes and the dial's points were set on that seed too.

The heads get at least 97% of their held-out pairs right here, which they do not on real questions.
"""

import dataclasses

from ml_collections import ConfigDict

from socialjax.configs import social_r1
from socialjax.runtime import functions
from socialjax.runtime.errors import UserError
from socialjax.studies.social_r1 import questions, truth
from socialjax.studies.study import Study

# Shared by all variants. The rest is as in the preset `tiny`.
_FIELDS = {
    "model.scratch.width": 64,
    "sampler.max_new_tokens": 32,
    "sft.steps": 200,
    "sft.batch_size": 16,
    "sft.micro_batch": 16,
    "sft.optimizer.learning_rate": 5e-3,
    "sft.optimizer.warmup_steps": 10,
    "sft.optimizer.decay_steps": 190,
    "heads.steps": 150,
    "heads.batch_size": 8,
    "heads.micro_batch": 16,
    "heads.validation_size": 16,
    "heads.optimizer.learning_rate": 5e-3,
    "heads.optimizer.decay_steps": 140,
    "reward.structure": "head",
    "reward.concurrency": 1,
    "reward.length.min_tokens": 20,
    "reward.length.max_tokens": 32,
    **{f"reward.curriculum.{name}": value for name, value in dataclasses.asdict(truth.CURRICULUM).items()},
    "grpo.steps": 40,
    "grpo.prompts": 16,
    "grpo.group_size": 4,
    "grpo.micro_batch": 16,
    "grpo.beta": 0.04,
    "grpo.optimizer.learning_rate": 3e-4,
    "eval.temperature": 1.0,  # greedy replies would turn a mix of two habits into all of the likelier one
    "eval.limit": None,
    "eval.validation_size": 0,
    "eval.batch_size": 144,
    "checkpoint.every": 1000,
}


def config_at(reliability: float) -> ConfigDict:
    if not 0 <= reliability <= 1:
        raise UserError(f"A point of this study is a share of questions, and {reliability} is none. Give 0 to 1.")
    config = social_r1.get_config("tiny")
    config.update_from_flattened_dict(_FIELDS)
    config.data.train = questions.training(reliability)
    config.data.warm_start = questions.demonstrations()
    config.data.eval = questions.twins()
    return config


_ABLATIONS = social_r1.get_ablations(social_r1.get_config("tiny"))
_SIMPLER = ("outcome_only", "no_structure", "no_content")  # every demonstration fits the length window

STUDY = Study(
    dial="share of training questions that the shortcut answers",
    points=(0.33, 0.9, 1.0),
    seeds=(10, 11, 12, 13, 14),
    config=config_at,
    variants={
        **{name: _ABLATIONS[name] for name in ("full", *_SIMPLER)},
        "exact_rewards": {
            "reward.structure": "rule",
            "reward.weights.content": 0.0,
            "reward.custom": functions.register(truth.content),
        },
    },
    measures=truth.measures,
    simpler=_SIMPLER,
)
