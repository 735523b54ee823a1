"""What goes to the workers: this checkout, the command, the local files that it names, and the keys."""

import dataclasses
import io
import os
import re
import tarfile
from collections.abc import Sequence
from pathlib import Path

from messages import UserError

_HERE = Path(__file__).resolve().parent
_CHECKOUT = _HERE.parents[1]
_PACKAGE = ("setup.py", "pyproject.toml", "socialjax", "configs")
_NEVER_SENT = (".git", ".venv", "__pycache__")
_KEYS = ("OPENAI_API_KEY", "HF_TOKEN")
_DISTRIBUTED = ("train", "eval", "attribute", "sweep")
_OUTPUTS = ("--workdir", "--to")
# The ways in which a value holds a path: hf:PATH:split, FILE.py:NAME and PATH::hints.
_PATH_FORMS = (r"(hf:)([^:]+)(.*)", r"()(.+\.py)(:[^:]+)", r"()(.+?)(::.*)?")


@dataclasses.dataclass(frozen=True)
class Bundle:
    arguments: list[str]  # of `socialjax`, on the workers
    files: dict[str, Path]  # the user's, by their place on a worker

    def write(self, archive: Path) -> None:
        ours = {f"code/{name}": _CHECKOUT / name for name in _PACKAGE} | {"check.py": _HERE / "check.py"}
        with tarfile.open(archive, "w", dereference=True) as tar:  # a model in the hub's cache is made of links
            for place, path in (ours | self.files).items():
                tar.add(path, place, filter=_as_sent)
            # As a file, so that no shell ever reads them.
            arguments = _nul_ended(self.arguments)
            member = tarfile.TarInfo("arguments")
            member.size = len(arguments)
            tar.addfile(member, io.BytesIO(arguments))


def gather(command: Sequence[str], uploads: Sequence[str]) -> Bundle:
    arguments = list(command[1:] if command and command[0] == "socialjax" else command)
    if not arguments or arguments[0].startswith("-"):
        raise UserError("Give a socialjax command after --, as in: -- train --config=social_r1:tiny --workdir=gs://...")
    files = {}
    workdir = ""
    for index in range(1, len(arguments)):
        word = arguments[index]
        flag, equals, value = word.partition("=") if word.startswith("--") else (arguments[index - 1], "", word)
        if flag == "--workdir":
            workdir = value
        if flag not in _OUTPUTS and (found := _local_path(value)):
            before, path, after = found
            local = Path(os.path.abspath(os.path.expanduser(path)))
            if not _is_below_here(path):
                path = f"outside{local}"
                arguments[index] = (flag + equals if equals else "") + before + path + after
            files[os.path.normpath(f"work/{path}")] = local
    if arguments[0] in _DISTRIBUTED:
        if not re.fullmatch(r"gs://[^/]+/.+", workdir):
            raise UserError("Add --workdir=gs://BUCKET/FOLDER to the command: a worker's disk goes with its slice.")
        if "--distributed" not in arguments:
            arguments.append("--distributed")
    for path in uploads:
        if not (_is_below_here(path) and os.path.exists(path)):
            raise UserError(f"--upload={path} is not a file or folder below the current one. Move or link it here.")
        files[os.path.normpath(f"work/{path}")] = Path(path).absolute()
    if benchmarks := os.environ.get("SOCIALJAX_DATA"):
        files["benchmarks"] = Path(benchmarks).expanduser().absolute()
        if not files["benchmarks"].is_dir():
            raise UserError(f"SOCIALJAX_DATA is {benchmarks}, which is not a folder. Correct it or unset it.")
    return Bundle(arguments, files)


def variable_names(asked_for: Sequence[str]) -> list[str]:
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in asked_for):  # not shown: it may be a key
        raise UserError("--env takes only a variable's name. Export the value, to keep it off the command line.")
    return sorted({*asked_for, *(name for name in _KEYS if os.environ.get(name))})


def environment(names: Sequence[str]) -> bytes:
    if missing := [name for name in names if name not in os.environ]:
        raise UserError(f"The workers need {', '.join(missing)}, which this shell lacks. Export it and try again.")
    return _nul_ended([f"{name}={os.environ[name]}" for name in names])


def _local_path(value: str) -> tuple[str, str, str] | None:
    """(what comes before, the path, what comes after), if the value names something on this machine."""
    for form in _PATH_FORMS:
        if match := re.fullmatch(form, value, re.DOTALL):
            path = os.path.expanduser(match[2])
            # A value such as "." or "/" is text, not a wish to upload everything.
            if os.path.exists(path) and not Path.cwd().is_relative_to(os.path.realpath(path)):
                return match[1], match[2], match[3] or ""
    return None


def _as_sent(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.mode |= 0o200  # or the next start could not clear a read-only folder
    return None if Path(member.name).name in _NEVER_SENT else member


def _is_below_here(path: str) -> bool:
    return not path.startswith(("/", "~")) and ".." not in Path(path).parts


def _nul_ended(words: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(word) + b"\0" for word in words)
