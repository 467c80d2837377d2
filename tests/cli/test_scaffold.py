import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from srcg.cli.scaffold import TEMPLATE_FILES, create_project
from srcg.core.errors import UserError
from srcg.core.files import write_bytes
from srcg.core.project import UPGRADE_STEP
from tests.projects import Project

ROOT = Path(__file__).parents[2]
PARTS = "srcg", "flows", "models", "tasks"


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and not {".git", "__pycache__"} & set(path.parts))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_a_new_project_is_committed_and_holds_no_source(tmp_path):
    assert create_project(tmp_path, quick=True) == []
    assert Project(tmp_path).run("git", "status", "--porcelain").stdout == ""
    committed = Project(tmp_path).run("git", "ls-files").stdout.split()
    assert {"data/raw/.gitkeep", "mlruns/.gitkeep"} < set(committed)
    assert not list(tmp_path.rglob("*.py"))


def test_no_file_is_changed_and_data_still_stays_out_of_git(tmp_path):
    user_files = {"params.yaml": b"mine: 1\n", ".gitignore": b"*.log\n", "models/net.py": b"", "data/raw/a.csv": b"a\n"}
    for name, content in user_files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert create_project(tmp_path, quick=False) == ["params.yaml", ".gitignore"]
    first = read_files(tmp_path)
    create_project(tmp_path, quick=True)
    assert read_files(tmp_path) == first == first | user_files
    assert "a.csv" not in Project(tmp_path).run("git", "ls-files", "--cached", "--others", "--exclude-standard").stdout


@pytest.mark.parametrize(
    "name",
    [
        *("dvc.yaml", "srcg", "reports/figures/x.png", "reports/metrics.json", "reports/index.html"),
        *("reports/scores/a.json", "outputs/srcg/stable/a.txt", "data/tables/a.parquet", "data/checked/a"),
    ],
)
def test_a_directory_with_a_file_that_the_pipeline_would_replace_is_refused(tmp_path, name):
    write_bytes(tmp_path / name, b"stages: {}")
    with pytest.raises(UserError, match="choose another directory"):
        create_project(tmp_path, quick=False)
    assert list(read_files(tmp_path)) == [name]


def test_a_project_with_its_own_source_runs_that_copy_until_it_is_upgraded(tmp_path):
    project, stage = Project(tmp_path), b"stages: {a: {cmd: python -m srcg stage a, deps: [srcg/__main__.py]}}"
    files = {"srcg/__init__.py": b"", "srcg/__main__.py": b"print('old copy')", "reports/metrics.json": b"{}"}
    for name, content in (files | {"dvc.yaml": stage, "dvc.lock": stage}).items():
        write_bytes(tmp_path / name, content)
    with pytest.raises(UserError, match="To use the installed version"):
        create_project(tmp_path, quick=False)
    result = project.run("srcg", "run")
    assert result.stdout == "old copy\n" and UPGRADE_STEP in result.stderr
    project.run("sh", "-c", UPGRADE_STEP.partition(": ")[2])
    assert "data/fingerprints" in (tmp_path / "dvc.yaml").read_text()
    assert (tmp_path / "srcg.old/__main__.py").read_bytes() == files["srcg/__main__.py"]


def test_the_wheel_holds_all_the_source_and_makes_the_same_project(tmp_path):
    source, site = Project(tmp_path / "source"), Project(tmp_path / "site")
    for part in PARTS:
        shutil.copytree(ROOT / part, source / part, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    (source / ".dvc").mkdir()
    for name in (*TEMPLATE_FILES, "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source / name)
    source.run(sys.executable, "-m", "build", "--wheel", "--no-isolation")
    with zipfile.ZipFile(next((source / "dist").iterdir())) as wheel:
        wheel.extractall(site.root)
    assert [path.name for path in site.root.iterdir() if path.suffix != ".dist-info"] == ["srcg"]

    assert read_files(site / "srcg/tasks") == read_files(source / "tasks")
    site.run(sys.executable, "-m", "srcg", "init", str(tmp_path / "installed"))
    source.run(sys.executable, "-m", "srcg", "init", str(tmp_path / "checked out"))
    assert read_files(tmp_path / "installed") == read_files(tmp_path / "checked out")
