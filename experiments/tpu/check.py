"""Runs on each worker with the command's arguments, and tries the servers and the bucket before any weights load."""

import argparse
import itertools
import sys
import tempfile
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from socialjax.cli.config import load_config
from socialjax.cli.main import parse
from socialjax.cli.sweep_variants import ablations, grid
from socialjax.runtime import outages
from socialjax.runtime.errors import Unreachable, UserError
from socialjax.runtime.paths import as_path, make_folder
from socialjax.runtime.replies import Failure, Request
from socialjax.runtime.server import FIELDS, Server, servers_in
from socialjax.runtime.text import printable


def check(arguments: Sequence[str]) -> None:
    args = parse(arguments)
    for server in servers_of([*flags_of(args), *(config.to_dict() for config in configs_of(args))]):
        _ask(server)
    if workdir := vars(args).get("workdir"):
        _write_to(workdir)


def flags_of(args: argparse.Namespace) -> list[dict[str, Any]]:
    """Those of the command, or of each model on each benchmark if `eval` has several."""
    flags = vars(args)
    lists = {name: flags[name] for name in ("model", "data") if isinstance(flags.get(name), list)}
    return [flags | dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def configs_of(args: argparse.Namespace) -> list[ConfigDict]:
    """That of the command, or one for each variant of a sweep."""
    if "config" not in args:
        return []
    config = load_config(args.config, args.overrides)
    if "grid" not in args:
        return [config]
    variants = grid(config, args.grid) if args.grid else ablations(args.config, config, args.only)
    changes = ([f"--config.{field}={value}" for field, value in fields.items()] for fields in variants.values())
    return [load_config(args.config, [*args.overrides, *own]) for own in changes]


def servers_of(settings: Iterable[Mapping[str, Any]]) -> list[Server]:
    return list(dict.fromkeys(server for fields in settings for server in servers_in(fields, FIELDS)))


def _ask(server: Server) -> None:
    with tempfile.TemporaryDirectory() as empty:
        [reply] = server.open(Path(empty)).ask([Request([{"role": "user", "content": "Say OK."}], max_tokens=16)])
    if isinstance(reply, Failure):
        raise UserError(f"{server.model} at {server.address} gave no reply ({reply.reason}). Check that server.")


def _write_to(workdir: str) -> None:
    # Beside the run's folder: if an outage left it behind in there, the run would take the folder for another's.
    probe = as_path(f"{workdir.rstrip('/')}-logs") / f".access-{uuid.uuid4().hex}"
    try:
        make_folder(probe.parent)
        probe.write_text("ok")
        try:
            probe.read_text()
        finally:
            probe.unlink()
    except Exception as error:  # the storage clients share no base class
        if outages.is_passing(error):
            raise Unreachable(f"{workdir} does not answer ({outages.describe(error)}).") from None
        raise UserError(
            f"{workdir} cannot be written, read and deleted from ({outages.describe(error)}). "
            "Create the bucket, and give the slice's service account roles/storage.objectAdmin on it."
        ) from None


if __name__ == "__main__":
    try:
        check(sys.argv[1:])
    except UserError as error:
        # A finding, and not a failure of the check: the launcher reads it, where a status would be gcloud's too.
        print("outage:" if outages.behind(error) else "error:", printable(str(error)))
