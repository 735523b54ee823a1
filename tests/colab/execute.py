"""Executes the notebooks at the smallest size: python tests/colab/execute.py WHEEL FOLDER [NAME...].

As in Colab, each kernel has imported an older NumPy before the notebook's own cell upgrades it.
The notebooks install and upgrade packages, so run this with the Python of an environment that may be thrown away.
"""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat

# Colab has the first. The others are the oldest with a wheel for that Python.
OLD_NUMPY = {12: "2.0.2", 13: "2.1.0", 14: "2.3.2"}[sys.version_info.minor]
COMMON = {
    "model.scratch.layers": 1,
    "model.scratch.width": 32,
    "sft.steps": 2,
    "grpo.steps": 2,
    "grpo.prompts": 2,
    "grpo.group_size": 2,
    "eval.limit": 4,
    "eval.validation_size": 0,
    "eval.batch_size": 4,
}
HEADS = {"heads.steps": 2, "heads.batch_size": 2, "heads.micro_batch": 2, "heads.validation_size": 4}
DIALOGUES = {"data.max_turns": 3, "episodes.count": 40, "sft.batch_size": 8}
SMALLEST = {
    "quick_start": COMMON,
    "social_r1": COMMON | HEADS,
    "savoir": COMMON | DIALOGUES | HEADS,
    "tsr": COMMON | DIALOGUES | {"planning.contexts": 4, "planning.responses": 2},
}

STUDY = {"sft.steps": 2, "grpo.steps": 1, "eval.limit": 4, "eval.batch_size": 4}
SMALLEST_STUDY = {
    "social_r1": ("no_structure", STUDY | {"heads.steps": 2}),
    "savoir": ("uniform", STUDY | {"sft.steps": 60, "heads.steps": 2, "credit.episodes": 4}),  # some valid turns
    "tsr": ("goal_only", STUDY | {"planning.contexts": 4}),
}


def flags(fields):
    return " ".join(f"--config.{name}={value}" for name, value in fields.items())


def execute(path, wheel, folder):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells[0].source += f"\nSOURCE, OVERRIDES = {wheel!r}, {flags(SMALLEST[path.stem])!r}"
    if path.stem in SMALLEST_STUDY:
        simpler, fields = SMALLEST_STUDY[path.stem]
        smallest = f"--seeds=1 --only={simpler} {flags(fields)}"
        notebook.cells[0].source += f"\nSTUDY_FLAGS, SWEEP_WITHOUT_ACCELERATOR = {smallest!r}, True"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(f"import numpy\nassert numpy.__version__ == {OLD_NUMPY!r}"))
    downgrade = ["install", "--quiet", "--no-deps", "--no-compile", "--no-warn-conflicts", f"numpy=={OLD_NUMPY}"]
    subprocess.run([sys.executable, "-m", "pip", *downgrade], check=True)
    nbclient.NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": folder}}).execute()
    assert (installed := importlib.metadata.version("numpy")) != OLD_NUMPY

    # A shell command that fails does not stop a notebook.
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", []))
    assert "ERROR" not in printed and "error:" not in printed, printed
    if path.stem in SMALLEST_STUDY:
        table, plot = next(cell for cell in notebook.cells if cell.id == "show-study").outputs
        assert simpler in table.data["text/markdown"] and "image/png" in plot.data
    sweep = Path(folder, "runs", f"{path.stem}-tiny")
    variants = [variant["name"] for variant in json.loads((sweep / "sweep.json").read_text())["variants"]]
    assert len(list(sweep.glob("*/seed-0/results.json"))) == len(variants) > 1, printed
    shown = notebook.cells[-1].outputs[-1].data["text/html"]
    assert "table" in shown and ("svg" in shown or "image/png" in shown)
    assert all(name in shown for name in variants)
    print(f"{path.name}: {len(variants)} variants, a table and plots; NumPy {OLD_NUMPY} under {installed}", flush=True)


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PIP_COMPILE"] = "false"  # Python compiles the few modules that it imports
    wheel, folder, *names = sys.argv[1:]
    for path in sorted((Path(__file__).parents[2] / "colab").glob("*.ipynb")):
        if path.stem in names or not names:
            execute(path, wheel, folder)
