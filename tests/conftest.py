import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from runner.formats.settings import RunnerSettings
from tests.support.github import FakeGitHub
from tests.support.projects import History
from tests.support.service import Postgres, Service, postgres_programs
from tests.support.waiting import unavailable

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PERFBOT_", "PYTEST_XDIST_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PERFBOT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # many tests start perfbot as a process
    monkeypatch.setattr(os, "getloadavg", lambda: (0, 0, 0))  # the other tests would add a note to every report
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "project")


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "index").mkdir()
    return RunnerSettings(data_dir=tmp_path / "data", sandbox="local", index_url=str(tmp_path / "index"), timeout_s=60)


@pytest.fixture
def github(history):
    fake = FakeGitHub(history)
    yield fake
    fake.close()


@pytest.fixture
def service(github, tmp_path):
    made = Service(github, tmp_path)
    yield made
    made.close()


@pytest.fixture
def postgres():
    if not postgres_programs():
        unavailable("PostgreSQL is not installed")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        unavailable("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()
