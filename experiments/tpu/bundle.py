"""What goes to the workers: this checkout, the command, the local files that it names, and the keys."""

import contextlib
import dataclasses
import io
import netrc
import os
import re
import tarfile
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path

from messages import UserError

_HERE = Path(__file__).resolve().parent
CHECKOUT = _HERE.parents[1]
_PACKAGE = ("setup.py", "pyproject.toml", "socialjax", "configs")
_NEVER_SENT = (".git", ".venv", "__pycache__")
_KEYS = ("OPENAI_API_KEY", "HF_TOKEN")
_WANDB_KEY = "WANDB_API_KEY"
_WANDB_SETTINGS = ("WANDB_BASE_URL", "WANDB_ENTITY", "WANDB_MODE")
# A user name, or a query with anything but the version that Azure asks for.
_KEY_IN_URL = re.compile(r"https?://([^/\s]*@|\S*\?(?!api-version=[\w.-]+(,|$)))", re.I)
_DISTRIBUTED = ("train", "eval", "attribute", "sweep")
_OUTPUTS = ("--workdir", "--to")
# What stands between the sources of a mixture, between several rewards, and before the game of a file.
_BETWEEN = re.compile(r"((?:\Amix:|\+)\s*[\d.]+\s*\*|::env=|(?<=\w),(?=[^,]+\.py:))")
# The ways in which a value holds a path: hf:PATH:split, [env:]FILE.py:NAME and PATH::hints.
_PATH_FORMS = (r"(hf:)([^:]+)(.*)", r"(env:|)(.+\.py)(:.+)", r"()(.+?)(::.*)?")


@dataclasses.dataclass(frozen=True)
class Bundle:
    arguments: list[str]  # of `socialjax`, on the workers
    files: dict[str, Path]  # the user's, by their place on a worker
    workdir: str

    def with_inputs(self, inputs: Mapping[str, Sequence[str]]) -> "Bundle":
        """With the local files among the settings' values, and the neighbours that each of them imports."""
        files = dict(self.files)
        for value, neighbours in inputs.items():
            if not (found := _local_path(value)):
                continue
            [(place, local)] = _placed(path := found[1]).items()
            if place in files or _is_below_here(path):  # any other path stays as it is, and may be a mount there
                beside = {f"{os.path.dirname(place)}/{name}": local.resolve().parent / name for name in neighbours}
                files |= {place: local} | beside
        return dataclasses.replace(self, files=files)

    def write(self, archive: Path) -> None:
        ours = {f"code/{name}": CHECKOUT / name for name in _PACKAGE} | {"check.py": _HERE / "check.py"}
        with tarfile.open(archive, "w", dereference=True) as tar:  # a model in the hub's cache is made of links
            for place, path in (ours | self.files).items():
                tar.add(path, place, filter=_as_sent)
            # As a file, so that no shell ever reads them.
            arguments = _nul_ended(self.arguments)
            member = tarfile.TarInfo("arguments")
            member.size = len(arguments)
            tar.addfile(member, io.BytesIO(arguments))


def gather(command: Sequence[str], uploads: Sequence[str]) -> Bundle:
    arguments = list(command)
    if not arguments or arguments[0].startswith("-"):
        raise UserError("Give a socialjax command after --, as in: -- train --config=social_r1:tiny --workdir=gs://...")
    files: dict[str, Path] = {}
    workdir = ""
    for index in range(1, len(arguments)):
        word = arguments[index]
        flag, equals, value = word.partition("=") if word.startswith("--") else (arguments[index - 1], "", word)
        if (flag.endswith("url") or "url=" in value) and _KEY_IN_URL.search(value):  # the command is stored for `watch`
            raise UserError("A URL's query or user may hold a key. Export the key, and name its variable in key_env.")
        if flag == "--workdir":
            workdir = value
        pieces = [value] if os.path.exists(value) else _BETWEEN.split(value)
        for place, piece in enumerate(pieces):
            if flag not in _OUTPUTS and (found := _local_path(piece)):
                before, path, after = found
                pieces[place] = before + _on_worker(path) + after
                files |= _placed(path)
                arguments[index] = (flag + equals if equals else "") + "".join(pieces)
    if arguments[0] in _DISTRIBUTED:
        if not re.fullmatch(r"gs://[^/]+/.+", workdir):
            raise UserError("Add --workdir=gs://BUCKET/FOLDER to the command: a worker's disk goes with its slice.")
        if "--distributed" not in arguments:
            arguments.append("--distributed")
    for path in uploads:
        if not (_is_below_here(path) and os.path.exists(path)):
            raise UserError(f"--upload={path} is not a file or folder below the current one. Move or link it here.")
        files |= _placed(path)
    if benchmarks := os.environ.get("SOCIALJAX_DATA"):
        files["benchmarks"] = Path(benchmarks).expanduser().absolute()
        if not files["benchmarks"].is_dir():
            raise UserError(f"SOCIALJAX_DATA is {benchmarks}, which is not a folder. Correct it or unset it.")
    return Bundle(arguments, files, workdir)


def variable_names(asked_for: Sequence[str]) -> list[str]:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in asked_for):  # not shown: it may be a key
        raise UserError("--env takes only a variable's name. Export the value, to keep it off the command line.")
    return sorted({*asked_for, *(name for name in _KEYS if os.environ.get(name))})


def wandb_variables() -> list[str]:
    names = [name for name in (_WANDB_KEY, *_WANDB_SETTINGS) if _value(name)]
    if _WANDB_KEY not in names and os.environ.get("WANDB_MODE") not in ("offline", "disabled"):
        raise UserError(f"The config names a W&B project, but there is no key. Export {_WANDB_KEY}, or: wandb login")
    return names


def environment(names: Sequence[str]) -> bytes:
    if missing := [name for name in names if _value(name) is None]:
        raise UserError(f"The workers need {', '.join(missing)}, which this shell lacks. Export it and try again.")
    return _nul_ended([f"{name}={_value(name)}" for name in names])


def _value(name: str) -> str | None:
    if name == _WANDB_KEY and not os.environ.get(name):  # `wandb login` keeps it in ~/.netrc
        host = urllib.parse.urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
        with contextlib.suppress(OSError, netrc.NetrcParseError, KeyError):
            return netrc.netrc().hosts[host][2]
    return os.environ.get(name)


def _local_path(value: str) -> tuple[str, str, str] | None:
    """(what comes before, the path, what comes after), if the value names something on this machine."""
    for form in _PATH_FORMS:
        if match := re.fullmatch(form, value, re.DOTALL):
            path = os.path.expanduser(match[2])
            # A value such as "." or "/" is text, not a wish to upload everything.
            if os.path.exists(path) and not Path.cwd().is_relative_to(os.path.realpath(path)):
                return match[1], match[2], match[3] or ""
    return None


def _on_worker(path: str) -> str:
    return path if _is_below_here(path) else f"outside{os.path.abspath(os.path.expanduser(path))}"


def _placed(path: str) -> dict[str, Path]:
    return {os.path.normpath(f"work/{_on_worker(path)}"): Path(os.path.abspath(os.path.expanduser(path)))}


def _as_sent(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.mode |= 0o200  # or the next start could not clear a read-only folder
    return None if Path(member.name).name in _NEVER_SENT else member


def _is_below_here(path: str) -> bool:
    return not path.startswith(("/", "~")) and ".." not in Path(path).parts


def _nul_ended(words: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)
