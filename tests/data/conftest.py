import pytest

from socialjax.envs.questions.sources import load_questions


@pytest.fixture
def local_datasets(monkeypatch, tmp_path):
    """Keeps `datasets` off the network and out of the user's cache."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".datasets")


@pytest.fixture
def read(tmp_path):
    def read(name, content, hints=""):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_questions(f"{tmp_path / name}{hints}")

    return read
