"""Which stages an edit or an upgrade makes stale, in a project that holds no source."""

import json
import os
import shutil
import sys

import pytest
import yaml

from srcg.cli.scaffold import create_project
from srcg.core.source import PACKAGE_ROOT, TEMPLATE, copy_package
from srcg.tasks.training import fingerprint
from tests.projects import Project

STAGES = {
    name: stage.get("do", stage)
    for name, stage in yaml.safe_load((TEMPLATE / "dvc.yaml").read_text())["stages"].items()
}
TRAINING = {"train_srcg", "train_refnet"}
# A training stage also reruns if one of these rewrites its data, which an unchanged fingerprint rules out.
SRCG_STAGES = {"train_srcg", "generate", "prepare_table"}
REFNET_STAGES = {"train_refnet", "generate_thoughts", "convert_thoughts", "prepare_thoughts", "embed"}


def clear_caches():
    for function in (fingerprint.hash_source, fingerprint._find_source, fingerprint.get_version):
        function.cache_clear()


@pytest.fixture
def find_stale_stages(tmp_path, monkeypatch):
    """Return a function that appends text to a copy of one source file, and returns the stale stage modules."""
    modules = {stage["cmd"].split()[4] for stage in STAGES.values()}

    def compute_all():
        clear_caches()
        return {name: fingerprint.compute_fingerprint(f"srcg.tasks.stages.{name}") for name in modules}

    def edit_and_compare(relative_path, text):
        before, original, parse = compute_all(), PACKAGE_ROOT / relative_path, fingerprint._parse_source
        edited = tmp_path / original.name
        edited.write_text(original.read_text() + text)
        monkeypatch.setattr(fingerprint, "_parse_source", lambda path: parse(edited if path == original else path))
        return {name for name, value in compute_all().items() if value != before[name]}

    yield edit_and_compare
    clear_caches()


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_has_few_dependencies_and_its_own_fingerprint(name):
    dependencies, module = STAGES[name]["deps"], STAGES[name]["cmd"].split()[4]
    assert len(dependencies) <= 8 and not any(path.endswith(".py") for path in dependencies)
    assert name in ("environment", "fingerprint") or f"data/fingerprints/{module}" in dependencies


def test_package_initializers_hold_no_code_that_fingerprints_would_miss():
    paths = [path for part in ("core", "models", "tasks") for path in (PACKAGE_ROOT / part).rglob("__init__.py")]
    assert len({fingerprint._parse_source(path)[0] for path in paths}) == 1


@pytest.mark.parametrize(
    ("path", "rerun_stage"),
    [
        ("tasks/reporting/figures/curves.py", "figures"),
        ("models/sivf/verdicts.py", "sivf"),
        ("tasks/graph/predictor.py", None),
        ("tasks/refnet/predictor.py", None),
        ("tasks/tracking/promotion.py", "publish"),
        ("flows/pipeline.py", None),
        ("cli/train.py", None),
    ],
)
def test_an_edit_outside_training_retrains_nothing(find_stale_stages, path, rerun_stage):
    stale = find_stale_stages(path, "EDITED = 1\n")
    assert not stale & (SRCG_STAGES | REFNET_STAGES)
    assert rerun_stage is None or rerun_stage in stale


@pytest.mark.parametrize(
    ("path", "expected", "unaffected"),
    [
        ("models/graph/network.py", {"train_srcg"}, REFNET_STAGES),
        ("models/refnet/network.py", {"train_refnet"}, SRCG_STAGES),
        ("models/optimization.py", TRAINING, set()),
    ],
)
def test_an_edit_to_one_model_retrains_only_that_model(find_stale_stages, path, expected, unaffected):
    stale = find_stale_stages(path, "EDITED = 1\n")
    assert stale & TRAINING == expected and not stale & unaffected


def test_comments_and_docstrings_have_no_effect(find_stale_stages):
    assert find_stale_stages("models/optimization.py", '\n# A comment.\n"""A docstring."""\n') == set()


def test_dvc_repro_detects_a_new_torch_and_an_upgraded_package(tmp_path):
    site, project = tmp_path / "site-packages", Project(tmp_path / "project")
    copy_package(site / "srcg")
    create_project(project.root, quick=True)

    def install_torch_metadata(version):
        for directory in site.glob("torch-*"):
            shutil.rmtree(directory)
        (site / f"torch-{version}.dist-info").mkdir()
        (site / f"torch-{version}.dist-info/METADATA").write_text(f"Name: torch\nVersion: {version}\n")

    def reproduce():
        project.run(sys.executable, "-m", "dvc", "repro", "fingerprint", PYTHONPATH=os.fspath(site))
        return {name: json.loads((project / "data/fingerprints" / name).read_text()) for name in TRAINING}

    install_torch_metadata("9.0")
    first = reproduce()
    assert first["train_srcg"]["source"] == fingerprint.hash_source("srcg.tasks.stages.train_srcg")
    install_torch_metadata("9.1+cpu")
    assert reproduce() == {name: values | {"torch": "9.1"} for name, values in first.items()}
    with (site / "srcg/models/refnet/network.py").open("a") as file:
        file.write("EDITED = 1\n")
    assert [name for name, values in reproduce().items() if values["source"] != first[name]["source"]] == [
        "train_refnet"
    ]
