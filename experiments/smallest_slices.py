"""The smallest slices that each preset fits, by `socialjax plan`.

python experiments/smallest_slices.py --workdir=runs/slices

A few minutes a cell on two cores. Each plan is kept as JSON in the folder, so a second call makes only those missing.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

from socialjax.cli.plan import plan
from socialjax.runtime.files import read_json, write_json

PAPERS = ("social_r1:qwen3-4b", "social_r1:qwen3-8b", "savoir:qwen2.5-7b", "tsr:qwen2.5-7b")
COLAB = ("social_r1:colab", "savoir:colab", "tsr:colab")
CHIPS = (1, 4, 8, 16, 32, 64, 128, 256)


def smallest(preset: str, generation: str, folder: Path) -> dict[str, Any]:
    """A slice that the arrays alone rule out costs no compilation."""
    for chips in CHIPS:
        path = folder / f"{preset.replace(':', '-')}-{generation}-{chips}.json"
        if not path.exists():
            write_json(path, plan(preset, f"{generation}-{chips}"))
        if (result := read_json(path))["fits"]:
            return result
    raise SystemExit(f"{preset} fits no {generation} slice.")


def cell(result: dict[str, Any]) -> str:
    worst = max(result["programs"], key=lambda program: program["bytes"])
    note = " (estimated)" * result["memory_is_estimated"]
    return f"{result['tpu']} | {result['peak_bytes'] / 2**30:.1f}{note} | {worst['stage']}: {worst['name']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--presets", nargs="+", default=PAPERS + COLAB)
    parser.add_argument("--generations", nargs="+", default=("v5e", "v6e"), help="the colab presets take v5e alone")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("socialjax").setLevel(logging.INFO)
    rows = [
        f"| `{preset}` | {cell(smallest(preset, generation, args.workdir))} |"
        for preset in args.presets
        for generation in args.generations
        if preset not in COLAB or generation == "v5e"
    ]
    print("| preset | smallest slice | GiB per chip | at the peak |", "|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
