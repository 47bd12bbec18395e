import logging

import pytest


@pytest.fixture
def warnings_logged(caplog, monkeypatch):
    """A function that gives the package's warnings so far."""
    monkeypatch.setattr(logging.getLogger("parl_apps"), "propagate", True)  # a command turns it off
    return lambda: [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
