"""Groups of completions for prompts of any lengths: the host's side of the sampler."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from socialjax.engine import sampler
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.shrinking import decode_groups
from socialjax.model.decoder import Decoder, Variables
from socialjax.model.padding import pad, round_up
from socialjax.runtime.errors import UserError
from socialjax.runtime.mesh import batch_shards, put_batch
from socialjax.runtime.seeds import key_data


@dataclasses.dataclass(frozen=True)
class Completion:
    tokens: list[int]  # with the end token, unless truncated
    logprobs: list[float]
    truncated: bool

    @classmethod
    def of(cls, out: sampler.Generated, row: int) -> "Completion":
        length = out.lengths[row]
        return cls(out.tokens[row, :length].tolist(), out.logprobs[row, :length].tolist(), not out.ended[row])


def generate(
    model: Decoder,
    variables: Variables,
    prompts: Sequence[Sequence[int]],
    identities: Sequence[tuple[int | str, ...]],
    settings: SamplerSettings,
    end_ids: tuple[int, ...],
    *,
    group_size: int = 1,
    batch_size: int = 0,
) -> list[list[Completion]]:
    """`group_size` completions of each prompt, which depend on the prompt's identity and not on its batch."""
    _check_room(model, max(map(len, prompts), default=0), settings.max_new_tokens)
    size = batch_rows(max(len(prompts), batch_size), settings.micro_batch, model)

    def sample(part: slice) -> list[list[Completion]]:
        return Prompts.read(model, variables, prompts[part], size).sample(
            identities[part], settings, end_ids, group_size
        )

    return [group for start in range(0, len(prompts), size) for group in sample(slice(start, start + size))]


def batch_rows(prompts: int, micro_batch: int, model: Decoder) -> int:
    """How many of so many prompts have their caches on the devices at one time."""
    shards = batch_shards(model.mesh)
    return min(round_up(prompts, shards), (micro_batch or prompts) * shards)


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Prompts that the model has read once, for any number of samples and branches."""

    model: Decoder
    variables: Variables
    state: sampler.SamplerState
    lengths: Sequence[int]  # without the rows that fill the batch up

    @classmethod
    def read(
        cls, model: Decoder, variables: Variables, prompts: Sequence[Sequence[int]], batch_size: int = 0
    ) -> "Prompts":
        """A batch smaller than `batch_size` is filled up, so that it reuses the compiled programs."""
        lengths = [len(prompt) for prompt in prompts]
        _check_room(model, max(lengths), 1)
        count = round_up(max(len(prompts), batch_size), batch_shards(model.mesh))
        tokens, mask = pad([prompt[:-1] for prompt in prompts], count)
        pending = np.zeros(count, np.int32)
        pending[: len(prompts)] = [prompt[-1] for prompt in prompts]
        state = sampler.prefill(model, variables, *put_batch((tokens, mask, pending), model.mesh))
        return cls(model, variables, state, lengths)

    def branch(self, stems: Sequence[Sequence[Sequence[int]]]) -> "Prompts":
        """Each prompt followed by each of its stems, of which all have equally many."""
        batch = pad([stem for own in stems for stem in own], len(self.state.pending) * len(stems[0]))
        state = sampler.branch(self.model, self.variables, self.state, *put_batch(batch, self.model.mesh))
        lengths = [length + len(stem) for length, own in zip(self.lengths, stems, strict=True) for stem in own]
        return Prompts(self.model, self.variables, state, lengths)

    def sample(
        self,
        identities: Sequence[tuple[int | str, ...]],
        settings: SamplerSettings,
        end_ids: tuple[int, ...],
        group_size: int,
    ) -> list[list[Completion]]:
        _check_room(self.model, max(self.lengths), settings.max_new_tokens)
        rows = len(self.lengths) * group_size
        keys = np.zeros((len(self.state.pending) * group_size, 2), np.uint32)
        keys[:rows] = [key_data(*identity, sample) for identity in identities for sample in range(group_size)]
        budgets = np.where(np.arange(len(keys)) < rows, settings.max_new_tokens, 0)
        out = decode_groups(self.model, self.variables, self.state, keys, budgets, settings, end_ids)
        completions = [Completion.of(out, row) for row in range(rows)]
        return [completions[start : start + group_size] for start in range(0, rows, group_size)]


def _check_room(model: Decoder, prompt_tokens: int, new_tokens: int) -> None:
    if prompt_tokens + new_tokens > model.arch.max_positions:
        raise UserError(
            f"A prompt of {prompt_tokens} tokens and {new_tokens} new one{'s' * (new_tokens > 1)} exceed the model's "
            f"{model.arch.max_positions} positions. Lower max_new_tokens or shorten the prompt; nothing is cut."
        )
