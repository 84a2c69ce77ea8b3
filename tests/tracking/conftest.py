import os

import pytest

from losslab.tracking.logger import _Client
from losslab.tracking.runs import disconnect
from tests.tracking.mock_service import MockService


@pytest.fixture
def service(monkeypatch, tmp_path):
    """A logged-in user with an empty home, for whom every address that the client knows is the mock."""
    mock = MockService()
    disconnect()  # first, or the variable that names an earlier service would be put back at the end
    for name in [name for name in os.environ if name.startswith("WANDB_") or name == "NETRC"]:
        monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    for name, value in {
        "HOME": str(tmp_path / "home"),
        "NO_PROXY": "127.0.0.1",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_API_KEY": "a" * 40,
        "WANDB_BASE_URL": mock.url,
        "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": mock.url,
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)  # `wandb sync` leaves its logs in the working directory
    monkeypatch.setattr(_Client, "down_until", 0.0)
    monkeypatch.setattr(_Client, "told_how_to_sync", False)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):  # so that what losslab sets is undone
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    yield mock
    mock.refusals.clear()
    disconnect()
    mock.shutdown()
    mock.server_close()


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"
