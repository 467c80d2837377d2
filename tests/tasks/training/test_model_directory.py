import pytest

from srcg.core.errors import UserError
from srcg.tasks.training.model_directory import (
    DESCRIPTION,
    TEST_PREDICTIONS,
    WEIGHTS,
    check_writable,
    read_description,
    write_model_directory,
)


@pytest.fixture
def directory(tmp_path):
    write_model_directory(tmp_path / "model", {"kind": "srcg", "scale": 1.5}, {WEIGHTS: b"first"})
    return tmp_path / "model"


def test_overwrite_is_required_and_other_directories_are_rejected(directory):
    with pytest.raises(UserError, match="pass --overwrite"):
        check_writable(directory, overwrite=False)
    with pytest.raises(UserError, match="is not a model directory"):
        check_writable(directory.parent, overwrite=True)


def test_replacing_keeps_the_users_files_and_a_failed_write_keeps_everything(directory):
    (directory / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="JSON"):
        write_model_directory(directory, {}, {WEIGHTS: b"second", "metrics.json": float("nan")})
    assert read_description(directory)["scale"] == 1.5
    write_model_directory(directory, {}, {WEIGHTS: b"third"})
    assert ((directory / WEIGHTS).read_bytes(), (directory / "notes.txt").read_text()) == (b"third", "mine")
    assert [path.name for path in directory.parent.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (WEIGHTS, b"first", b"fir", "weights.safetensors: damaged"),
        (DESCRIPTION, b"1.5", b"2.5", "model.json: damaged"),
        (DESCRIPTION, b"}", b"", "model.json: damaged"),
        (DESCRIPTION, b'"format_version": 2', b'"format_version": 99', "from a newer srcg"),
    ],
)
def test_damage_and_newer_formats_are_named(directory, name, old, new, message):
    (directory / name).write_bytes((directory / name).read_bytes().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_description(directory)


@pytest.mark.parametrize("name", [DESCRIPTION, WEIGHTS, "metrics.json", "history.json"])
def test_file_of_another_tool_is_never_replaced(directory, name):
    (directory / name).write_text('{"format_version": 1}')
    with pytest.raises(UserError, match=f"{name}: srcg did not write"):
        check_writable(directory, overwrite=True)
    with pytest.raises(UserError, match="srcg did not write"):
        write_model_directory(directory, {}, {WEIGHTS: b"second", "metrics.json": {}, "history.json": []})
    assert (directory / name).read_text() == '{"format_version": 1}'


def test_open_log_survives_the_first_write_and_an_overwrite(tmp_path):
    directory = tmp_path / "new"
    directory.mkdir()
    with (directory / "train.log").open("w") as log:
        for overwrite in (False, True):
            check_writable(directory, overwrite)
            write_model_directory(directory, {}, {WEIGHTS: b"weights"})
            print("saved", file=log, flush=True)
    assert (directory / "train.log").read_text() == "saved\nsaved\n"


def test_files_of_the_previous_model_are_removed(directory):
    write_model_directory(directory, {}, {WEIGHTS: b"refnet", TEST_PREDICTIONS: b"rows"})
    assert (directory / ".gitignore").read_text() == f"{TEST_PREDICTIONS}\n"
    write_model_directory(directory, {}, {WEIGHTS: b"srcg"})
    assert {path.name for path in directory.iterdir()} == {DESCRIPTION, WEIGHTS}


def test_model_of_a_private_file_is_private(directory, tmp_path):
    (tmp_path / "rows.csv").touch(0o600)
    write_model_directory(directory, {}, {WEIGHTS: b"second"}, [tmp_path / "rows.csv"])
    assert {path.stat().st_mode & 0o077 for path in (directory, *directory.iterdir())} == {0}
