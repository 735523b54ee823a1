"""Randomness that follows from identity, so that it survives a resume, another batch and another mesh."""

import hashlib
import json

import numpy as np
from jaxtyping import UInt32


def key_data(*identity: int | str) -> UInt32[np.ndarray, "2"]:
    """The bits of a random key for, say, (seed, stage, step, item, sample)."""
    digest = hashlib.blake2b(json.dumps(identity).encode(), digest_size=8).digest()
    return np.frombuffer(digest, dtype="<u4")


def seed_of(*identity: int | str) -> int:
    return int(key_data(*identity)[0])
