"""What a command's settings only name: data, models, trained heads and a user's code. Each gets a digest.

An input that has changed counts as a changed field, and one that was only moved or copied does not. These count:

- Of data, its contents and the columns that are read.
- Of a model, its weights, config, tokenizer and chat template. If the hub has a new revision, set `model.name` to a
  folder with the earlier one, such as its snapshot in Hugging Face's cache.
- Of a run as a model, its checkpoint and the model that it was trained on.
- Of a reward, an environment or a method, its file and all that this imports from its own folder or package.
- Of a server, its address, the model's name and the extra request fields.
"""

import os
from collections.abc import Mapping
from typing import Any

from socialjax.data import mixtures
from socialjax.envs import outside
from socialjax.envs import sources as dialogues
from socialjax.envs.questions.sources import fingerprint
from socialjax.runtime import hosts
from socialjax.runtime.checkpoints import Checkpoints
from socialjax.runtime.paths import AnyPath, as_path, copy, remove_folder
from socialjax.runtime.plugins import Plugin
from socialjax.runtime.run_folder import CONTENTS, REWARD_SOURCE, flatten, is_run, read_config
from socialjax.training import custom_rewards, digests
from socialjax.training.custom_rewards import UNNAMED
from socialjax.training.saved import SCRATCH, check_base, checkpoint_name, step_digest

_SOURCES = ("data", "data.train", "data.eval", "data.warm_start")
_MODELS = ("model", "model.name", "heads.model", "teacher.model", "partner.model", "judge.model")
_TRAINED_HEADS = ("heads.load", "reward.model")
_CODE = ("method", "reward.custom")


def with_digests(config: Mapping[str, Any]) -> dict[str, Any]:
    """A config or flags, with the section that `run_folder.differences` compares inputs by."""
    fields = flatten(config)
    named = {name: value for name, value in fields.items() if value and isinstance(value, str)}
    found = {name: _of_source(named[name]) for name in _SOURCES if name in named}
    for name in _MODELS:
        role = name[: name.rfind(".") + 1]
        if name in named and not fields.get(f"{role}url"):  # a server's model is told by its name and its address
            digest = of_model(named[name], fields.get(f"{role}step"))
            found[name] = digest and f"{digest}::"
    found |= {name: f"{_of_heads(as_path(named[name]))}::" for name in _TRAINED_HEADS if name in named}
    for name in _CODE:
        if plugins := _plugins(name, named.get(name, "")):
            functions = ",".join(
                plugin.name + ("" if own == UNNAMED else f" as {own}") for own, plugin in plugins.items()
            )
            found[name] = f"{'+'.join(plugin.digest() for plugin in plugins.values())}::{functions}"
    known = {name: digest for name, digest in found.items() if digest}
    return {**config, CONTENTS: known} if known else dict(config)


def of_model(name: str, step: str | None = None) -> str | None:
    """A hub name, a folder or a run. None for `scratch` and scripts, and if the hub cannot be reached."""
    if name == SCRATCH or name.startswith("script:"):
        return None
    if is_run(folder := as_path(name)):
        return step_digest(folder, checkpoint_name(folder, step))
    return digests.of_model(name)


def code_named_in(fields: Mapping[str, Any]) -> list[Plugin]:
    """The user's method, rewards and environments in a flat config or in flags."""
    code = [plugin for name in _CODE for plugin in _plugins(name, fields.get(name) or "").values()]
    parts = [part for name in (*_SOURCES, "episodes") if fields.get(name) for part in mixtures.parts(fields[name])]
    return [*code, *filter(None, (dialogues.code_of(part.source) for part in parts))]


def keep_code(config: Mapping[str, Any], folder: AnyPath) -> None:
    """Copies the user's code and its neighbours into the run folder, for a reader. They are never imported."""

    def keep() -> None:
        if (folder / REWARD_SOURCE).exists():
            remove_folder(folder / REWARD_SOURCE)
        for plugin in code_named_in(flatten(config)):
            for name, file in plugin.files().items():
                copy(file, folder / REWARD_SOURCE / name)

    hosts.on_first(keep)


def _plugins(field: str, text: str) -> dict[str, Plugin]:
    if field == "method":
        return {UNNAMED: Plugin.read(text, field)} if ":" in text else {}
    return custom_rewards.plugins(text)


def _of_source(source: str) -> str | None:
    """A file may move. Any other source is also told by its name, which holds its config and its split."""
    if source.startswith(mixtures.PREFIX):
        parts = [(_of_source(part.source) or part.source, part.share) for part in mixtures.parts(source)]
        return f"{digests.of_values(parts)}::"
    if source.startswith(outside.PREFIXES):
        code = dialogues.code_of(source)
        return code and f"{code.digest()}::{source.rpartition(code.where)[2]}"
    address, _, columns = source.partition("::")
    digest = fingerprint(dialogues.without_code(source))
    return digest and f"{digest}::{columns if os.path.exists(os.path.expanduser(address)) else source}"


def _of_heads(folder: AnyPath) -> str:
    config = read_config(folder)
    if source := config.get("heads", {}).get("load"):
        return _of_heads(as_path(source))
    check_base(folder, ["heads.model" if config.get("heads", {}).get("model") else "model.name"])
    checkpoints = Checkpoints(folder / "checkpoints" / "heads")
    return digests.of_values([digests.of_checkpoint(checkpoints, step) for step in checkpoints.steps()[-1:]])
