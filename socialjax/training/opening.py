"""How every method starts or resumes its run folder."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from socialjax.data.sources import fingerprint
from socialjax.model.chat import Chat
from socialjax.model.huggingface import read_architecture
from socialjax.runtime.boards import WeightsAndBiases
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.mesh import describe_devices
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import CONTENTS, open_run
from socialjax.training import reuse
from socialjax.training.reuse import Stage
from socialjax.training.saved import SCRATCH, pinned_name, pinned_step
from socialjax.training.seats import SCRIPT
from socialjax.training.stage import Run

_MODELS = (("model", "name"), ("heads", "model"), ("teacher", "model"), ("partner", "model"), ("judge", "model"))
_MAY_BE_FOLDERS = (*_MODELS, ("heads", "load"), ("reward", "model"))
_SOURCES = ("train", "eval", "warm_start")


@contextlib.contextmanager
def open_training(
    config: Mapping[str, Any], workdir: str | AnyPath, stages: Sequence[Stage], harmless: Sequence[str] = ()
) -> Iterator[Run]:
    """`harmless` names the method's own fields that change no result."""
    fields, may_change = stored(config), [*reuse.may_change(as_path(workdir), stages), *harmless]
    if fields["wandb"]:
        WeightsAndBiases.check_installed()
    _check_models(fields)
    with open_run(workdir, fields, describe_devices(), may_change) as folder:
        if fields["reuse"]:
            reuse.copy_stages(as_path(fields["reuse"]), folder, fields, stages)
        checkpoint = fields["checkpoint"]
        with WeightsAndBiases(fields["wandb"], folder) as wandb:
            yield Run(folder, fields["seed"], checkpoint["every"], checkpoint["keep"], fields["profile"], wandb)


def stored(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as a run keeps it, with folders named so that they are found from anywhere, and data by digest."""
    fields = copy.deepcopy(dict(config))
    for role in fields.keys() & {"teacher", "partner"}:  # a run may have trained on since
        seat = fields[role]
        seat["step"] = pinned_step(seat["model"], seat["url"], None) if seat["model"] else None
    for section, name in _MAY_BE_FOLDERS:
        if fields.get(section, {}).get(name) and not fields[section].get("url"):
            fields[section][name] = pinned_name(fields[section][name])
    sources = {f"data.{name}": source for name in _SOURCES if (source := fields.get("data", {}).get(name))}
    digests = {field: digest for field, source in sources.items() if (digest := fingerprint(source))}
    return fields | ({CONTENTS: digests} if digests else {})


def _check_models(fields: Mapping[str, Any]) -> None:
    """Reads all but the weights now, since a judge or a partner may first be needed hours into the run."""
    named: dict[str, str] = {}
    for section, name in _MODELS:
        role = fields.get(section, {})
        if (model := role.get(name)) and not (role.get("url") or role.get("step") or model.startswith(SCRIPT)):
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
