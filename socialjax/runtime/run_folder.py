"""The folder that holds everything a run has done, and the guard against mixing two runs in it."""

import contextlib
import fcntl
import fnmatch
import importlib.metadata
import logging
import textwrap
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from socialjax.runtime import hosts, reply_cache, server_log
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import AnyPath, as_path, children, in_bucket, make_folder
from socialjax.runtime.server import servers_in

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
CONTENTS = "contents"  # the section of a stored config with a digest for each field that names an input
REWARD_SOURCE = "reward_source"  # the folder with a copy of the user's code
PRESET = "preset"  # beside a training run's config, the preset that it began with. Version 0.1.0 stored none.
RENAMED = {("credit", "estimator", "kernel_shap"): "paper"}  # values that meant something else in version 0.1.0

_SCRAPS = (".lock", "config.json.partial")
_SHOWN = 8  # changes in one message
_PACKAGES = ("socialjax", "jax", "flax", "optax", "orbax-checkpoint", "transformers")


@contextlib.contextmanager
def open_run(
    workdir: str | AnyPath,
    config: Mapping[str, Any],
    devices: str,
    may_change: Collection[str] = (),
    defaults: Mapping[str, Any] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> Iterator[AnyPath]:
    """Starts a run in `workdir`, or resumes it if `differences` finds none. `notes` are stored beside the config."""
    folder, config = as_path(workdir), without_keys(config)
    first, *others = hosts.gather(config)
    if any(other != first for other in others):
        raise UserError("The hosts were given different settings or inputs. Start the same command on all of them.")
    if not _is_empty(folder):
        read_config(folder)  # before the lock, which would leave a file among a user's own
    with locked(folder):
        id_ = uuid.uuid4().hex
        if has_begun(folder):
            reply_cache.note_owners(folder, read_config(folder))
            check_resumable(folder, config, may_change, defaults)
            id_, config = read_json(folder / "config.json").get("id", id_), _with_known_digests(config, folder)
        versions = {package: importlib.metadata.version(package) for package in _PACKAGES}
        header = {"format_version": FORMAT_VERSION, "id": id_, "versions": versions, "devices": devices}
        write_json(folder / "config.json", {**header, "config": config, **without_keys(notes or {})})
        if hosts.anywhere(not (folder / "config.json").exists()):
            raise UserError(f"Not all hosts see {workdir}. Use a gs:// folder, or a disk that they share.")
        yield folder


def check_resumable(
    folder: AnyPath, config: Mapping[str, Any], may_change: Collection[str], defaults: Mapping[str, Any] | None
) -> None:
    if has_begun(folder):
        _refuse_changes(folder, differences(folder, config, [*may_change, *_mendable(folder)], defaults))


def has_begun(folder: AnyPath) -> bool:
    """A folder that holds no work comes from a start that failed, so any config may take it."""
    no_work = (*_SCRAPS, "config.json", REWARD_SOURCE, server_log.FOLDER)
    return any(path.name not in no_work for path in children(folder))


def _is_empty(folder: AnyPath) -> bool:
    return all(path.name in _SCRAPS for path in children(folder))


@contextlib.contextmanager
def locked(folder: AnyPath) -> Iterator[None]:
    if not hosts.is_first():
        yield
        return
    if in_bucket(folder):
        from socialjax.runtime import bucket_lock  # gcsfs takes a second to import

        with bucket_lock.held(folder):
            yield
        return
    make_folder(folder)
    with (folder / ".lock").open("a") as lock:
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
    for (section, field, old), new in RENAMED.items():
        if PRESET not in stored and stored["config"].get(section, {}).get(field) == old:
            stored["config"][section][field] = new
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


def differences(
    folder: AnyPath, config: Mapping[str, Any], may_change: Collection[str], defaults: Mapping[str, Any] | None = None
) -> list[str]:
    """In words, the fields in which `config` departs from the folder's, other than those that match `may_change`.

    An input with a digest is compared by that, whatever it is called. A field that is newer than the folder stood at
    its value in `defaults`, and without one there it is no difference.
    """
    stored = read_config(folder)
    if _command(stored) != _command(config):
        return [f"the command: {_command(stored)} -> {_command(config)}"]
    old, new = {**(defaults or {}), **_settings(stored)}, _settings(config)
    old_digests, new_digests = digests_in(stored), digests_in(config)
    for name in old.keys() ^ new.keys():
        if name.startswith("reward.weights."):  # which a user may add, for a reward or a dimension of their own
            old.setdefault(name, None)
            new.setdefault(name, None)
    words = []
    for name in sorted(old.keys() & new.keys()):
        compared = name in old_digests and name in new_digests
        if any(fnmatch.fnmatch(name, pattern) for pattern in may_change):
            continue
        if old[name] != new[name] and not (compared and old_digests[name] == new_digests[name]):
            words.append(f"{name}: {old[name]!r} -> {new[name]!r}")
        elif compared and old_digests[name] != new_digests[name]:
            words.append(f"{name}: the contents of {new[name]} have changed")
    return words


def digests_in(config: Mapping[str, Any]) -> dict[str, str]:
    """By field. Each is `DIGEST::HOW`, where `HOW` is what else decides what is read, such as a source's columns."""
    settings = flatten(config)
    return {
        name: digest if "::" in digest else f"{digest}::{settings[name].partition('::')[2]}"  # as 0.1.0 stored it
        for name, digest in flatten(config.get(CONTENTS, {})).items()
    }


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flat, and with one spelling for each server."""
    fields = flatten(without_keys({name: value for name, value in config.items() if name != CONTENTS}))
    for server in servers_in(config):
        fields |= {f"{server.prefix}url": server.address, f"{server.prefix}extra": server.extra_fields}
    return fields


def _command(config: Mapping[str, Any]) -> str:
    return "train" if "method" in config else "eval" if "data" in config else "attribute"


def _mendable(folder: AnyPath) -> list[str]:
    """The fields that name a server which was tried and has never answered, as after a typo."""
    config, used = read_config(folder), server_log.servers_used(folder)
    if config.get("reuse"):  # a copied stage may hold what the server gave to another run
        return []
    mendable = []
    for server in servers_in(config):
        tried = (folder / server_log.FOLDER / server.role).exists() or server.role in used
        answered = used.get(server.role, {}).get("settings") or not reply_cache.ReplyCache(folder, server).is_empty()
        if tried and not answered:
            mendable += [server.prefix + name for name in ("model", "url", "extra")]
    return mendable


def _with_known_digests(config: Mapping[str, Any], folder: AnyPath) -> Mapping[str, Any]:
    """An input that cannot be read just now, as when the hub is down, keeps the digest that it had."""
    stored = read_config(folder)
    old, new = _settings(stored), _settings(config)
    kept = {name: digest for name, digest in digests_in(stored).items() if old.get(name) == new.get(name)}
    return {**config, CONTENTS: kept | digests_in(config)} if kept else config


def _refuse_changes(folder: AnyPath, changes: Sequence[str]) -> None:
    if not changes:
        return
    remedy = "Use the same ones to resume, or another --workdir."
    if any(change.partition(":")[0].endswith("url") for change in changes):
        remedy += " If the very same model has moved, put its new address into the folder's config.json."
    raise UserError(f"{folder} was started with other settings ({listed(changes)}). {remedy}")


def listed(changes: Sequence[str]) -> str:
    """Short enough for a message."""
    shown = [textwrap.shorten(change, 400, placeholder=" ...") for change in changes[:_SHOWN]]
    return "; ".join(shown) + (f"; and {len(changes) - _SHOWN} more" if len(changes) > _SHOWN else "")
