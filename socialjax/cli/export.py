"""Write a trained model in Hugging Face's format."""

import argparse
from pathlib import Path
from typing import Any

from socialjax.runtime.errors import UserError

PROMPT_FILE = "socialjax.json"  # beside exported weights: how the model was prompted in training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=Path, required=True, help="the run folder")
    parser.add_argument("--to", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--step", help="a GRPO step, 0 for the warm start, or 'best' (default: the latest)")


def run(args: argparse.Namespace) -> None:
    from socialjax.model.huggingface import export
    from socialjax.runtime.files import write_json
    from socialjax.runtime.mesh import make_mesh
    from socialjax.runtime.run_folder import FORMAT_VERSION, read_config
    from socialjax.training.saved import base_model, checkpoint_name, load_trained

    workdir, to = args.workdir.expanduser(), args.to.expanduser()
    step = checkpoint_name(workdir, args.step)
    config = read_config(workdir)
    if to.exists() and any(to.iterdir()):
        raise UserError(f"{to} is not empty. Choose a new folder, so that nothing is overwritten.")
    policy = load_trained(workdir, step, make_mesh(), dtype="float32")
    export(policy.variables, base_model(workdir, config["model"]["name"]), to)
    write_json(to / PROMPT_FILE, {"format_version": FORMAT_VERSION} | prompt_settings(config))
    print(f"Wrote step {step} to {to}")


def prompt_settings(config: dict[str, Any]) -> dict[str, Any]:
    sampling = {"max_new_tokens": config["sampler"]["max_new_tokens"], "temperature": config["eval"]["temperature"]}
    return config["prompt"] | {"thinking": config["model"]["thinking"]} | sampling
