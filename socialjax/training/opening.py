"""How every method starts or resumes its run folder."""

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from socialjax.runtime.mesh import describe_devices
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import open_run
from socialjax.training import reuse
from socialjax.training.reuse import Stage
from socialjax.training.saved import pinned_name, pinned_step
from socialjax.training.stage import Run

_MAY_BE_FOLDERS = (
    *(("model", "name"), ("heads", "model"), ("heads", "load"), ("reward", "model")),
    *(("teacher", "model"), ("partner", "model"), ("judge", "model")),
)


@contextlib.contextmanager
def open_training(
    config: Mapping[str, Any], workdir: str | AnyPath, stages: Sequence[Stage], harmless: Sequence[str] = ()
) -> Iterator[Run]:
    """`harmless` names the method's own fields that change no result."""
    fields, may_change = stored(config), [*reuse.may_change(as_path(workdir), stages), *harmless]
    with open_run(workdir, fields, describe_devices(), may_change) as folder:
        if fields["reuse"]:
            reuse.copy_stages(as_path(fields["reuse"]), folder, fields, stages)
        checkpoint = fields["checkpoint"]
        yield Run(folder, fields["seed"], checkpoint["every"], checkpoint["keep"], fields["profile"])


def stored(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as a run keeps it, with folders named so that they are found from anywhere."""
    fields = copy.deepcopy(dict(config))
    for role in fields.keys() & {"teacher", "partner"}:  # a run may have trained on since
        seat = fields[role]
        seat["step"] = pinned_step(seat["model"], seat["url"], None) if seat["model"] else None
    for section, name in _MAY_BE_FOLDERS:
        if fields.get(section, {}).get(name) and not fields[section].get("url"):
            fields[section][name] = pinned_name(fields[section][name])
    return fields
