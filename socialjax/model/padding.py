"""Ragged token lists into arrays of a few fixed shapes, so that few programs are compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Shaped


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def bucket(length: int) -> int:
    """16, 32, ... 128, then four sizes per doubling: at most a fifth of a long row is padding."""
    return round_up(max(length, 1), max(16, 1 << max((length - 1).bit_length() - 3, 0)))


def pad(
    rows: Sequence[Sequence[Any]], count: int, dtype: type = np.int32
) -> tuple[Shaped[np.ndarray, "count time"], Bool[np.ndarray, "count time"]]:
    """Right-pads `rows` to a bucket and fills up to `count` rows. Only the mask tells padding from data."""
    values: np.ndarray = np.zeros((count, bucket(max(map(len, rows)))), dtype)
    mask = np.zeros(values.shape, bool)
    for index, row in enumerate(rows):
        values[index, : len(row)], mask[index, : len(row)] = row, True
    return values, mask
