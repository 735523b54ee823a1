"""The players and the judge of a run, each loaded when it is first needed, and a model only once."""

import dataclasses
import functools
import json
import math
from collections.abc import Sequence

from socialjax.agents.players import ModelPlayer, Player, ServerPlayer
from socialjax.data.episodes import Episode, Scores, to_json
from socialjax.engine.choice import SamplerSettings
from socialjax.envs import rules
from socialjax.evaluation.playing import judge_all
from socialjax.judges import Judge
from socialjax.judges.roles import JudgeSettings
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data
from socialjax.stages.job import Job
from socialjax.training.custom_rewards import CustomRewards
from socialjax.training.roles import PlayerSettings, judged_file

_CALLS_AT_A_TIME = 512  # of a user's reward, between two saves


class Roles:
    def __init__(self, job: Job) -> None:
        self._job, fields, dtype = job, job.config.to_dict(), job.config.model.dtype
        self.teacher = PlayerSettings.read(fields["teacher"], "teacher", dtype=dtype)
        self.partner = PlayerSettings.read(fields["partner"], "partner", dtype=dtype)  # None is self-play
        self.judge = JudgeSettings(**fields["judge"]) if fields["judge"]["model"] or fields["judge"]["url"] else None
        self._policies: dict[tuple[str, PolicySettings], Policy] = {}
        self._players: dict[PlayerSettings, Player] = {}

    def check(self, episodes: Sequence[Episode], source: str, **others: PlayerSettings | None) -> None:
        """Whether the partner, the players in `others` and the judge suffice for these scenarios."""
        for role, player in {"partner": self.partner, **others}.items():
            if player and player.script:
                field = "model.name" if role == "agent" else f"{role}.model"
                rules.check_script(player.script, episodes, source, f"Set {field} to a model.")
        if not self.judge and any(rules.judged_dimensions(episode.scenario) for episode in episodes):
            raise UserError(f"{source} has scenarios that only a judge can score. Set judge.model.")

    def open(self, settings: PlayerSettings, sampler: SamplerSettings) -> Player:
        """One for each role, since a model's holds a copy of its weights and a server's counts its calls."""
        job = self._job
        player = self._players.get(settings) or settings.open(
            sampler, job.folder, job.mesh, job.config.data.max_prompt_tokens, self._load
        )
        if isinstance(player, ModelPlayer | ServerPlayer) and player.sampler != sampler:
            player = dataclasses.replace(player, sampler=sampler)
        self._players[settings] = player
        return player

    def opposite(self, agent: Player, sampler: SamplerSettings) -> Player:
        return self.open(self.partner, sampler) if self.partner else agent

    def open_judge(self) -> Judge:
        return self._judge

    @functools.cached_property
    def _judge(self) -> Judge:
        assert self.judge, "whatever needs a judge checks for one before a model loads"
        return self.judge.open(self._job.folder, self._job.mesh, self._load)

    def scored(
        self, episodes: Sequence[Episode], rewards: CustomRewards, folder: AnyPath, batch_size: int
    ) -> list[Episode]:
        """With the game's scores, the judge's, which are saved in `folder`, and those of the user's `rewards`."""
        judged: dict[str, tuple[Scores, ...]] = {}
        if self.judge and (asked := [episode for episode in episodes if rules.judged_dimensions(episode.scenario)]):
            judged = judge_all(self.open_judge, asked, batch_size, judged_file(folder, self.judge))
        name = self.judge.model if self.judge else ""
        episodes = [rules.with_scores(e, judged.get(e.id, ()), name if e.id in judged else "") for e in episodes]
        for name in rewards.functions:
            episodes = _with_reward(episodes, rewards.only([name]), folder / "rewarded" / f"{name}.jsonl")
        return episodes

    def release(self) -> None:
        """Frees the models in JAX. Those that a later stage needs load again."""
        self._policies.clear()
        self._players = {settings: player for settings, player in self._players.items() if settings.server}
        if self.judge and not self.judge.url:
            vars(self).pop("_judge", None)

    def _load(self, name: str, settings: PolicySettings, _mesh: object) -> Policy:
        key = name, dataclasses.replace(settings, dtype=self._job.settings.policy.dtype)
        if key not in self._policies:
            self._policies[key] = load_policy(*key, self._job.mesh)
        return self._policies[key]


def for_reward(episode: Episode) -> Episode:
    """As a user's function gets it: with its ending, if it has one, and then with the game's scores."""
    if not (ending := rules.ending(episode)):
        return episode
    return dataclasses.replace(episode if episode.scores else rules.with_scores(episode), ending=ending)


def _with_reward(episodes: Sequence[Episode], reward: CustomRewards, path: AnyPath) -> list[Episode]:
    """Its values are saved, since it may be slow or differ from call to call. An episode without turns gets 0."""
    (name,) = reward.functions
    sides = {
        (row, seat): key_data(
            reward.digests[name], json.dumps(to_json(episode) | {"players": ()}, sort_keys=True), seat
        )
        .tobytes()
        .hex()
        for row, episode in enumerate(map(for_reward, episodes))
        if episode.turns and not episode.failure
        for seat in episode.seats
    }
    values = work_through(
        {digest: (for_reward(episodes[row]), seat) for (row, seat), digest in sides.items()},
        {line["digest"]: line["value"] for line in read_lines(path)},
        lambda batch: [None if math.isnan(value) else value for value in reward(batch)[name].tolist()],
        _CALLS_AT_A_TIME,
        path,
        lambda digest, value: None if value is None else {"digest": digest, "value": value},
        label=name,
    )

    def rewarded(row: int, episode: Episode) -> Episode:
        scores = [dict(own) for own in episode.scores] or [{} for _ in episode.scenario.seats]
        for seat in episode.seats:
            if name in scores[seat]:
                raise UserError(f"The game has a score called {name!r}. Call your reward otherwise.")
            scores[seat][name] = values[sides[row, seat]] if episode.turns else 0
        return dataclasses.replace(episode, scores=tuple(scores))

    return [episode if episode.failure else rewarded(row, episode) for row, episode in enumerate(episodes)]
