"""Credits for a user's own episodes, with no training."""

import logging
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from socialjax.agents.players import Player
from socialjax.data.episodes import Episode
from socialjax.envs import outside
from socialjax.envs.sources import load_episodes
from socialjax.evaluation import playing
from socialjax.evaluation.dialogues import require_scores
from socialjax.methods.savoir import credit
from socialjax.methods.savoir.credit import Attribution
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.utility import OWN_SCORES
from socialjax.methods.savoir.values import Values
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_lines
from socialjax.runtime.mesh import announce_devices, describe_devices
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import CONTENTS, is_run, open_run, read_config
from socialjax.runtime.server import HARMLESS
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from socialjax.stages.tasks import shortened
from socialjax.training.custom_rewards import CustomRewards
from socialjax.training.inputs import with_digests
from socialjax.training.roles import PlayerSettings
from socialjax.training.saved import SCRATCH, last_written, pinned_name, pinned_step

log = logging.getLogger(__name__)

_MAY_CHANGE = ("judge.*", *(f"*.{name}" for name in HARMLESS))


def attribute(config: ConfigDict, source: str, workdir: str | AnyPath, limit: int | None = None) -> list[Attribution]:
    """`model.name` plays the agent's futures: any model, run or script. Writes credits.jsonl to `workdir`."""
    job, name = Job(config, workdir), config.model.name
    roles, rewards = Roles(job), CustomRewards.of(config.reward.to_dict(), OWN_SCORES)
    settings = CreditSettings.from_config(config, rewards)
    episodes, unplayed = load_episodes(source, limit=limit), source.startswith(outside.PREFIXES)
    if stepwise := rewards.knowing_the_step(True).functions:
        raise UserError(
            f"The reward {next(iter(stepwise))!r} takes a step of training, and there is none here. Remove it."
        )
    if not unplayed and (unusable := [episode.id for episode in episodes if episode.failure or not episode.turns]):
        raise UserError(f"{unusable[0]} of {source} failed or has no turns, so nothing earned its outcome. Remove it.")
    if (plays := bool(settings.futures) or unplayed) and name == SCRATCH:
        raise UserError(
            "An untrained model cannot play the futures. Set model.name to a run, a model or script:varied."
        )
    agent = PlayerSettings(name, pinned_step(name, None, None), config.model.dtype, config.model.thinking)
    roles.check(episodes, source, agent=agent)
    lengths, episodes = (
        {episode.id: len(episode.turns) for episode in episodes},
        shortened(episodes, config.data.max_turns),
    )
    if cut := sum(len(episode.turns) < lengths[episode.id] for episode in episodes):
        log.warning("Only the last turns of %d episodes are credited. data.max_turns=None credits all.", cut)
    settings.check(episodes)
    fixed, mesh = _stored(config, roles.partner, job.folder, plays), job.mesh
    with open_run(workdir, fixed, describe_devices(), _MAY_CHANGE) as folder:
        announce_devices(mesh)
        values = Values(lambda: roles.open(agent, job.settings.sampler), roles, job, settings)
        if unplayed:
            episodes = _play(episodes, values)
        sides = [
            side._replace(first_turn=max(lengths.get(side.episode.id, 0) - len(side.episode.turns), 0))
            for side in credit.attribute(episodes, values, settings)
        ]
        write_lines(folder / "credits.jsonl", (side.to_json() for side in sides))
        return sides


def _play(tasks: Sequence[Episode], values: Values) -> list[Episode]:
    """An environment holds tasks and no episodes, so the agent plays them first."""
    job, roles = values.job, values.roles

    def player(evaluated: bool) -> Player:
        return values.agent() if evaluated else roles.opposite(values.agent(), job.settings.sampler)

    games, path = playing.games(tasks, bool(roles.partner)), job.folder / "episodes.jsonl"
    played = playing.play_all(player, games, job.seed, values.settings.batch_size, path)
    require_scores(played, job.folder)
    values.settings.check(sound := [episode for episode in played if not episode.failure])
    return sound


def _stored(config: ConfigDict, partner: PlayerSettings | None, folder: AnyPath, plays: bool) -> dict[str, Any]:
    """What the futures follow from. All else is part of the name under which a rollout or a score is saved."""
    fields = config.to_dict()
    fixed = {section: fields[section] for section in ("seed", "sampler", "partner")}
    fixed["model"] = {
        "name": pinned_name(config.model.name),
        "dtype": config.model.dtype,
        "thinking": config.model.thinking,
    }
    fixed["max_prompt_tokens"] = config.data.max_prompt_tokens
    fixed["partner"]["step"] = partner and partner.step
    if partner and not partner.server:
        fixed["partner"]["model"] = pinned_name(partner.model)
    before = read_config(folder) if is_run(folder) else {}
    if "weights_written" in before and "model.name" not in before.get(CONTENTS, {}):  # version 0.1.0 has no digests
        fixed["weights_written"] = last_written(config.model.name)
    # A digest would download a model that is never used.
    return (with_digests(fixed) if plays else fixed) | {"judge": fields["judge"]}
