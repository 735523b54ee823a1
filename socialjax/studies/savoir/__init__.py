"""Does SAVOIR's credit teach more than simpler credit as the dialogue grows? docs/results.md has the answer.

A van is lent at the end if the agent has made the good one of two promises on each of two subjects. Each other remark
earns 1 or -1 by the neighbour's hidden taste. The expected points have a closed form, which gives exact Shapley values.

- Hypothesis: `full` gets more points than `uniform`, `expected_utility` and `shapley`, and more so in longer dialogues.
- Measure: Points on 256 held-out games, on seeds 10 to 14.
- Budget: Each variant credits the same 32 dialogues, and takes 60 steps for its reward model and 20 of GRPO.
- Oracles: `exact_futures` has exact expected utilities. `exact_rewards` runs GRPO on the exact expected prize, and was
  added after the first runs.
- Tuning: The game and the sizes were shaped on seed 0, until the oracle could learn it. GRPO's learning rate is the
  better of 0.001 and 0.003 for `uniform` there.
"""

from ml_collections import ConfigDict

from socialjax.configs import savoir
from socialjax.runtime.errors import UserError
from socialjax.studies.savoir import exact, favour
from socialjax.studies.savoir.measures import measures
from socialjax.studies.study import Study

_MOST_TURNS = 16  # the exact values take all 2^turns coalitions of each dialogue

_SETTINGS = {
    "teacher.model": "script:chatty",
    "partner.model": "",
    "episodes.count": 512,
    "model.scratch.width": 32,
    "model.scratch.vocab": 300,
    "sampler.max_new_tokens": 2,
    "sft.steps": 300,
    "sft.batch_size": 32,
    "sft.micro_batch": 32,
    "sft.optimizer.learning_rate": 5e-3,
    "sft.optimizer.warmup_steps": 5,
    "sft.optimizer.decay_steps": 295,
    "credit.episodes": 32,
    "credit.batch_size": 128,
    "heads.steps": 60,
    "heads.batch_size": 32,
    "heads.micro_batch": 32,
    "heads.validation_size": 0,
    "heads.optimizer.learning_rate": 3e-3,
    "heads.optimizer.warmup_steps": 5,
    "heads.optimizer.decay_steps": 55,
    "grpo.steps": 20,
    "grpo.optimizer.learning_rate": 1e-3,
    "grpo.optimizer.warmup_steps": 2,
    "eval.validation_size": 0,
    "eval.batch_size": 256,
    "eval.temperature": 1.0,
}


def config_at(point: float) -> ConfigDict:
    if point not in range(favour.FEWEST_TURNS, _MOST_TURNS + 1):
        raise UserError(
            f"A point of this study is a number of utterances, and {point:g} is none. "
            f"Give whole numbers from {favour.FEWEST_TURNS} to {_MOST_TURNS}."
        )
    config = savoir.get_config("tiny")
    config.update_from_flattened_dict(_SETTINGS | {"data.train": favour.source(int(point))})
    return config


STUDY = Study(
    dial="utterances in a dialogue",
    points=(3.0, 6.0, 12.0),
    seeds=(10, 11, 12, 13, 14),
    config=config_at,
    variants={
        "full": {},
        **{name: {"credit.method": name} for name in ("uniform", "expected_utility", "shapley")},
        # An oracle: the whole method, with exact expected utilities in place of two futures.
        "exact_futures": {
            "credit.method": "shapley",
            "reward.custom": f"{exact.__name__}:expected_gain",
            "reward.weights.points": 0.0,
        },
        # Another: GRPO on the exact expected prize, beside which the reward model only breaks ties.
        "exact_rewards": {"reward.custom": f"{exact.__name__}:prize_after_turn", "reward.weights.custom": 1000.0},
    },
    measures=measures,
    simpler=("uniform", "expected_utility", "shapley"),
)
