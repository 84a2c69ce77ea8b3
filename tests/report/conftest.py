import pytest

from losslab.report import command


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(command, "MAX_ILLUSTRATED_GROUPS", 0)
