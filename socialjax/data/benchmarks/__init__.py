"""The benchmarks by name, and how to recognise one that comes in under another name."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

from socialjax.data import tables
from socialjax.data.benchmarks import (
    emobench,
    files,
    hitom,
    motivebench,
    simpletom,
    socialiqa,
    tactfultom,
    tombench,
    tombench_hard,
)
from socialjax.data.questions import Question


@dataclasses.dataclass(frozen=True)
class Benchmark:
    load: Callable[[str], list[Question]]  # takes a variant
    variants: tuple[str, ...] = ("en",)  # the first is the default


BENCHMARKS = {
    "tombench": Benchmark(tombench.load, ("en", "zh")),
    "tombench-hard": Benchmark(lambda _: tombench_hard.load()),
    "socialiqa": Benchmark(socialiqa.load, ("dev", "train")),
    "simpletom": Benchmark(lambda _: simpletom.load()),
    "emobench": Benchmark(emobench.load, ("en", "zh")),
    "motivebench": Benchmark(lambda _: motivebench.load()),
    "hitom": Benchmark(hitom.load, ("cotp", "vp")),
    "tactfultom": Benchmark(lambda _: tactfultom.load()),
}


def by_name(name: str) -> str | None:
    """The benchmark that a hub name, a file or a folder is named after: `allenai/social_i_qa` is socialiqa."""
    plain = re.sub(r"[\W_]|dataset$|data$", "", Path(name).stem.lower())
    return next((key for key in BENCHMARKS if key.replace("-", "") == plain), None)


def by_path(path: Path) -> str | None:
    """The benchmark whose files are at or under the path: in the benchmark's own folder, or copied anywhere."""
    for file in tables.data_files(path) if path.exists() else []:
        for name in BENCHMARKS:
            folder = files.local_folder(name)
            # SocialIQA's folder may also hold its training split, unpacked.
            if folder and name != "socialiqa" and file.resolve().is_relative_to(folder.resolve()):
                return name
        for published in files.manifest():
            if published.matches(file):
                return published.benchmark
    return None
