"""From the name of a model, a run, a server's model or a script to a player."""

import dataclasses
from collections.abc import Callable

from jax.sharding import Mesh

from socialjax.dialogue import scripts, tactics
from socialjax.dialogue.planning import PlanningPlayer
from socialjax.dialogue.players import FunctionPlayer, ModelPlayer, Player, ServerPlayer
from socialjax.dialogue.views import View
from socialjax.judges.roles import JudgeSettings
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.http import ChatClient, check_url
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.seeds import key_data
from socialjax.sampling.choice import SamplerSettings
from socialjax.training.saved import as_trained, last_written, load_trained

SCRIPTS: dict[str, Callable[[View], str]] = {**scripts.TEMPERAMENTS, "mixed": scripts.mixed, "varied": tactics.varied}

SCRIPT = "script:"


@dataclasses.dataclass(frozen=True)
class Seat:
    model: str  # a hub name, a folder, a run, script:NAME or, with `url`, a server's model
    url: str | None
    max_calls: int | None
    step: str | None
    dtype: str = "auto"
    thinking: bool = False
    plan_tokens: int | None = None  # 0 speaks without a plan, and None does as the model was trained to

    def __post_init__(self) -> None:
        if self.url:
            check_url(self.url)
        if self.script is not None and self.script not in SCRIPTS:
            raise UserError(f"There is no script {self.script!r}. {suggest(self.script, SCRIPTS)}")
        if self.plan_tokens is not None and (self.plan_tokens < 0 or self.url or self.script):
            raise UserError("--max_plan_tokens is for a model run here, and is 0 or more. Mend it, or leave it out.")

    @property
    def script(self) -> str | None:
        return self.model.removeprefix(SCRIPT) if self.model.startswith(SCRIPT) and not self.url else None

    def open(
        self,
        sampler: SamplerSettings,
        folder: AnyPath,
        mesh: Mesh | None,
        max_prompt_tokens: int | None = None,
        load: Callable[..., Policy] = load_policy,
    ) -> Player:
        if self.url:
            return ServerPlayer(ChatClient(self.url, self.model, folder / "cache", max_calls=self.max_calls), sampler)
        if self.script:
            return FunctionPlayer(self.model, SCRIPTS[self.script])
        if self.step:
            run = as_path(self.model)
            policy = load_trained(run, self.step, mesh, dtype=self.dtype, thinking=self.thinking)
        else:
            policy = load(self.model, PolicySettings(self.dtype, self.thinking), mesh)
        plan_tokens = as_trained(self.model).get("max_plan_tokens", 0) if self.plan_tokens is None else self.plan_tokens
        return model_player(self.model, policy, sampler, max_prompt_tokens, plan_tokens)


def model_player(
    name: str, policy: Policy, sampler: SamplerSettings, max_prompt_tokens: int | None, plan_tokens: int
) -> ModelPlayer:
    if plan_tokens:
        return PlanningPlayer(name, policy, sampler, max_prompt_tokens, plan_tokens=plan_tokens)
    return ModelPlayer(name, policy, sampler, max_prompt_tokens)


def judged_file(folder: AnyPath, judge: JudgeSettings) -> AnyPath:
    """A file per judge. As in the client's cache the URL is no part of it: a server may come back on another port."""
    weights = "served" if judge.url else str(last_written(judge.model))
    return folder / "judged" / f"{key_data(judge.model, weights).tobytes().hex()}.jsonl"
