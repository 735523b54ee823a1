"""How `socialjax eval` starts or resumes its folder."""

import argparse
import contextlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from socialjax.api import eval_flags
from socialjax.runtime import server
from socialjax.runtime.mesh import describe_devices
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import check_resumable, is_run, open_run, read_config
from socialjax.training import inputs
from socialjax.training.saved import last_written

_NOT_SETTINGS = ("run", "overrides", "workdir")
_MAY_CHANGE = ("limit", "batch_size", "tp", "judge.*", *server.HARMLESS, *(f"*.{name}" for name in server.HARMLESS))


def given_flags(args: argparse.Namespace) -> dict[str, Any]:
    """The default of each flag that the user has set to something else. Ask before any default is filled in."""
    parser = argparse.ArgumentParser()
    eval_flags.add_arguments(parser)
    return {name: parser.get_default(name) for name, value in vars(args).items() if value != parser.get_default(name)}


@contextlib.contextmanager
def open_evaluation(
    args: argparse.Namespace, given: Mapping[str, Any], may_change: Collection[str] = ()
) -> Iterator[AnyPath]:
    """Stores the flags and a digest of each input. A flag that is newer than the folder counts if it is `given`."""
    with open_run(args.workdir, _config(args), describe_devices(), [*_MAY_CHANGE, *may_change], given) as folder:
        yield folder


def check_evaluation(args: argparse.Namespace, given: Mapping[str, Any], may_change: Collection[str] = ()) -> None:
    """Refuses what `open_evaluation` would, and writes nothing."""
    check_resumable(as_path(args.workdir), _config(args), [*_MAY_CHANGE, *may_change], given)


def _config(args: argparse.Namespace) -> dict[str, Any]:
    config = inputs.with_digests({name: value for name, value in vars(args).items() if name not in _NOT_SETTINGS})
    return config | _times_of_weights(as_path(args.workdir), config)


def _times_of_weights(folder: AnyPath, config: Mapping[str, Any]) -> dict[str, Any]:
    """A folder of version 0.1.0 has no digests, and knows its models by when their weights were written."""
    stored = read_config(folder) if is_run(folder) else {}
    if "weights_written" not in stored or "model" in stored.get("contents", {}):
        return {}
    roles = [role for role in ("", "partner.") if config.get(f"{role}model")]
    times = ["served" if config.get(f"{role}url") else last_written(config[f"{role}model"]) for role in roles]
    return {"weights_written": times if isinstance(stored["weights_written"], list) else next(iter(times), None)}
