"""A config's `judge` section as a judge."""

import dataclasses
from collections.abc import Callable

from jax.sharding import Mesh

from socialjax.judges.local import LocalJudge
from socialjax.judges.rubric import Judge
from socialjax.judges.server import ServerJudge
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import ChatClient, check_url
from socialjax.runtime.paths import AnyPath


@dataclasses.dataclass(frozen=True)
class JudgeSettings:
    model: str
    url: str  # empty for a model in JAX
    max_calls: int | None
    batch_size: int  # cases at a time in JAX
    concurrency: int = 8  # requests in flight to a server

    def __post_init__(self) -> None:
        if not self.model or self.batch_size < 1:
            raise UserError("A judge needs judge.model (a hub name, a folder or a server's model) and batch_size >= 1.")
        if self.concurrency < 1 or (self.max_calls or 0) < 0:
            raise UserError("judge.concurrency must be at least 1, and judge.max_calls at least 0.")
        if self.url:
            check_url(self.url)

    def open(self, run_folder: AnyPath, mesh: Mesh | None, load: Callable[..., Policy] = load_policy) -> Judge:
        if not self.url:
            return LocalJudge(load(self.model, PolicySettings(), mesh), self.batch_size)
        cache = run_folder / "cache"
        return ServerJudge(
            ChatClient(self.url, self.model, cache, max_calls=self.max_calls, concurrency=self.concurrency)
        )
