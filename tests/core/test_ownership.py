from pathlib import Path

import pytest

from srcg.core.errors import UserError
from srcg.core.ownership import check_replaceable, is_owned, record_files

STORED = Path(__file__).parents[1] / "stored" / "v1"


def test_format_1_files_are_recognised():
    paths = [*STORED.glob("*/*"), *STORED.glob("*.parquet")]
    assert len(paths) == 12
    assert [path for path in paths if not is_owned(path)] == []


def test_recorded_file_is_owned_until_it_changes(tmp_path):
    path = tmp_path / "summary.csv"
    path.write_text("a")
    assert not is_owned(path)
    record_files([path])
    check_replaceable(tmp_path, tmp_path / "missing")
    path.write_text("b")
    with pytest.raises(UserError, match=r"summary\.csv: srcg did not write"):
        check_replaceable(tmp_path)
