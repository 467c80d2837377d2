import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq

from srcg.cli.convert import convert


def test_convert_replaces_only_its_own_output_and_only_with_overwrite(tmp_path):
    def run_convert(*arguments):
        command = [sys.executable, "-m", "srcg", "convert", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "in.json").touch(0o600)
    (tmp_path / "in.json").write_text('{"tokens": [{"embed": [1]}, {"embed": [2]}]}')
    pq.write_table(pa.table({"a": [1]}), tmp_path / "other.parquet")
    assert run_convert("in.json", "out.parquet").returncode == 0
    for arguments, message in [
        (["in.json", "out.parquet"], "--overwrite"),
        (["in.json", "other.parquet", "--overwrite"], "srcg did not write"),
        (["out.parquet", "out.parquet", "--overwrite"], "that is the input"),
        (["out.parquet", "in.json", "--overwrite"], "ends in .parquet"),
        (["absent.json", "new.parquet"], "absent.json: No such file"),
    ]:
        result = run_convert(*arguments)
        assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert pq.read_table(tmp_path / "other.parquet").column_names == ["a"]

    assert run_convert("in.json", "out.parquet", "--overwrite").stdout == "Wrote 2 tokens to out.parquet\n"
    assert pq.read_table(tmp_path / "out.parquet")["embed"].to_pylist() == [[1], [2]]
    assert (tmp_path / "out.parquet").stat().st_mode & 0o777 == 0o600


def test_convert_passes_the_chat_options(tmp_path):
    record = {"run": {"steps": [{"role": "user", "content": "Hi", "latency": 2}]}, "ok": True, "task": 7, "llm": "m"}
    (tmp_path / "in.json").write_text(json.dumps(record))
    convert(tmp_path / "in.json", tmp_path / "out.parquet", "run.steps", "ok", "task", "llm", "latency")
    (row,) = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert (row["quality"], row["group"], row["features"][0]["text"], row["inputs"][0]["number"]) == (1, "7", "m", 2)
