"""Finds what the prompts of a batch begin with in common, so that a few rows can read it for all."""

from collections.abc import Mapping, Sequence

_STEP = 16


def common_prefixes(prompts: Mapping[int, Sequence[int]], rows_per_device: int) -> tuple[int, dict[int, int]]:
    """How many tokens at its end each prompt must read itself, and for each row the one that reads its prefix.

    All rows read in step, so the ends are as short as they can be with only a quarter of a device's rows as readers.
    """
    for end in range(_STEP, max(map(len, prompts.values())) + _STEP, _STEP):
        prefixes = [(row // rows_per_device, list(prompt[:-end]), row) for row, prompt in prompts.items()]
        readers: dict[int, int] = {}
        counts: dict[int, int] = {}
        longest: list[int] = []
        reader = 0
        for device, tokens, row in sorted(prefixes, reverse=True):  # each after those that it is a prefix of
            if device not in counts or longest[: len(tokens)] != tokens:
                longest, reader, counts[device] = tokens, row, counts.get(device, 0) + 1
            readers[row] = reader
        if max(counts.values()) <= rows_per_device // 4:
            break
    return end, readers
