"""Does AMPO think only where thought pays? docs/results.md has the answer.

Relayed news came through five people, so the answer is a parity that a small model finds only by tracing them. The
teacher picks a mode at random. It traces in modes 3 and 4, and guesses in modes 1 and 2.

- Hypothesis: `full` gets as many points as `plain_grpo` in fewer tokens, and picks a deep mode more often for relayed
  news than for first-hand news.
- Measure: Points, tokens and the share of deep modes after 40 steps, on seeds 10 to 12. The 512 test tasks are fresh
  draws of the 66 prompts of training.
- Tuning: Both variants share the warm start and one learning rate, which is that of the other studies.
"""

import collections
import statistics

from ml_collections import ConfigDict
from tokenizers import Tokenizer

from socialjax.api.runs import Run
from socialjax.configs import ampo
from socialjax.envs import Turn
from socialjax.methods.ampo import mode_of
from socialjax.runtime.errors import UserError
from socialjax.studies.ampo import rumours
from socialjax.studies.study import Study

_SETTINGS = {
    "partner.model": "",
    "episodes.count": 2048,
    "sampler.max_new_tokens": 4,
    "thinking_tokens": 16,
    "model.scratch.width": 32,
    "model.scratch.vocab": 300,
    "sft.steps": 800,
    "sft.batch_size": 32,
    "sft.micro_batch": 32,
    "sft.optimizer.decay_steps": 780,
    "grpo.steps": 40,
    "grpo.prompts": 8,
    "grpo.optimizer.learning_rate": 1e-3,
    "eval.limit": 512,
    "eval.batch_size": 256,
    "eval.validation_size": 0,
    "eval.temperature": 1.0,
}


def config_at(share: float) -> ConfigDict:
    if 4 * share not in range(5):
        raise UserError(f"{share:g} is no share of four tasks. Give 0, 0.25, 0.5, 0.75 or 1.")
    config = ampo.get_config("tiny")
    config.update_from_flattened_dict(_SETTINGS | {"data.train": f"env:{rumours.__name__}:RELAYED_{4 * share:.0f}"})
    return config


def measures(run: Run, share: float) -> dict[str, float]:
    """The deep modes are 3 and 4. Tracing a rumour takes more tokens in any case, so their share is what tells."""
    game, config = rumours.Rumours(round(4 * share)), run.config
    tokenizer = Tokenizer.from_str((run.folder / "base" / "tokenizer.json").read_text())
    found = collections.defaultdict(list)
    for record in sorted(run.records, key=lambda record: record["evaluation"] == "warm_start"):
        turn, points = record["turns"][0], record["scores"][0]["points"]
        tokens = len(tokenizer.encode(turn.get("private", "") + turn.get("text", ""), add_special_tokens=False))
        is_deep = mode_of(Turn(0, private=turn.get("private", ""))) >= 3
        kind = "relayed" if game.is_relayed(int(record["scenario"]["env_task"])) else "first-hand"
        if record["evaluation"] == "warm_start":
            values = {"warm start: points": points, "warm start: tokens": tokens, "warm start: deep": is_deep}
        elif record["evaluation"] == f"grpo_{config['grpo']['steps']}":
            values = {"points": points, "tokens": tokens, f"deep: {kind}": is_deep, f"tokens: {kind}": tokens}
        else:
            continue
        for name, value in values.items():
            found[name].append(value)
    return {name: statistics.fmean(values) for name, values in found.items()}


_ABLATIONS = ampo.get_ablations(ampo.get_config("tiny"))

STUDY = Study(
    dial="share of turns that need thought",
    points=(0.25, 0.75),
    seeds=(10, 11, 12),
    config=config_at,
    variants={name: _ABLATIONS[name] for name in ("full", "plain_grpo")},
    measures=measures,
    simpler=("plain_grpo",),
    costs=("tokens",),
)
