import atexit
import logging
import os
import shutil
import tempfile

import pytest

# Before JAX is imported: tests run on the CPU, and nothing looks for a cloud host.
os.environ.update(JAX_PLATFORMS="cpu", TPU_SKIP_MDS_QUERY="1", TOKENIZERS_PARALLELISM="false")

# Compiling is most of the tests' time, so all their processes share the programs.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


@pytest.fixture(autouse=True)
def plain_logging():
    """Undoes the command line's set-up, which would hide later records from `caplog`."""
    yield
    logger = logging.getLogger("socialjax")
    logger.handlers, logger.propagate = [], True
