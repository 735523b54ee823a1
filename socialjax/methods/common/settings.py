"""The shared fields of a dialogue method's config as typed settings. Building them checks them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from socialjax.data.episodes import Episode
from socialjax.judges.roles import JudgeSettings
from socialjax.methods.common.learning import Learning
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.training.saved import pinned_step
from socialjax.training.seats import Seat


@dataclasses.dataclass(frozen=True)
class Settings(Learning):
    teacher: Seat | None
    partner: Seat | None  # None is self-play
    judge: JudgeSettings | None

    @classmethod
    def from_config(cls, config: ConfigDict) -> "Settings":
        fields = config.to_dict()
        require_at_least(1, "episodes.", count=config.episodes.count)
        if config.data.max_turns is not None:
            require_at_least(2, "data.", max_turns=config.data.max_turns)
        return cls(
            **Learning.read(config),
            teacher=_seat("teacher", fields),
            partner=_seat("partner", fields),
            judge=JudgeSettings(**fields["judge"]) if config.judge.model or config.judge.url else None,
        )

    def check_roles(self, episodes: Sequence[Episode], source: str, **seats: Seat | None) -> None:
        """Scenarios other than negotiations need a judge, and models in all seats."""
        if all(episode.scenario.items for episode in episodes):
            return
        for role, seat in {"partner": self.partner, **seats}.items():
            if seat and seat.script:
                raise UserError(f"A script can only negotiate, and {source} has other scenarios. Set {role}.model.")
        if not self.judge:
            raise UserError(f"{source} has scenarios that only a judge can score. Set judge.model.")


def _seat(role: str, fields: Mapping[str, Any]) -> Seat | None:
    model, url, max_calls = (fields[role][name] for name in ("model", "url", "max_calls"))
    if max_calls is not None and not url:
        raise UserError(f"{role}.max_calls is for a server. Set {role}.url, or leave it out.")
    if url and not model:
        raise UserError(f"{role}.url needs {role}.model, the name under which the server offers it.")
    return (
        Seat(model, url or None, max_calls, pinned_step(model, url, None), fields["model"]["dtype"]) if model else None
    )
