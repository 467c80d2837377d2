import pytest

from srcg.cli.scaffold import create_project
from srcg.core.errors import UserError
from srcg.core.files import write_bytes, write_json
from srcg.tasks.stages import check
from srcg.tasks.stages.params import read_params
from tests.projects import Project


@pytest.fixture
def new_project(tmp_path, monkeypatch):
    create_project(tmp_path, quick=False)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def test_the_default_settings_are_valid(new_project):
    params = read_params()
    assert {run.preset for run in params.srcg.values()} == {"paper", "stable"}
    assert params.list_raw_files() == {}


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["srcg", "stable", "epocs"], 3, "srcg.stable.epocs: unknown setting; did you mean 'epochs'"),
        (["refnet", "paper", "learning_rate"], -1, "refnet.paper.learning_rate: input should be greater than 0"),
        (["tabels"], {}, "tabels: unknown setting; did you mean 'tables'"),
        (["tables"], None, r"tables: expected names.*write \{\} for none"),
        (["srcg", "stable", "dataset"], "hierarchy", "srcg.stable.dataset: .*did you mean 'hierarchical'"),
        (["srcg", "synthetic", "progressive"], True, "srcg.synthetic.progressive: only the hierarchical"),
        (["srcg", "it's"], {"dataset": "wiring"}, "a name starts with a letter"),
        (["srcg", "../up"], {"dataset": "wiring"}, "a name starts with a letter"),
        (["srcg", "Stable"], {"dataset": "wiring"}, "differ only in letter case"),
        (["tables", "a"], {"file": "data/raw/a.csv", "target": "y"}, "tables.a.file: data/raw/a.csv: no such file"),
        (["thoughts", "a"], {"file": "data/raw/../../params.yaml"}, "thoughts.a.file: .*put it in data/raw/"),
        (["srcg", "stable", "rule"], "rule.py:main", "srcg.stable.rule: .*put the file in rules/"),
    ],
)
def test_an_invalid_setting_is_named(new_project, keys, value, message):
    (new_project / "rule.py").touch()
    with new_project.params() as entry:
        for key in keys[:-1]:
            entry = entry[key]
        entry[keys[-1]] = value
    with pytest.raises(UserError, match=f"^params.yaml: .*{message}"):
        read_params()


def test_editing_a_rule_changes_only_the_stamp_of_its_run(new_project):
    def read_stamps(source):
        (new_project / "rules/mine.py").write_text(source)
        check.run()
        return {path.name: path.read_text() for path in (new_project / "data/checked/srcg").iterdir()}

    with new_project.params() as params:
        params["srcg"]["wiring"]["rule"] = "rules/mine.py:rule"
    before, after = read_stamps("rule = min"), read_stamps("rule = max")
    assert [name for name in before if before[name] != after[name]] == ["wiring"]


def test_defaults_follow_the_source_of_a_renamed_dataset(new_project):
    from srcg.tasks.stages.train_srcg import _read_generated_run

    expected = read_params().srcg["wiring"].model_dump(exclude={"dataset"})
    with new_project.params() as params:
        params["datasets"] = {"synthetic": params["datasets"]["wiring"]}
        params["srcg"] = {"wiring": params["srcg"]["wiring"] | {"dataset": "synthetic"}}
    for settings in (read_params().srcg["wiring"], _read_generated_run("wiring")):
        assert settings.model_dump(exclude={"dataset"}) == expected and settings.tuned_for == "wiring"


def test_check_removes_only_the_sivf_files_of_removed_entries(new_project):
    result = {"key": "0", "verdicts": [], "graph": {}}
    write_json(new_project / "reports/sivf/tables/renamed.json", result)
    write_json(new_project / "reports/sivf/srcg/wiring.json", result)
    write_json(new_project / "reports/sivf/tables/notes.json", {"key": "0"})
    write_bytes(new_project / "data/raw/unpulled.csv.dvc", b"outs: []")
    check.run()
    assert {path.stem for path in (new_project / "reports/sivf").glob("*/*")} == {"wiring", "notes"}
    assert (new_project / "data/raw/unpulled.csv.dvc").exists()


def test_a_local_encoder_is_versioned_with_the_data(new_project):
    for name in ("data/raw/a.jsonl", "data/raw/encoder/config.json", "encoder/config.json"):
        write_bytes(new_project / name, b"{}")
    with new_project.params() as params:
        params["thoughts"]["a"] = {"file": "data/raw/a.jsonl", "encoder": "data/raw/encoder"}
    assert str(read_params().list_raw_files()["thoughts.a.encoder"]) == "data/raw/encoder"
    with new_project.params() as params:
        params["thoughts"]["a"]["encoder"] = "encoder"
    with pytest.raises(UserError, match=r"thoughts.a.encoder: encoder: put it in data/raw/"):
        read_params()
