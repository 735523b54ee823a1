"""How every method starts or resumes its run folder."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from socialjax.agents.players import SCRIPT
from socialjax.model.chat import Chat
from socialjax.model.huggingface import read_architecture
from socialjax.runtime.dashboards import WeightsAndBiases
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.mesh import describe_devices
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import CONTENTS, PRESET, digests_in, is_run, open_run, read_config
from socialjax.runtime.server import Server
from socialjax.stages import sharing
from socialjax.stages.stage import Stage
from socialjax.training import inputs, presets
from socialjax.training.saved import SCRATCH, holds_copy, pinned_name, pinned_step

_MODELS = (("model", "name"), ("heads", "model"), ("teacher", "model"), ("partner", "model"), ("judge", "model"))
_MAY_BE_FOLDERS = (*_MODELS, ("heads", "load"), ("reward", "model"))


@contextlib.contextmanager
def open_training(config: Mapping[str, Any], workdir: str | AnyPath, stages: Sequence[Stage]) -> Iterator[AnyPath]:
    fields, preset = checked(config, as_path(workdir))
    may_change, notes = sharing.may_change(as_path(workdir), fields, stages), {PRESET: preset._asdict()}
    with open_run(workdir, fields, describe_devices(), may_change, preset.fields, notes) as folder:
        inputs.keep_code(config, folder)
        source, copied = sharing.reusable(folder, fields, stages)
        sharing.copy_stages(source, folder, copied)
        yield folder


def checked(config: Mapping[str, Any], folder: AnyPath) -> tuple[dict[str, Any], presets.Preset]:
    """The config as it is to be stored, and the preset that the run began with."""
    if config["wandb"]:
        WeightsAndBiases.check_installed()
    has_model = holds_copy(folder, config["model"]["name"])
    asked = {**config, "model": config["model"] | {"name": ""}} if has_model else config
    _check_models(asked)
    fields = stored(asked)
    if has_model:
        before = read_config(folder)
        fields["model"]["name"] = before["model"]["name"]
        fields.setdefault(CONTENTS, {})["model.name"] = digests_in(before)["model.name"]
    return fields, presets.begun(folder, fields["method"]) or presets.nearest(fields) or presets.Preset("", {})


def stored(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as a run keeps it: folders are named so that they are found from anywhere, and inputs have digests."""
    fields = copy.deepcopy(dict(config))
    for role in fields.keys() & {"teacher", "partner"}:  # a run may have trained on since
        seat = fields[role]
        seat["step"] = pinned_step(seat["model"], seat.get("url"), None) if seat["model"] else None
    for section, name in _MAY_BE_FOLDERS:
        if fields.get(section, {}).get(name) and not fields[section].get("url"):
            fields[section][name] = pinned_name(fields[section][name])
    return inputs.with_digests(fields)


def _check_models(fields: Mapping[str, Any]) -> None:
    """Reads keys, and all of a model but its weights, now: a judge may first be needed hours into the run."""
    named: dict[str, str] = {}
    for section, name in _MODELS:
        role = fields.get(section, {})
        if role.get("url") and (server := Server.read(role, section)):
            server.key()
        if not (model := role.get(name)) or role.get("url") or model.startswith(SCRIPT):
            continue
        if not (section in ("model", "teacher", "partner") and is_run(as_path(model))):
            named.setdefault(model, f"{section}.{name}")
    named.pop(SCRATCH, None)
    for model, field in named.items():
        try:
            read_architecture(model)
            Chat.load(model)
        except Unreachable:  # a run that is offline need not have the models that it never uses
            pass
        except UserError as error:
            raise UserError(f"{field}: {error}") from None
