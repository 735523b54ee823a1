"""Reading `rollouts/`, which has a file for each step and a line for each sample.

- `id`, `text`, `reward`: The question or history, what was sampled, and what it earned.
- Each term by its name: Its unweighted value, or null where it was not scored.
- `advantage`: The one that the update used. It is null without a reward, and in a group that DAPO dropped.
- `gold`, `answer`, `tokens`: On questions, the right answer, the one that was read, and the number of tokens.
- `turn`: On dialogues, the text as it was read.
- `reasons`: By term, the last 2,000 characters of a served judge's reason or thinking.
- `prompt`, `weights`, `opening`, and `question` or `history`: On a group's first line only.

In TSR, a group of plans is followed by the responses to each. Steps of version 0.1.0 have only the first two entries
and the prompt, so no function can rescore them.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.runtime.paths import AnyPath, children

Line = Mapping[str, Any]

_NO_TERMS = ("reward", "response", "advantage", "missing_goal_scores")


class StoredGroup(NamedTuple):
    samples: list[Line]
    branches: list["StoredGroup"]  # of any depth. In TSR, the responses to each of its plans

    @property
    def context(self) -> Line:
        """The line with what all samples share."""
        return self.samples[0]


def step_file(folder: AnyPath, step: int) -> AnyPath:
    return folder / "rollouts" / f"{step:06d}.jsonl"


def stored_steps(folder: AnyPath) -> list[int]:
    paths = children(folder / "rollouts")
    return sorted(int(path.stem) for path in paths if path.suffix == ".jsonl" and path.stem.isdecimal())


def forget_after(folder: AnyPath, last: int) -> None:
    """A killed run may have stored steps that its resume, which asks for fewer, never takes."""

    def remove() -> None:
        for step in stored_steps(folder):
            if step > last:
                step_file(folder, step).unlink()

    hosts.on_first(remove)


def read_groups(folder: AnyPath, step: int) -> list[StoredGroup]:
    lines = read_lines(path := step_file(folder, step))
    if not all(line.keys() >= {"id", "text", "reward"} for line in lines):
        raise UserError(f"{path} has a line that is no sample. Restore the file, or remove it.")
    groups: list[StoredGroup] = []
    for id_, same in itertools.groupby(lines, key=lambda line: line["id"]):
        for index, line in enumerate(same):
            if "prompt" in line or not (index or (groups and _goes_on(groups[-1].context, id_))):
                groups.append(StoredGroup([], []))
            elif not index:
                groups[-1].branches.append(StoredGroup([], []))
            (groups[-1].branches or groups)[-1].samples.append(line)
    return groups


def _goes_on(root: Line, id_: str) -> bool:
    """Whether a group without a prompt is a branch. The earliest folders have no prompts at all."""
    return "prompt" in root or id_.startswith(f"{root['id']}/plan")


def terms_of(sample: Line) -> dict[str, float | None]:
    return {
        name: value
        for name, value in sample.items()
        if isinstance(value, int | float | None) and not (name in _NO_TERMS or name.startswith("gate/"))
    }


def column(groups: Sequence[StoredGroup], name: str) -> Float[np.ndarray, "group sample"]:
    """NaN for what is missing."""
    return np.array([[sample.get(name) for sample in group.samples] for group in groups], float)
