import logging
import os

import pytest

# Before JAX is imported: tests run on the CPU, and nothing looks for a cloud host.
os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", TOKENIZERS_PARALLELISM="false")


@pytest.fixture(scope="session", autouse=True)
def shared_compilation_cache(tmp_path_factory):
    """Lets the processes that tests start reuse each other's programs."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


@pytest.fixture(autouse=True)
def plain_logging():
    """Undoes the command line's set-up, which would hide later records from `caplog`."""
    yield
    logger = logging.getLogger("socialjax")
    logger.handlers, logger.propagate = [], True
