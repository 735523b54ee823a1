import os
from pathlib import Path

import pytest

from socialjax.data import actions
from socialjax.envs.negotiation import offers
from socialjax.envs.sources import load_episodes
from socialjax.model import scratch
from socialjax.model.policy import PolicySettings, load_policy


@pytest.fixture(scope="session")
def published():
    def load(source):
        folder = source.partition(":")[0].replace("-", "_")
        if not Path(os.environ.get("SOCIALJAX_DATA", "/nowhere"), folder).is_dir():
            pytest.skip(f"SOCIALJAX_DATA does not hold {folder}")
        return load_episodes(source)

    return load


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two random models with different tokenizers. Each has a briefing's fixed sentences as single tokens."""
    folders = [tmp_path_factory.mktemp("model") for _ in range(2)]
    for seed, (folder, text) in enumerate(zip(folders, ["You are talking with", "Your goal is a secret"], strict=True)):
        phrases = [actions.INSTRUCTION, offers.INSTRUCTION]
        scratch.create(folder, scratch.ScratchSize(1, 32, 2, 320), [text] * 9, phrases, seed)
    return folders


@pytest.fixture(scope="session")
def policies(models):
    """With small embeddings, or a greedy random model would only repeat its last token."""
    loaded = [load_policy(folder, PolicySettings(), None) for folder in models]
    weights = [policy.variables["params"] for policy in loaded]
    small = [{"params": params | {"embed_tokens": params["embed_tokens"] / 30}} for params in weights]
    return [policy.with_weights(params) for policy, params in zip(loaded, small, strict=True)]
