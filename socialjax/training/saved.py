"""The models of a run folder: the one it starts from, and those it has trained."""

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jax.sharding import Mesh

from socialjax.model.export import write_model
from socialjax.model.policy import Policy, PolicySettings, load_policy
from socialjax.runtime import hosts
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json
from socialjax.runtime.paths import COMMIT_FILE, AnyPath, as_path, copy, in_bucket, modified
from socialjax.runtime.run_folder import digests_in, flatten, is_run, read_config
from socialjax.training import digests, first_release

SCRATCH = "scratch"  # as a model's name: a small random one, kept in the run folder
BASE = "base"
AS_TRAINED_FILE = "socialjax.json"  # beside exported weights


def base_model(folder: AnyPath, name: str) -> str | AnyPath:
    """A run holds the model that it starts from if that is a random one, or another run's."""
    return folder / BASE if name == SCRATCH or holds_copy(folder, name) else name


def holds_copy(folder: AnyPath, name: str) -> bool:
    """Of the run `name`, which may have trained on since, or be gone."""
    if name == SCRATCH or not (folder / BASE / "config.json").exists():
        return False
    return read_config(folder)["model"]["name"] in (name, str(as_path(name)))


def pinned_name(name: str) -> str:
    """A model's name as a run stores it: a folder must be found again from any working directory."""
    path = as_path(name)
    return str(path) if name != SCRATCH and path.is_dir() else name


def policy_settings(model: Mapping[str, Any]) -> PolicySettings:
    """A setting that is newer than the run keeps its default."""
    names = {field.name for field in dataclasses.fields(PolicySettings)}
    return PolicySettings(**{name: value for name, value in model.items() if name in names})


def as_trained(model: str) -> dict[str, Any]:
    """How a run, or a run's export, was prompted and sampled in training. Nothing for any other model."""
    folder = as_path(model)
    if not is_run(folder):
        return read_json(folder / AS_TRAINED_FILE) if (folder / AS_TRAINED_FILE).is_file() else {}
    config = read_config(folder)
    settings, tokens = {"thinking": config["model"]["thinking"]}, config["sampler"]["max_new_tokens"]
    if "prompt" in config:
        return settings | config["prompt"] | {"max_new_tokens": tokens, "temperature": config["eval"]["temperature"]}
    if "thinking_tokens" in config:
        settings["thinking_tokens"] = config["thinking_tokens"]
    plans = "planning" in config and config["planning"]["enabled"]
    return settings | {
        "max_turn_tokens": tokens,
        "max_plan_tokens": config["planning"]["max_new_tokens"] if plans else 0,
    }


def last_written(model: str) -> float | None:
    """Tells a folder's weights from those that it held before, whose answers must not be reused."""
    folder = as_path(model)
    steps = f"checkpoints/*/*/{COMMIT_FILE}" if in_bucket(folder) else "checkpoints/*/*"
    files = [*folder.glob("*.safetensors"), *folder.glob(steps)]
    return hosts.gather(max(map(modified, files), default=None))[0]  # each host may have a copy of its own


def pinned_step(model: str, url: str | None, step: str | None) -> str | None:
    """For a run folder, the step by its number, so that a resume meets the same weights."""
    if not url and is_run(folder := as_path(model)):
        return checkpoint_name(folder, step)
    if step:
        raise UserError(f"--step needs a run folder, and {model} is not one. Leave it out.")
    return None


def checkpoint_name(folder: AnyPath, step: str | None) -> str:
    """The GRPO step that `step` means: a number, "best", or None for the latest. Step 0 is the warm start."""
    saved = _saved_steps(folder)
    if not saved:
        raise UserError(f"{folder} has no trained model yet. Name the --workdir of socialjax train, or let it go on.")
    names = {name: name for name in saved}
    if (best := Checkpoints(folder / "checkpoints" / "best").latest()) is not None:
        names["best"] = str(best)
    if step is not None and step not in names:
        raise UserError(f"{folder} has no step {step!r}. It has: {', '.join(names)}.")
    return list(saved)[-1] if step is None else names[step]


def load_trained(folder: AnyPath, step: str, mesh: Mesh | None, **overrides: Any) -> Policy:
    """A run's policy at a step that `checkpoint_name` gave. `overrides` are fields of `PolicySettings`."""
    model = read_config(folder)["model"]
    checkpoints, number = _saved_steps(folder)[step]
    check_base(folder)
    settings = first_release.as_begun(folder, policy_settings(model | overrides))
    policy = load_policy(base_model(folder, model["name"]), settings, mesh, train=True)
    return policy.with_weights(checkpoints.restore(number, "weights", policy.trainable))


def write_trained(folder: AnyPath, step: str, to: Path, mesh: Mesh | None) -> None:
    """A run's policy in Hugging Face's format."""
    variables = load_trained(folder, step, mesh, dtype="float32").variables
    source = base_model(folder, read_config(folder)["model"]["name"])
    write_model(variables, source, to, first_release=first_release.began(folder))


def copy_trained(folder: AnyPath, to: AnyPath, mesh: Mesh | None) -> None:
    """Its latest step, which the run would delete if it trained on."""
    with tempfile.TemporaryDirectory() as local:
        write_trained(folder, checkpoint_name(folder, None), Path(local), mesh)
        hosts.on_first(lambda: copy(Path(local), to))


def check_base(folder: AnyPath, fields: Sequence[str] = ("model.name",)) -> None:
    """Trained weights mean something only with the model that they were trained on."""
    config = read_config(folder)
    names, known = flatten(config), digests_in(config)
    for field in fields:
        is_elsewhere = field in known and base_model(folder, names[field]) == names[field]
        if is_elsewhere and digests.of_model(names[field]) not in (None, known[field].removesuffix("::")):
            raise UserError(
                f"{names[field]} has changed since {folder} was trained on it. Restore that model, or put a folder "
                f"with its earlier files into the run's config.json as {field}."
            )


def step_digest(folder: AnyPath, step: str) -> str:
    """Of a run's policy at a step that `checkpoint_name` gave."""
    checkpoints, number = _saved_steps(folder)[step]
    base = digests.of_model(base_model(folder, read_config(folder)["model"]["name"]))
    return digests.of_values(base, digests.of_checkpoint(checkpoints, number))


def _saved_steps(folder: AnyPath) -> dict[str, tuple[Checkpoints, int]]:
    """The latest comes last. A killed run's best step may lie beyond it."""
    warm_up = read_config(folder).get("sft", {}).get("steps")
    sft, grpo, best = (Checkpoints(folder / "checkpoints" / stage) for stage in ("sft", "grpo", "best"))
    saved = {"0": (sft, warm_up)} if warm_up in sft.steps() else {}
    saved |= {str(number): (best, number) for number in best.steps() if number not in grpo.steps()}
    return saved | {str(number): (grpo, number) for number in grpo.steps()}
