import pytest


@pytest.fixture
def local_datasets(monkeypatch, tmp_path):
    """Keeps `datasets` off the network and out of the user's cache."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".datasets")
