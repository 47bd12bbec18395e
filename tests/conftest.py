import logging
import os
import signal
import tempfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
# A shell starts a background job with Ctrl-C ignored, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# What the tests train is trusted here, and never in the user's own store.
_DATA = tempfile.TemporaryDirectory()
os.environ["XDG_DATA_HOME"] = _DATA.name


@pytest.fixture(scope="session")
def shared():
    """Other people's recordings and networks, which stay outside the repository."""
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the recordings and networks in ../shared, which are not part of this repository")
    return folder


@pytest.fixture(autouse=True)
def logging_as_a_library_finds_it():
    """The command line takes over the package's logger, which would hide later tests' warnings."""
    yield
    logger = logging.getLogger("parl_apps")
    logger.handlers, logger.propagate = [], True
