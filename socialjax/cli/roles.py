"""The models that flags name: judges, and the players of a dialogue."""

import argparse
import dataclasses
from pathlib import Path

from jax.sharding import Mesh

from socialjax.dialogue.players import FunctionPlayer, ModelPlayer, Player, ServerPlayer
from socialjax.dialogue.scripts import TEMPERAMENTS
from socialjax.judges.roles import JudgeSettings
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.http import ChatClient
from socialjax.runtime.run_folder import is_run
from socialjax.runtime.seeds import key_data
from socialjax.sampling.choice import SamplerSettings
from socialjax.training.saved import checkpoint_name, load_trained

_SCRIPT = "script:"


def role_flags(args: argparse.Namespace, role: str) -> tuple[str, str | None, int | None] | None:
    """(model, url, max_calls), or None where the role is not filled."""
    model, url, max_calls = (getattr(args, f"{role}.{name}") for name in ("model", "url", "max_calls"))
    if (model, url, max_calls) == (None, None, None):
        return None
    if not model:
        raise UserError(f"A {role} needs --{role}.model: a hub name, a folder or, with --{role}.url, a server's model.")
    if max_calls is not None and not url:
        raise UserError(f"--{role}.max_calls is for a server. Add --{role}.url, or leave it out.")
    return model, url, max_calls


def judge_settings(args: argparse.Namespace) -> JudgeSettings | None:
    size = getattr(args, "judge.batch_size")
    if (flags := role_flags(args, "judge")) is None:
        if size is not None:
            raise UserError("--judge.batch_size needs --judge.model. Add it, or leave this out.")
        return None
    return JudgeSettings(flags[0], flags[1] or "", flags[2], 1 if size is None else size)


def judged_file(folder: Path, judge: JudgeSettings) -> Path:
    """A file per judge. As in the client's cache the URL is no part of it: a server may come back on another port."""
    weights = "served" if judge.url else str(last_written(judge.model))
    return folder / "judged" / f"{key_data(judge.model, weights).tobytes().hex()}.jsonl"


def last_written(model: str) -> float | None:
    """Tells a folder's weights from those that it held before, whose answers must not be reused."""
    folder = Path(model).expanduser()
    files = [*folder.glob("*.safetensors"), *folder.glob("checkpoints/*/*")]
    return max((file.stat().st_mtime for file in files), default=None)


def pinned_step(model: str, url: str | None, step: str | None) -> str | None:
    """For a run folder, the step by its number, so that a resume meets the same weights."""
    folder = Path(model).expanduser()
    if not url and is_run(folder):
        return checkpoint_name(folder, step)
    if step:
        raise UserError(f"--step needs a run folder, and {model} is not one. Leave it out.")
    return None


@dataclasses.dataclass(frozen=True)
class Seat:
    model: str  # a hub name, a folder, a run, script:TEMPERAMENT or, with `url`, a server's model
    url: str | None
    max_calls: int | None
    step: str | None
    dtype: str = "auto"
    thinking: bool = False

    def __post_init__(self) -> None:
        if self.script is not None and self.script not in TEMPERAMENTS:
            raise UserError(f"There is no script {self.script!r}. {suggest(self.script, TEMPERAMENTS)}")

    @property
    def script(self) -> str | None:
        return self.model.removeprefix(_SCRIPT) if self.model.startswith(_SCRIPT) and not self.url else None

    def open(
        self, sampler: SamplerSettings, folder: Path, mesh: Mesh | None, max_prompt_tokens: int | None = None
    ) -> Player:
        if self.url:
            return ServerPlayer(ChatClient(self.url, self.model, folder / "cache", max_calls=self.max_calls), sampler)
        if self.script:
            return FunctionPlayer(self.model, TEMPERAMENTS[self.script])
        if self.step:
            run = Path(self.model).expanduser()
            policy = load_trained(run, self.step, mesh, dtype=self.dtype, thinking=self.thinking)
        else:
            policy = load_policy(self.model, PolicySettings(self.dtype, self.thinking), mesh)
        return ModelPlayer(self.model, policy, sampler, max_prompt_tokens)
