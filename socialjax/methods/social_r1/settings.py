"""A config as typed settings. Building them checks it, so a mistake shows before any model loads."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, SupportsFloat

from jax.sharding import Mesh
from ml_collections import ConfigDict

from socialjax.evaluation.prompting import Prompting
from socialjax.judges.roles import JudgeSettings
from socialjax.methods.social_r1 import structure
from socialjax.methods.social_r1.rewards import Curriculum, LengthWindow, Term
from socialjax.model.policy import PolicySettings
from socialjax.model.scratch import ScratchSize
from socialjax.rl.update import Optimizer
from socialjax.runtime.errors import UserError
from socialjax.runtime.plugins import load_function
from socialjax.sampling.choice import SamplerSettings
from socialjax.training.grpo import GrpoSettings
from socialjax.training.saved import policy_settings
from socialjax.training.sft import SftSettings
from socialjax.training.stage import require_at_least


@dataclasses.dataclass(frozen=True)
class Settings:
    policy: PolicySettings
    scratch: ScratchSize
    prompting: Prompting
    sampler: SamplerSettings
    eval_sampler: SamplerSettings
    sft: SftSettings
    grpo: GrpoSettings
    weights: Mapping[str, float]
    window: LengthWindow
    curriculum: Curriculum
    judge: JudgeSettings | None  # of the structure; None for the rule
    custom: Term | None

    @classmethod
    def from_config(cls, config: ConfigDict) -> "Settings":
        fields = config.to_dict()
        reward = fields["reward"]
        require_at_least(0, "reward.weights.", **reward["weights"])
        require_at_least(0, "eval.", validation_size=config.eval.validation_size)
        require_at_least(1, "eval.", every=config.eval.every, batch_size=config.eval.batch_size)
        require_at_least(1, "checkpoint.", **fields["checkpoint"])
        if config.grpo.steps and not config.sampler.temperature > 0:
            raise UserError("GRPO needs samples that differ. Set sampler.temperature above 0.")
        sampler = SamplerSettings(**fields["sampler"])
        return cls(
            policy=policy_settings(fields["model"]),
            scratch=ScratchSize(**fields["model"]["scratch"]),
            prompting=Prompting(**fields["prompt"]),
            sampler=sampler,
            eval_sampler=SamplerSettings(sampler.max_new_tokens, config.eval.temperature),
            sft=SftSettings(**fields["sft"] | {"optimizer": Optimizer(**fields["sft"]["optimizer"])}),
            grpo=GrpoSettings(**fields["grpo"] | {"optimizer": Optimizer(**fields["grpo"]["optimizer"])}),
            weights=reward["weights"],
            window=LengthWindow(**reward["length"]),
            curriculum=Curriculum(**reward["curriculum"]),
            judge=_structure_judge(reward["structure"], fields["judge"]),
            custom=_custom_term(reward["custom"]) if reward["custom"] else None,
        )

    def open_terms(self, run_folder: Path, mesh: Mesh | None) -> dict[str, Term]:
        """The terms beyond format, outcome and length. A judge whose weight is 0 is not paid for."""
        terms: dict[str, Term] = {"custom": self.custom} if self.custom else {}
        if self.judge is None:
            terms["structure"] = structure.by_rule
        elif self.weights["structure"]:
            terms["structure"] = structure.by_judge(self.judge.open(run_folder, mesh))
        return terms


def _structure_judge(source: str, judge: Mapping[str, Any]) -> JudgeSettings | None:
    if source not in ("rule", "judge"):
        raise UserError(f"reward.structure is {source!r}. Choose 'rule' or 'judge'.")
    if source == "rule" and (judge["model"] or judge["url"]):
        raise UserError("A judge is named, but structure is scored by the rule. Set reward.structure=judge to use it.")
    return JudgeSettings(**judge) if source == "judge" else None


def _custom_term(spec: str) -> Term:
    where, colon, name = spec.rpartition(":")
    if not colon:
        raise UserError(f"reward.custom is {spec!r}. Write FILE.py:FUNCTION or MODULE:FUNCTION.")
    function = load_function(where, name)

    def number(value: object) -> float:
        if value is None:
            return float("nan")
        # A malformed reply gets 0, so a negative term would teach the policy to break the format.
        if not isinstance(value, SupportsFloat) or float(value) < 0:
            raise UserError(f"{spec} returned {value!r}. Return a number from 0 up, or None for no score.")
        return float(value)

    return lambda samples: [number(function(sample)) for sample in samples]
