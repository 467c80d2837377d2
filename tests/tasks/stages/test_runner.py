import os
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from srcg.cli.scaffold import create_project
from srcg.core.files import write_bytes
from srcg.tasks.stages.runner import run_stage
from tests.projects import Project, write_table


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    create_project(tmp_path, quick=True)
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    yield Project(tmp_path)
    os.umask(umask)


def test_a_stage_deletes_only_its_own_obsolete_files(new_project, monkeypatch):
    def write_figures(*names):
        for name in names:
            write_bytes(Path("reports/figures", name), b"figure")

    monkeypatch.setitem(sys.modules, "srcg.tasks.stages.figures", SimpleNamespace(run=write_figures))
    run_stage("figures", "old.png", "edited.png")
    write_figures("user.png")
    Path("reports/figures/edited.png").write_bytes(b"edited")
    run_stage("figures", "new.png")
    assert {path.name for path in Path("reports/figures").glob("*.png")} == {"new.png", "user.png", "edited.png"}


def test_copies_of_a_private_file_and_the_cache_are_private(new_project):
    write_table(new_project / "data/raw/a.csv", rows=60)
    (new_project / "data/raw/a.csv").chmod(0o600)
    with new_project.params() as params:
        params["tables"] = {"a": {"file": "data/raw/a.csv", "target": "y"}}
    new_project.run("dvc", "repro", "prepare_table")
    for name in ("data/raw/a.csv", "data/tables", ".dvc/cache", "mlruns", "reports"):
        assert stat.S_IMODE((new_project / name).stat().st_mode) & 0o077 == 0, name
