"""Shared fixtures. Tests are isolated from the developer's servers, settings and project."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "PREFECT_API_URL", "DVC_ROOT", "DVC_STAGE"):
            patch.delenv(name, raising=False)
        patch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("PREFECT_HOME", str(home / "prefect"))
        patch.setenv("DVC_SITE_CACHE_DIR", str(home / "dvc"))
        patch.chdir(home)  # the checkout is a project, so training there would log to its MLflow
        yield


@pytest.fixture(scope="session")
def prefect_api(_isolate_environment):
    """One real Prefect server. Give its users an `xdist_group`, so that a worker starts it once for them all."""
    from srcg.flows.server import use_prefect_server

    with use_prefect_server() as ui_url:
        yield f"{ui_url}/api"


@pytest.fixture(scope="session")
def built(prefect_api, tmp_path_factory):
    """A tiny project after its first `srcg run`. Tests that change it take `project`, which is a copy.

    Mark its users `xdist_group("services")`, so that only one worker builds it.
    """
    from tests.projects import create_tiny_project

    project = create_tiny_project(tmp_path_factory.mktemp("built"))
    project.commit("Settings")
    (project / ".git/summary").write_text(project.run("srcg", "run", "--jobs", "2").stdout)
    project.commit("Results")
    return project


@pytest.fixture
def project(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "a project")
    monkeypatch.chdir(copy.root)
    return copy
