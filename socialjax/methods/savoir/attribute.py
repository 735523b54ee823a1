"""Credits for a user's own episodes, with no training."""

from ml_collections import ConfigDict

from socialjax.data.dialogues import load_episodes
from socialjax.methods.common.roles import Roles
from socialjax.methods.common.settings import Settings
from socialjax.methods.common.tasks import shortened
from socialjax.methods.savoir import credit
from socialjax.methods.savoir.credit import Attribution, CreditSettings
from socialjax.methods.savoir.values import Values
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_lines
from socialjax.runtime.mesh import announce_devices, describe_devices, make_mesh
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import open_run
from socialjax.training.opening import stored
from socialjax.training.saved import SCRATCH, last_written, pinned_step
from socialjax.training.seats import Seat


def attribute(config: ConfigDict, source: str, workdir: str | AnyPath, limit: int | None = None) -> list[Attribution]:
    """`model.name` plays the agent's futures: any model, run or script. Writes credits.jsonl to `workdir`."""
    settings, crediting, name = Settings.from_config(config), CreditSettings.from_config(config), config.model.name
    episodes = load_episodes(source, limit=limit)
    if unusable := [episode.id for episode in episodes if episode.failure or not episode.turns]:
        raise UserError(f"{unusable[0]} of {source} failed or has no turns, so nothing earned its outcome. Remove it.")
    if name == SCRATCH and crediting.futures:
        raise UserError(
            "An untrained model cannot play the futures. Set model.name to a run, a model or script:varied."
        )
    agent = Seat(name, None, None, pinned_step(name, None, None), config.model.dtype, config.model.thinking)
    if agent.script and not all(episode.scenario.items for episode in episodes):
        raise UserError(f"A script can only negotiate, and {source} has other scenarios. Set model.name.")
    settings.check_roles(episodes, source)
    lengths, episodes = {one.id: len(one.turns) for one in episodes}, shortened(episodes, config.data.max_turns)
    crediting.utility.check(episodes)
    crediting.check_budget(episodes)
    # All else is part of the name under which a rollout or a score is saved, and may change freely.
    fields = stored(config.to_dict())
    fixed = {section: fields[section] for section in ("seed", "sampler", "partner")}
    fixed["model"] = {field: fields["model"][field] for field in ("name", "dtype", "thinking")}
    fixed |= {"max_prompt_tokens": config.data.max_prompt_tokens, "weights_written": last_written(name)}
    mesh = make_mesh(config.mesh.tp)
    with open_run(workdir, fixed, describe_devices(), ("*.url", "*.max_calls")) as folder:
        announce_devices(mesh)
        roles = Roles(settings, folder, mesh, config.data.max_prompt_tokens)
        values = Values(
            lambda: roles.player(agent, settings.sampler), roles, settings, folder, config.seed, crediting.batch_size
        )
        attributions = [
            one._replace(first_turn=lengths[one.episode.id] - len(one.episode.turns))
            for one in credit.attribute(episodes, values, crediting)
        ]
        write_lines(folder / "credits.jsonl", (one.to_json() for one in attributions))
        return attributions
