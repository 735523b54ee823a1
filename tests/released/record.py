"""Records the fixtures of a new format version: python -m tests.released.record tests/released/format-N.

Never record an existing version again: a new format gets a folder beside the others. A new config field needs no new
format, since an older run takes the preset's value for it. Where that would change what older runs did, the method's
file in `configs/` names their value in `BEFORE`. `interface.txt` lists the names that must stay.
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import jax.numpy as jnp

import socialjax
from socialjax.cli.main import main
from tests.methods.negotiators import SMALL, flags
from tests.mock_server import MockServer

_SHARED = {"model.scratch.layers": 1, "model.scratch.width": 16, "model.scratch.heads": 2, "sft.steps": 60}
_SHARED |= {"sft.batch_size": 4, "sft.optimizer.learning_rate": 0.02, "grpo.steps": 2, "grpo.prompts": 2}
_SHARED |= {"eval.limit": 4, "eval.validation_size": 4, "eval.batch_size": 4}
_HEADS = {"heads.steps": 2, "heads.batch_size": 2, "heads.micro_batch": 2, "heads.validation_size": 2}
FIELDS = {
    "social_r1": _SHARED | _HEADS | {"model.scratch.vocab": 500},
    "savoir": SMALL | _SHARED | _HEADS | {"episodes.count": 12},
    "tsr": SMALL | _SHARED | {"episodes.count": 12, "planning.contexts": 2, "planning.responses": 2},
}


def logits(run):
    main(["export", f"--workdir={run}", f"--to={run}-model"])
    model, params = socialjax.model.load(f"{run}-model", dtype=jnp.float32)
    return model.apply({"params": params}, jnp.array([[5, 60, 300]]))[0, -1, ::50].tolist()


def _commands(url):
    commands = {method: ["train", f"--config={method}:tiny", *flags(fields)] for method, fields in FIELDS.items()}
    untrained = flags(FIELDS["social_r1"] | {"sft.steps": 0, "grpo.steps": 0, "reward.weights.content": 0})
    credit = flags({"model.name": "script:fair", "credit.method": "expected_utility"})
    return commands | {
        "sweep": ["sweep", "--config=social_r1:tiny", "--seeds=1", "--only=full,no_length", *untrained],
        "answers": ["eval", "--model=served", f"--url={url}", "--data=stories:test", "--limit=4"],
        "dialogues": ["eval", "--model=script:fair", "--data=negotiation:test", "--limit=2"],
        "credits": ["attribute", "--config=savoir:tiny", "--episodes=dialogues/episodes.jsonl", *credit],
    }


def record(target):
    target.mkdir()
    server = MockServer("<thinking>Cues: none.</thinking><answer>A</answer>")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), server:
        for name, command in _commands(server.url).items():
            main([*command, f"--workdir={name}"])
            expected = {"command": command, "logits": logits(name) if name in FIELDS else None}
            (target / f"{name}.json").write_text(json.dumps(expected, indent=1) + "\n")
            for derived in ("tensorboard", "report.html", "comparison.png", "table.*"):
                for path in list(Path(name).rglob(derived)):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            with tarfile.open(target / f"{name}.tar.xz", "w:xz") as archive:
                archive.add(name)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
