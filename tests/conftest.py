import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from runner.settings import RunnerSettings
from tests.support.projects import History

hypothesis_settings.register_profile(
    "seeded", derandomize=True, max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PERFBOT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PERFBOT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "project")


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "index").mkdir()
    return RunnerSettings(data_dir=tmp_path / "data", sandbox="local", index_url=str(tmp_path / "index"), timeout_s=60)
