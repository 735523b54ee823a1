"""The folder that holds everything a run has done, and the guard against mixing two runs in it."""

import contextlib
import fcntl
import fnmatch
import importlib.metadata
import logging
import uuid
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath, as_path, children, in_bucket, make_folder

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
CONTENTS = "contents"  # the section of a stored config with a digest for each field that names local data

_PACKAGES = ("socialjax", "jax", "flax", "optax", "orbax-checkpoint", "transformers")


@contextlib.contextmanager
def open_run(
    workdir: str | AnyPath, config: Mapping[str, Any], devices: str, may_change: Collection[str] = ()
) -> Iterator[AnyPath]:
    """Starts a run in `workdir`, or resumes it if its config differs only in fields that match `may_change`."""
    folder = as_path(workdir)
    first, *others = hosts.gather(config)
    if any(other != first for other in others):
        raise UserError("The hosts were given different settings. Start the same command on all of them.")
    with locked(folder):
        id_ = uuid.uuid4().hex
        # A folder that holds nothing but its config comes from a start that failed, so any config may take it.
        if any(path.name not in (".lock", "config.json", "config.json.partial") for path in children(folder)):
            _refuse_changes(folder, config, may_change)
            id_ = read_json(folder / "config.json").get("id", id_)
        elif (folder / "config.json").exists():
            read_config(folder)
        versions = {package: importlib.metadata.version(package) for package in _PACKAGES}
        header = {"format_version": FORMAT_VERSION, "id": id_, "versions": versions, "devices": devices}
        write_json(folder / "config.json", header | {"config": config})
        if hosts.anywhere(not (folder / "config.json").exists()):
            raise UserError(f"Not all hosts see {workdir}. Use a gs:// folder, or a disk that they share.")
        yield folder


@contextlib.contextmanager
def locked(folder: AnyPath) -> Iterator[None]:
    if in_bucket(folder) or not hosts.is_first():
        yield
        return
    make_folder(folder)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it when the process dies
        except BlockingIOError:
            raise UserError(f"Another run is using {folder}. Wait for it, or choose another --workdir.") from None
        except OSError as error:
            log.warning("%s cannot be locked (%s), so start no second run on it.", folder, error.strerror)
        yield


def read_config(folder: AnyPath) -> dict[str, Any]:
    stored = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}
    if "format_version" not in stored:
        raise UserError(f"{folder} is not a run folder. Name a run's --workdir, or an empty folder to start one.")
    if isinstance(stored["format_version"], int) and stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} has format {stored['format_version']}, from a newer socialjax. Upgrade to open it.")
    if not isinstance(stored.get("config"), dict):
        raise UserError(f"{folder / 'config.json'} has lost its config. Restore the file.")
    return stored["config"]


def is_run(folder: AnyPath) -> bool:
    return (folder / "config.json").is_file() and "format_version" in read_json(folder / "config.json")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            fields |= flatten(value, f"{prefix}{name}.")
        else:
            fields[prefix + name] = list(value) if isinstance(value, tuple) else value
    return fields


def differences(folder: AnyPath, config: Mapping[str, Any], may_change: Collection[str]) -> list[str]:
    """In words, the fields in which `config` departs from the folder's, other than those that match `may_change`."""
    old, new = flatten(read_config(folder)), flatten(config)
    changed = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    changed = [name for name in changed if not any(fnmatch.fnmatch(name, pattern) for pattern in may_change)]
    words = []
    for name in changed:
        if (field := name.removeprefix(f"{CONTENTS}.")) == name:
            words.append(f"{name}: {old.get(name)!r} -> {new.get(name)!r}")
        elif name in old and field not in changed:
            words.append(f"{field}: the contents of {new[field]} have changed")
    return words


def _refuse_changes(folder: AnyPath, config: Mapping[str, Any], may_change: Collection[str]) -> None:
    if refused := differences(folder, config, may_change):
        raise UserError(
            f"{folder} was started with other settings ({'; '.join(refused)}). "
            "Use the same ones to resume, or another --workdir."
        )
