"""From the name of a model, a run, a server's model or a script to a player."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from jax.sharding import Mesh

from socialjax.agents.planning import PlanningPlayer
from socialjax.agents.players import SCRIPT, FunctionPlayer, ModelPlayer, Player, ServerPlayer
from socialjax.engine.choice import SamplerSettings
from socialjax.judges.roles import JudgeSettings
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.reply_cache import owns_unfiled
from socialjax.runtime.seeds import key_data
from socialjax.runtime.server import Server
from socialjax.training import inputs
from socialjax.training.saved import as_trained, last_written, load_trained, pinned_step


@dataclasses.dataclass(frozen=True)
class PlayerSettings:
    model: str  # a hub name, a folder, a run, script:NAME or, with `server`, a server's model
    step: str | None = None
    dtype: str = "auto"
    thinking: bool = False
    plan_tokens: int | None = None  # 0 speaks without a plan, and None does as the model was trained to
    server: Server | None = None

    @classmethod
    def read(
        cls, fields: Mapping[str, Any], role: str, step: str | None = None, **local: Any
    ) -> "PlayerSettings | None":
        """From a role's section of a config, or its flags, with a run's step pinned. None where the role is empty."""
        server = Server.read(fields, role)
        if not (model := fields["model"]):
            return None
        return cls(model, step=pinned_step(model, fields["url"], step), server=server, **local)

    def __post_init__(self) -> None:
        if self.script == "":
            raise UserError(f"{SCRIPT} names no script. Write one after it, as in {SCRIPT}mixed.")
        if self.plan_tokens is not None and (self.plan_tokens < 0 or self.server or self.script):
            raise UserError("--max_plan_tokens is for a model run here, and is 0 or more. Mend it, or leave it out.")

    @property
    def script(self) -> str | None:
        return self.model.removeprefix(SCRIPT) if self.model.startswith(SCRIPT) and not self.server else None

    def open(
        self,
        sampler: SamplerSettings,
        folder: AnyPath,
        mesh: Mesh | None,
        max_prompt_tokens: int | None = None,
        load: Callable[..., Policy] = load_policy,
    ) -> Player:
        if self.server:
            return ServerPlayer(self.server.open(folder), sampler)
        if self.script:
            return FunctionPlayer.script(self.script)
        if self.step:
            run = as_path(self.model)
            policy = load_trained(run, self.step, mesh, dtype=self.dtype, thinking=self.thinking)
        else:
            policy = load(self.model, PolicySettings(self.dtype, self.thinking), mesh)
        trained = as_trained(self.model)
        plan_tokens = trained.get("max_plan_tokens", 0) if self.plan_tokens is None else self.plan_tokens
        return model_player(
            self.model, policy, sampler, max_prompt_tokens, plan_tokens, trained.get("thinking_tokens", 0)
        )


def model_player(
    name: str,
    policy: Policy,
    sampler: SamplerSettings,
    max_prompt_tokens: int | None,
    plan_tokens: int,
    thinking_tokens: int = 0,
) -> ModelPlayer:
    if plan_tokens:
        return PlanningPlayer(name, policy, sampler, max_prompt_tokens, plan_tokens=plan_tokens)
    return ModelPlayer(name, policy, sampler, max_prompt_tokens, thinking_tokens)


def judged_file(folder: AnyPath, judge: JudgeSettings) -> AnyPath:
    """A file per judge, in `folder`, which is a run folder or lies in one."""

    def named(*identity: str) -> AnyPath:
        return folder / "judged" / f"{key_data(judge.model, *identity).tobytes().hex()}.jsonl"

    if not (server := judge.server):
        released = named(str(last_written(judge.model)))  # release 0.1 told weights apart by their date
        return released if released.exists() else named("contents", str(inputs.of_model(judge.model)))
    if judge.reasons:
        return named(server.identity, "reasons")
    released = named("served")  # and left the server out of the name
    if released.exists() and any(owns_unfiled(run, server) for run in (folder, *folder.parents[:2])):
        return released
    return named(server.identity)
