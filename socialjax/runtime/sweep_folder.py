"""The folder of a sweep: `sweep.json`, and a run folder for each variant and seed."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import AnyPath, children
from socialjax.runtime.run_folder import is_run

FORMAT_VERSION = 1
FILE = "sweep.json"


@dataclasses.dataclass(frozen=True)
class Sweep:
    folder: AnyPath
    config: str  # as given to --config
    variants: Mapping[str, Mapping[str, Any]]  # the fields that each one sets; the others are compared with the first
    seeds: Sequence[int]

    def run(self, variant: str, seed: int) -> AnyPath:
        return self.folder / folder_name(variant) / f"seed-{seed}"

    def runs(self) -> list[AnyPath]:
        return [self.run(variant, seed) for variant in self.variants for seed in self.seeds]

    def save(self) -> None:
        variants = [{"name": name, "fields": without_keys(fields)} for name, fields in self.variants.items()]
        header = {"format_version": FORMAT_VERSION, "config": self.config}
        write_json(self.folder / FILE, header | {"variants": variants, "seeds": self.seeds})

    def joined(self) -> "Sweep":
        """With the variants and seeds that its folder already has."""
        if not is_sweep(self.folder):
            if any(path.name not in (".lock", f"{FILE}.partial") for path in children(self.folder)):
                raise UserError(f"{self.folder} holds something other than a sweep. Choose an empty --workdir.")
            return self
        old = read_sweep(self.folder)
        begun = [(name, seed) for name in old.variants for seed in old.seeds if is_run(old.run(name, seed))]
        variants = {name: old.variants[name] for name, _ in begun} | dict(self.variants)
        return Sweep(self.folder, self.config, variants, sorted({*(seed for _, seed in begun), *self.seeds}))


def folder_name(text: str) -> str:
    name = re.sub(r"^\.|[^\w=,.+-]", "_", text, flags=re.ASCII)[:100]
    if name != text:  # as when a value is a path
        name += "-" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]
    return name


def is_sweep(folder: AnyPath) -> bool:
    return (folder / FILE).is_file()


def read_sweep(folder: AnyPath) -> Sweep:
    stored = read_json(folder / FILE)
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{folder} has format {stored['format_version']}, from a newer socialjax. Upgrade to open it.")
    variants = {variant["name"]: variant["fields"] for variant in stored["variants"]}
    return Sweep(folder, stored["config"], variants, stored["seeds"])
