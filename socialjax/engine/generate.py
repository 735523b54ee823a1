"""One call of an engine that is made for it."""

from collections.abc import Sequence

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Completion, Request
from socialjax.model.decoder import Decoder, Variables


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
    requests = [Request(prompt, identity) for prompt, identity in zip(prompts, identities, strict=True)]
    return Engine(model, variables, end_ids).complete(requests, settings, group_size, batch_size)
